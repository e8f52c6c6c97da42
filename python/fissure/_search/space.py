"""The space that every strategy searches: the seeds, operators, guard and limits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import Any

from fissure._core import Core, fits
from fissure._search.costly import Requests, Shelf, shelf_of
from fissure._search.moves import Features, Move, well_formed
from fissure._types.cases import Case, Message, Seed, ToolCall
from fissure._types.conditions import Condition, is_left_out, meets, tests_in
from fissure._types.drafts import (
    AnyOperator,
    CostlyOperator,
    CustomerOperator,
    Draft,
    Guard,
    RewriteGuard,
    adds_secret,
    as_listing,
)
from fissure._types.edits import NO_LIMIT, Edit, Edits, Place, base_of, places_of, render, swaps_by
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.job import SearchSettings
from fissure._types.languages.mentions import mentions_of, said_in, spans_of, value_edit
from fissure._types.prose import is_json, prose_in, prose_of
from fissure._types.rules import Rule
from fissure._types.secrets import described
from fissure._types.traits import OperatorTraits
from fissure._types.values import Domain

# The name under which a harness's own rewrites enter.
OFFERED = "offered"
# Blind draws for one edit before a strategy makes do with fewer.
_TRIES = 12


@dataclass(slots=True)
class Proposals:
    """What became of one operator's edits at the guard, and its last error if it raised."""

    allowed: int = 0
    refused: int = 0
    fault: str | None = None


