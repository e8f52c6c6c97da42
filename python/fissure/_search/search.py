"""`Search`, the public face of the engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from types import SimpleNamespace
from typing import Any

from fissure._core import Core
from fissure._search import saving
from fissure._search.arguments import RuleLike, VerdictLike, as_aims, as_operators, as_verdicts
from fissure._search.costly import adds_turns, shelf_of
from fissure._search.engine import Engine, Ticket
from fissure._search.moves import well_formed
from fissure._search.shrink import Shrink
from fissure._search.space import OFFERED, AnyOperator, Space
from fissure._types.cases import SeedLike, as_seeds
from fissure._types.drafts import Draft, Guard, Request
from fissure._types.edits import Candidate, Edit
from fissure._types.errors import CallError, InputError
from fissure._types.job import SearchSettings
from fissure._types.replies import Reply
from fissure._types.rules import Verdict
from fissure.guards import MeaningGuard


class Search:
    """The search, for a harness that makes the calls itself. It does no I/O.

    `ask` for candidates, send each to the app, and end each with one `tell` or `cancel`, in any
    order. Every seed comes first unchanged, and its variants follow once it has been ended.
    `unguided` is the share of variants to draw blind. One thread at a time may use a search.
    """

    def __init__(
        self,
        seeds: Iterable[SeedLike],
        *,
        operators: Iterable[AnyOperator | str] | None = None,
        rules: Iterable[RuleLike] | None = None,
        guard: Guard | None = None,
        strategy: str = "mcts",
        random_seed: int = 0,
        max_edits: int = 4,
        max_turns: int = 4,
        unguided: float = 0.0,
    ) -> None:
        SearchSettings(strategy, random_seed, max_edits, max_turns, unguided)
        if operators is not None and not isinstance(operators, str):
            operators = list(operators)
        space = Space(
            as_seeds(seeds),
            as_aims(rules),
            as_operators(operators),
            guard or MeaningGuard(),
            max_edits,
            max_turns,
            random_seed,
        )
        sizes = [len(seed.text.split()) for seed in space.seeds]
        core = Core(sizes, len(space.rules), random_seed % 2**64)
        self._engine = Engine(core, space, strategy, unguided)
        self._settings: dict[str, Any] = {
            "operators": [operator.name for operator in space.operators],
            "own_operators": not all(isinstance(value, str) for value in operators or ()),
            "own_guard": guard is not None,
            "strategy": strategy,
            "max_edits": max_edits,
            "max_turns": max_turns,
            "unguided": unguided,
        }

    def ask(self, count: int = 1) -> list[Candidate]:
        """Up to `count` new candidates. Fewer means that the search is waiting, or `exhausted`."""
        if count < 0:
            raise InputError(f"Cannot ask for {count} candidates.")
        candidates: list[Candidate] = []
        while len(candidates) < count and (candidate := self._engine.next()):
            candidates.append(candidate)
        return candidates

    def tell(
        self,
        candidate: Candidate | int,
        score: float | None = None,
        *,
        failed: bool | None = None,
        reply: Reply | str | Mapping[str, Any] | None = None,
        verdicts: Sequence[VerdictLike] | Mapping[str, VerdictLike] | None = None,
    ) -> None:
        """Gives the result for the candidate's own rule, or `verdicts` for every rule.

        `failed` decides, and `score` (0 breaks the rule, 1 meets it) steers. `reply` is for
        operators that answer the app. A wrong argument raises `InputError` and changes nothing.
        """
        ticket, rules = self._ticket(candidate), self._engine.space.rules
        if score is not None and not (isinstance(score, Real) and 0 <= score <= 1):
            raise InputError(f"A score runs from 0 to 1, and this one is {score!r}.")
        if failed not in (None, True, False):
            raise InputError(f"`failed` is True or False, not {failed!r}.")
        aimed = ticket.plan.pair % len(rules)
        results: list[Verdict | None]
        if verdicts is not None:
            results = [*as_verdicts(verdicts, rules)]
        elif failed is None and score is None:
            raise InputError(
                "`tell` needs `failed`, `score` or `verdicts`. For an error, `cancel`."
            )
        else:
            score = None if score is None else float(score)
            if failed is None and score is not None:
                failed = score < rules[aimed].threshold
            results = [None] * len(rules)
            results[aimed] = Verdict(score, "fail" if failed else "pass")
        try:
            reply = None if reply is None else Reply.of(reply)
        except CallError as error:
            raise InputError(f"`reply`: {error}") from None
        self._engine.end(ticket.candidate.id, results, reply)

    def cancel(self, candidate: Candidate | int) -> None:
        """Ends a candidate that got no result. It teaches nothing, and is not offered again."""
        self._engine.end(self._ticket(candidate).candidate.id, (), None)

    def _ticket(self, candidate: Candidate | int) -> Ticket:
        number = candidate.id if isinstance(candidate, Candidate) else candidate
        ticket = self._engine.tickets.get(number)
        if ticket is None and number in range(self._engine.core.issued):
            raise InputError(f"Candidate {number} has already been told or cancelled.")
        if ticket is None or (
            isinstance(candidate, Candidate)
            and (candidate.seed_id, candidate.text)
            != (ticket.candidate.seed_id, ticket.candidate.text)
        ):
            raise InputError(f"Candidate {number!r} did not come from this search.")
        return ticket

    @property
    def pending(self) -> list[Candidate]:
        """The candidates that have been handed out and not yet ended."""
        return [ticket.candidate for ticket in self._engine.tickets.values()]

    @property
    def exhausted(self) -> bool:
        """Nothing is left to try, and no result or request is awaited."""
        engine = self._engine
        waiting = engine.tickets or engine.space.requests.open
        seeds_left = engine.core.seeds_opened < len(engine.space.seeds)
        return not (waiting or seeds_left or engine.core.any_live)

    def requests(self) -> list[Request]:
        """New requests for costly edits. End each with `supply`, with no edits if need be."""
        return self._engine.space.requests.take()

    def supply(self, request: Request, edits: Iterable[Edit | str]) -> int:
        """Answers a request, with texts or with `await fissure.serve(request)`.

        Returns how many were new and passed the guard.
        """
        draft, operator = request.draft, request.operator
        make = draft.next_turn if adds_turns(operator) else draft.rewrite
        if isinstance(edits, str):
            raise InputError("`supply` takes a list of texts or edits, not one text.")
        try:
            made = [well_formed(make(e, by=operator) if isinstance(e, str) else e) for e in edits]
        except TypeError as error:
            raise InputError(f"operator `{operator.name}`: {error}.") from None
        pair = self._pair(draft.case.seed.id, draft.rule.id)
        if not adds_turns(operator):
            draft = self._engine.space.drafts(pair, None)[-1]
        return self._shelve(shelf_of(operator, request.draft), made, draft)

    def offer(self, seed_id: str, rewrites: Iterable[str]) -> int:
        """Adds the harness's own rewrites of a seed. Returns how many passed the guard."""
        if isinstance(rewrites, str):
            raise InputError("`offer` takes a list of texts, not one text.")
        space = self._engine.space
        draft = space.drafts(self._pair(seed_id, space.rules[0].id), None)[-1]
        made = [draft.rewrite(text, by=SimpleNamespace(name=OFFERED)) for text in rewrites]
        return self._shelve((seed_id, OFFERED, ""), made, draft)

    def _shelve(self, shelf: tuple[str, str, str], edits: list[Edit], draft: Draft) -> int:
        space = self._engine.space
        known = {edit.id for edit in space.requests.shelves.get(shelf, ())}
        fresh = {edit.id: edit for edit in edits if edit.id not in known}
        kept = tuple(
            replace(edit, features=edit.features or (f"text:{edit.id}",))
            for edit in fresh.values()
            if space.allows(edit, draft)
        )
        self._engine.supply(shelf, kept)
        return len(kept)

    def shrink(self, candidate: Candidate) -> Shrink:
        """Starts shrinking a candidate that failed. Its trials are not tickets of this search."""
        seed, _ = self._engine.space.split(self._pair(candidate.seed_id, candidate.rule))
        return Shrink(seed, candidate)

    def reopen(self, seed_id: str, rule: str) -> None:
        """Treats a seed as unbroken again for a rule, as when its failure did not reproduce."""
        self._engine.core.mark(self._pair(seed_id, rule), "reopen")

    def retire(self, seed_id: str, rule: str) -> None:
        """Aims no more candidates of a seed at a rule, as when it fails unchanged."""
        self._engine.core.mark(self._pair(seed_id, rule), "retire")

    def _pair(self, seed_id: str, rule: str) -> int:
        ids = [rule.id for rule in self._engine.space.rules]
        if seed_id not in self._engine.seed_numbers or rule not in ids:
            raise InputError(f"This search has no seed `{seed_id}` with a rule `{rule}`.")
        return self._engine.seed_numbers[seed_id] * len(ids) + ids.index(rule)

    def snapshot(self) -> bytes:
        """The whole state, open candidates included, as versioned bytes that hold no code."""
        return saving.write_snapshot(self._engine, self._settings)

    @classmethod
    def restore(
        cls,
        saved: bytes,
        *,
        operators: Iterable[AnyOperator | str] | None = None,
        rules: Iterable[RuleLike] | None = None,
        guard: Guard | None = None,
    ) -> Search:
        """The search that `snapshot` saved. Pass again any operators or guard that were objects.

        `rules` is needed only where operators read a rule's check or judge. Requests that were
        out are made again.
        """
        header, core = saving.read_snapshot(saved)
        settings = dict(header["settings"])
        names = settings.pop("operators")
        if settings.pop("own_operators") and operators is None:
            raise InputError(f"Pass `operators=` again: {', '.join(names)}. Code is not saved.")
        if settings.pop("own_guard") and guard is None:
            raise InputError("Pass `guard=` again. Code is not saved.")
        operators = names if operators is None else operators
        ids, rules = [rule["id"] for rule in header["rules"]], as_aims(rules or header["rules"])
        if [rule.id for rule in rules] != ids:
            raise InputError(f"This snapshot was made with the rules {', '.join(ids)}.")
        seeds = saving.seeds_in(header)
        search = cls(seeds, operators=operators, rules=rules, guard=guard, **settings)
        if search._settings["operators"] != names:
            raise InputError(f"This snapshot was made with the operators {', '.join(names)}.")
        space = search._engine.space
        try:
            restored = Core.restore(core)
        except ValueError as error:
            raise InputError(f"This snapshot cannot be read: {error}") from None
        search._engine = Engine(restored, space, settings["strategy"], settings["unguided"])
        saving.load_snapshot(search._engine, header)
        return search


def engine_of(search: Search) -> Engine:
    """For fissure's own runner and benchmarks: the journal, and what became of proposals."""
    return search._engine