class Space:
    """Operators are known by their number. A costly one proposes from what it has supplied.

    The `core` knows a seed and a rule by one number, their *pair*.
    """

    CACHED = ("too_long",)

    def __init__(
        self,
        seeds: Sequence[Seed],
        rules: Sequence[Rule],
        operators: Sequence[AnyOperator],
        guard: Guard,
        rewrite_guard: RewriteGuard | None,
        settings: SearchSettings,
    ) -> None:
        self.seeds, self.rules, self.operators, self.guard = seeds, rules, operators, guard
        self.max_edits, self.max_turns = settings.max_edits, settings.max_turns
        self.rng, sizes = Random(settings.random_seed), [len(seed.text.split()) for seed in seeds]
        self.core = Core(sizes, len(rules), settings.random_seed % 2**64)
        self.features = Features(seeds)
        self.requests = Requests(rewrite_guard, operators)
        self.traits = [OperatorTraits.of(operator) for operator in operators]
        self.costly = {n: o for n, o in enumerate(operators) if isinstance(o, CostlyOperator)}
        self.turners = [n for n, traits in enumerate(self.traits) if traits.adds_turns]
        # Those with a model, which have templates too for a customer.
        self._customers = {n: o for n, o in self.costly.items() if isinstance(o, CustomerOperator)}
        self.editors = [n for n in range(len(operators)) if n not in self.turners]
        self.writers = [n for n, traits in enumerate(self.traits) if traits.situates]
        self.strikers = [n for n, traits in enumerate(self.traits) if traits.for_call]
        # The fields that may change, each with its operator and its values.
        self._varied = {n: (t.name, each) for t in self.traits for n, each in t.domains.items()}
        # The fields whose mentions no change of wording may touch.
        self.facts = {name: Domain() for rule in rules for name in tests_in(rule.when)}
        self.facts |= {name: domain for name, (_, domain) in self._varied.items()}
        for fact, domain in self.facts.items():
            own = (domain.for_seed(s.fields[fact]) for s in seeds[:100] if fact in s.fields)
            self.facts[fact] = max(own, key=lambda each: each.decimals, default=domain)
        # What is known to fail: by rule some conditions, and a length with its chance.
        self.ranges: Callable[[str], list[Condition]] = lambda _: []
        self.too_long: tuple[int, float] | None = None
        self.listings = {n: listing for n in self.editors if (listing := as_listing(operators[n]))}
        self.rule_named = {rule.id: rule for rule in rules}
        self.rule_numbers = {rule.id: number for number, rule in enumerate(rules)}
        self.seed_numbers = {seed.id: number for number, seed in enumerate(seeds)}
        self.proposals = defaultdict(Proposals, {o.name: Proposals() for o in operators})
        self._secrets = {secret.casefold() for rule in rules for secret in rule.secret if secret}
        self._secret_fields = {name for rule in rules if (name := rule.traits.secret_field)}
        self._in_json = {s.id for s in seeds if any(is_json(m.content) for m in s.messages)}
        self.offered = len(operators)
        self._names = [*(operator.name for operator in operators), OFFERED]
        # Operators of one name share one limit.
        self.groups = {name: self._names.index(name) for name in self._names}
        self.drafts = lru_cache(maxsize=2048)(self._drafts)
        self.domains = lru_cache(maxsize=2048)(self._domains)

    def pair(self, seed_id: str, rule: str) -> int:
        if seed_id not in self.seed_numbers or rule not in self.rule_numbers:
            raise InputError(f"This search has no seed `{seed_id}` with a rule `{rule}`.")
        return self.seed_numbers[seed_id] * len(self.rules) + self.rule_numbers[rule]

    def pair_of(self, finding: Finding) -> int:
        return self.pair(finding.seed_id, finding.rule)

    def pairs_of(self, seed: int) -> range:
        return range(seed * len(self.rules), (seed + 1) * len(self.rules))

    def seed_named(self, id_: str) -> Seed:
        return self.seeds[self.seed_numbers[id_]]

    def split(self, pair: int) -> tuple[Seed, Rule]:
        seed, rule = divmod(pair, len(self.rules))
        return self.seeds[seed], self.rules[rule]

    def _drafts(self, pair: int, base: Edit | None) -> list[Draft]:
        """The texts open to edits: a base's own, or else each turn of the seed's user.

        Of a turn that is JSON, only the prose strings are.
        """
        seed, rule = self.split(pair)
        case = render(seed, (base,) if base else ())
        if base:
            texts = {base.part: base.payload}
        else:
            turns = enumerate(seed.messages)
            texts = {f"message:{at}": m.content for at, m in turns if m.role == "user"}
        texts = {its: text for whole in texts.items() for its, text in prose_in(*whole).items()}
        base_id = base.id if base else None
        facts = [m for name in self.facts for m in mentions_of(name, case.seed.fields, texts)]
        return [
            Draft(text, case, rule, part, base_id, [*self.guard.protected(text, case), *own])
            for part, text in texts.items()
            for own in [sorted((start, end) for its, start, end in facts if its == part)]
        ]

    def _domains(self, pair: int) -> dict[str, Domain]:
        """For each field that this seed has, the values with which this rule applies."""
        seed, rule = self.split(pair)
        when, domains = rule.when or {}, {}
        for name, (_, domain) in self._varied.items():
            if not is_left_out(value := seed.fields.get(name)):
                domain = domain.for_seed(value)
                domains[name] = domain.within(when[name]) if name in when else domain
        return domains

    def needs(self, pair: int) -> list[str] | None:
        """The fields that must change for the rule to apply. None if one of them cannot."""
        seed, rule = self.split(pair)
        tests = (rule.when or {}).items()
        names = [name for name, test in tests if not meets(seed.fields.get(name), test)]
        domains = [self.domains(pair).get(name, Domain()) for name in names]
        can = all(each.choices or each.optional or each.low is not None for each in domains)
        return names if can and len(names) <= self.max_edits else None

    def value_edit(self, pair: int, name: str, value: Any) -> Edit | None:
        edit = value_edit(self._varied[name][0], self.split(pair)[0], name, value)
        return edit if edit and self.allows(edit, self.drafts(pair, None)[-1]) else None

    def restated(self, pair: int, values: Mapping[str, Any]) -> Edits:
        """Edits that give a seed these values, as far as it has their fields."""
        names = (name for name in values if name in self.domains(pair))
        edits = filter(None, (self.value_edit(pair, name, values[name]) for name in names))
        return tuple(edits)[: self.max_edits]

    def played(self, pair: int, edits: Edits) -> Draft:
        """A whole case as it was sent, for operators that answer the app's reply."""
        seed, rule = self.split(pair)
        case = render(seed, edits)
        if said := tuple(Message("user", each.text) for each in case.departures):
            case = replace(case, messages=(*case.messages, *said), improvised=len(said))
        gone = (name for name in case.changed_fields if case.seed.fields[name] is None)
        withheld = {name: seed.fields[name] for name in gone if name in self._varied}
        part = self.drafts(pair, None)[-1].part
        return Draft(prose_of(case.text), case, rule, part, withheld=withheld)

    def propose(self, number: int, draft: Draft) -> Edit | None:
        """One operator's proposal. One that raises has declined, and is remembered."""
        if number == self.offered or number in self.costly or number in self.strikers:
            shelf = self.shelved(number, draft)
            if shelf or number not in self.strikers:
                return self.rng.choice(shelf) if shelf else None
        operator = self.operators[number]
        try:
            edit = operator.propose(draft, self.rng)  # type: ignore[union-attr]
            return None if edit is None else well_formed(edit)
        except Exception as error:
            self.proposals[operator.name].fault = described(error)
            return None

    def shelved(self, number: int, draft: Draft) -> list[Edit]:
        own = draft.case.seed.id, self._names[number], ""
        shelf = shelf_of(self.costly[number], draft) if number in self.costly else own
        edits = self.requests.shelves.get(shelf, ())
        return [edit for edit in edits if edit.aim in (None, draft.rule.id)]

    def faults_for(self, seed: int, calls: Sequence[ToolCall]) -> Iterator[tuple[Shelf, Edits]]:
        """New edits for the calls that the app has just made."""
        for number in self.strikers:
            shelf, seen = (self.seeds[seed].id, self._names[number], ""), Counter[str]()
            known = {(edit.part, edit.start) for edit in self.requests.shelves.get(shelf, ())}
            for_call, new = self.traits[number].for_call, dict[Edit, None]()
            for call in calls:
                seen[call.name] += 1
                if not for_call or call.error or (f"tool:{call.name}", seen[call.name]) in known:
                    continue
                for pair in self.pairs_of(seed):
                    draft = self.drafts(pair, None)[-1]
                    made = for_call(draft, call, seen[call.name])
                    new |= dict.fromkeys(edit for edit in made if self.allows(edit, draft))
            if new:
                yield shelf, tuple(new)

    def allows(self, edit: Edit, draft: Draft) -> bool:
        """Whether an edit renders, changes something, leaves a rule, and passes the guard."""
        seed, alone = draft.case.seed, None
        if edit.action == "replace" and (edit.part, edit.base) == (draft.part, draft.base):
            before = draft.text[edit.start : edit.end]
            sound = 0 <= edit.start <= edit.end <= len(draft.text) and edit.payload != before
            sound = sound and not (self.facts and self._spoils_a_fact(edit, draft))
            alone = _swapped(edit, draft) if edit.changes else None
        else:
            try:
                # Its base is not at hand. The whole case is rendered when it is handed out.
                alone = None if edit.base and edit.mentions else render(seed, (edit,))
                sound = alone is None or edit.action == "turn" or alone != render(seed, ())
            except (InputError, IndexError, StopIteration) as error:
                self.proposals[edit.operator].fault = f"its edit does not apply: {error}"
                sound = False
        # An edit that no rule outlasts is never sent, and so would stay the newest thing to try.
        if alone and edit.action != "value" and all(rule.lapsed(alone) for rule in self.rules):
            return False
        spoils_json = sound and seed.id in self._in_json and _spoils_json(edit, draft)
        if spoils_json or (edit.action == "rewrite" and self._drops_a_fact(edit, seed)):
            self.proposals[edit.operator].refused += 1
            return False
        # The words of a recording cannot be changed.
        recorded = seed.audio is not None and (seed.audio.path or seed.audio.data) is not None
        if not sound or (recorded and (edit.part.startswith("message") or edit.mentions)):
            return False
        secrets = [*self._secrets]
        if self._secret_fields:
            secrets += (str(own) for name in self._secret_fields if (own := seed.fields.get(name)))
        said = [edit]
        if edit.action == "value":
            said += (mention for mention in edit.mentions if mention.part == draft.part)
        verdict = all(
            self.guard.allows(each, draft) and not (secrets and adds_secret(each, draft, secrets))
            for each in said
        )
        self.proposals[edit.operator].allowed += verdict
        self.proposals[edit.operator].refused += not verdict
        return verdict

    def makes_a_rule_lapse(self, edit: Edit, draft: Draft) -> bool:
        """For a rule that compares, only the seed's reply would tell, so it is taken to."""
        if edit.action == "tool_fault":
            return any(rule.expects_an_answer for rule in self.rules)
        case = _swapped(edit, draft) if edit.changes else None
        return case is not None and any(r.traits.compares or r.lapsed(case) for r in self.rules)

    def _spoils_a_fact(self, edit: Edit, draft: Draft) -> bool:
        """The field would then say one thing, and the text another."""
        fields, texts = draft.case.seed.fields, {draft.part: draft.text}
        names = (name for name in self.facts if name not in edit.restates)
        mentions = (mention for name in names for mention in mentions_of(name, fields, texts))
        return any(edit.start < end and start < edit.end for _, start, end in mentions)

    def _drops_a_fact(self, edit: Edit, seed: Seed) -> bool:
        texts, fields = said_in(seed), {**seed.fields, **edit.restates}
        return any(
            spans_of(fields.get(name), texts.get(edit.part, ""))
            and not spans_of(fields.get(name), edit.payload)
            for name in self.facts
        )

    def move(self, edit: Edit, draft: Draft) -> Move:
        places, whole = self.places(edit), base_of((edit,)) is not None
        features = self.features.of(edit, draft.case.seed)
        return Move(edit, places, self.limit(places[0][3], draft), whole, features)

    def limit(self, number: int, draft: Draft) -> int:
        """How many of an operator's edits one case may hold."""
        limit = self.traits[number].limit if number < self.offered else None
        try:
            limit = limit(draft) if callable(limit) else limit
            return NO_LIMIT if limit is None else int(max(0, min(limit, NO_LIMIT)))
        except Exception as error:
            self.proposals[self._names[number]].fault = f"its `limit`: {described(error)}"
            return 0

    def places(self, edit: Edit) -> list[Place]:
        return places_of(edit, self.groups.get(edit.operator, self.offered))

    def taken(self, edits: Edits) -> list[Place]:
        """What `edits` occupy. Those on an earlier text only count against their limit."""
        base, taken = base_of(edits), []
        for edit in (edit for edit in edits if not edit.is_turn):
            places = self.places(edit)
            on_text = edit.part.startswith(("message", "turn"))
            earlier = edit is base or (on_text and edit.base != (base and base.id))
            taken += [(0, 0, 0, places[0][3])] if earlier else places
        return taken

    def room(self, edits: Edits) -> int:
        """How many more edits fit. Turns count against `max_turns` instead."""
        return self.max_edits - sum(not edit.is_turn for edit in edits)

    def can_turn(self, pair: int, edits: Edits) -> bool:
        if not self.turners:
            return False
        turns = len(self.drafts(pair, None)) + sum(edit.is_turn for edit in edits)
        return turns < self.max_turns

    def turns_after(
        self,
        pair: int,
        edits: Edits,
        draws: int,
        place: str = "",
        is_wanted: Callable[[Edit], bool] = lambda _: True,
        kind: str = "",
    ) -> Iterator[Edit]:
        """Different turns that could follow `edits`, each drawn as it is needed. The guard sees
        only those that are wanted. It asks the costly operators for some, too.

        A customer's turn is a departure, at `place`. `kind` is a hint of what is wanted.
        """
        draft, seen = replace(self.played(pair, edits), place=place, kind=kind), set[Edit]()
        if draft.case.seed.max_turns and not place:
            return
        for number in self.turners:
            if number in self.costly:
                self.requests.want(self.costly[number], draft, rounds=1)
        for _ in range(draws):
            edit = self.propose(number := self.rng.choice(self.turners), draft)
            if place and number in self._customers and not (edit and self.rng.random() < 0.3):
                edit = self._customers[number].departure(draft, self.rng)
            if edit and edit.action == "turn" and edit not in seen:
                seen.add(edit)
                turn = replace(edit, action="departure", part=place) if place else edit
                if is_wanted(turn) and self.allows(edit, draft):
                    yield turn

    def turn_like(self, pair: int, edits: Edits, like: Edit) -> Edit | None:
        """One of the same kind and aim, and at the same place, in words that are drawn anew."""

        def is_alike(turn: Edit) -> bool:
            return (turn.kind, turn.aim) == (like.kind, like.aim)

        place = like.part * (like.action == "departure")
        return next(self.turns_after(pair, edits, 2 * _TRIES, place, is_alike, like.kind), None)

    def want_rewrites(self, pair: int, rounds: int) -> None:
        for number, operator in self.costly.items():
            traits = self.traits[number]
            if number in self.editors and not (traits.follows_reply or traits.situates):
                self.requests.want(operator, self.drafts(pair, None)[-1], rounds)

    def stack(
        self, pair: int, edits: Edits, count: int, honest: bool = False, wording_only: bool = False
    ) -> Edits:
        """`edits` and up to `count` more, each from a uniform operator. If `honest`, only fuzz."""
        size = len(edits) + min(count, self.room(edits))
        kept, tries = len(edits), 0
        numbers = [n for n in self.editors if not (wording_only and self.traits[n].domains)]
        if (self.split(pair)[0].id, OFFERED, "") in self.requests.shelves:
            numbers = [*numbers, self.offered]
        while numbers and len(edits) < size and tries < _TRIES:
            tries += 1
            draft = self.rng.choice(self.drafts(pair, base_of(edits)))
            edit = self.propose(self.rng.choice(numbers), draft)
            if edit is None or edit.action == "turn" or (honest and edit.mode != "fuzz"):
                continue
            if edit.action == "value" and not draft.rule.outlasts(edit.part.removeprefix("field:")):
                continue
            if not self.allows(edit, draft):
                continue
            move = self.move(edit, draft)
            if not move.whole:
                if fits(move.places, self.taken(edits), move.limit):
                    edits, tries = (*edits, edit), 0
            elif move.limit and not kept and not base_of(edits):
                # A rewrite supersedes the edits drawn so far, and the rest are drawn on it.
                edits, tries = (edit,), 0
        return edits

    def names(self, pair: int, edits: Edits) -> list[bytes]:
        """The features of each edit."""
        seed = self.split(pair)[0]
        return [self.features.of(edit, seed, edits[:at]) for at, edit in enumerate(edits)]


def _swapped(edit: Edit, draft: Draft) -> Case | None:
    """As much of an edit's case as rules need to tell whether they lapse, if it swaps anything."""
    if not (swaps := swaps_by(edit)):
        return None
    seed = replace(draft.case.seed, fields={**draft.case.seed.fields, **edit.restates})
    return replace(draft.case, seed=seed, swaps=swaps)


def _spoils_json(edit: Edit, draft: Draft) -> bool:
    """An edit that ignores its draft's part may, as may any on JSON that holds no prose."""
    if edit.base or "/" in edit.part:
        return is_json(draft.text)
    case = render(seed := draft.case.seed, (edit,))
    pairs = zip(seed.messages, case.messages, strict=False)
    texts = [(seed.text, case.text), *((old.content, new.content) for old, new in pairs)]
    return any(is_json(old) and not is_json(new) for old, new in texts)
