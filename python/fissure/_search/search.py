"""`Search`, the public face of the engine."""

from __future__ import annotations

import uuid
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from fissure._calls.threads import whole
from fissure._core import Core
from fissure._files.seeds import as_customers
from fissure._search.costly import shelf_of
from fissure._search.counting import Counts
from fissure._search.engine import Engine, Outcome, Ticket
from fissure._search.mcts import Mcts
from fissure._search.moves import well_formed
from fissure._search.shrink import Shrink
from fissure._search.space import OFFERED, Proposals, Space
from fissure._search.stored import Snapshot, replay_journal, take_journal, write_snapshot
from fissure._search.terms import terms_of
from fissure._search.unrolling import TURN, unroll
from fissure._types.cases import Conversation, Reply, Seed
from fissure._types.causes import Cause
from fissure._types.conditions import tests_in
from fissure._types.drafts import Draft, Request
from fissure._types.edits import Candidate, Edit, Edits, fingerprint, render
from fissure._types.errors import CallError, InputError
from fissure._types.findings import Finding
from fissure._types.job import SearchSettings
from fissure._types.records import short_digest
from fissure._types.results import Bug, Change
from fissure._types.rules import Rule, Verdict, scalar, verdict_of
from fissure._types.secrets import Secrets, masked, masking
from fissure._types.traits import OperatorTraits, settings_of
from fissure.guards import MeaningGuard

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fissure._config.bind.sections import Sections

VerdictLike = Verdict | bool | float | None
_SETTINGS = ("strategy", "random_seed", "max_edits", "max_turns", "unguided")
_OF_A_RESULT = {"score", "failed", "reply", "verdicts"}
_OUTCOMES = None, Verdict(status="pass"), Verdict(status="fail")


class Search:
    """The search, for a harness that makes the calls itself. It makes no call.

    `ask` for candidates, send each to the app, and end each with one `tell` or `cancel`, in any
    order. Every seed comes first unchanged, and its variants follow once it has been ended.
    `seeds`, `operators`, `rules` and `guard` take every form that `fissure.run` takes, and a rule
    may be just an id. `unguided` is the share of variants to draw blind. With `repeats`, it also
    sends examples again, to see whether they fail each time. One thread at a time may use a search.

    With `against`, it compares two versions of the app: send each candidate to both.
    """

    def __init__(
        self,
        seeds: Any,
        *,
        operators: Any = None,
        rules: Any = None,
        guard: Any = None,
        strategy: str = "mcts",
        random_seed: int = 0,
        max_edits: int = 4,
        max_turns: int = 4,
        unguided: float = 0.0,
        repeats: int = 0,
        against: bool = False,
        policy: Any = None,
    ) -> None:
        from fissure._config.bind.importing import importing
        from fissure._config.bind.sections import Sections  # It loads the readers of files.

        settings = SearchSettings(strategy, random_seed, max_edits, max_turns, unguided)
        if isinstance(repeats, bool) or repeats not in range(256):
            raise InputError(f"`repeats` runs from 0 to 255, and this is {repeats!r}.")
        if not isinstance(against, bool):
            raise InputError("A `Search` makes no call: give `against=True`, and `tell` it `old=`.")
        with importing(outlasts=True):
            given = Sections.of_harness(
                seeds=seeds, operators=operators, rules=rules, guard=guard, policy=policy
            )
            space, core = self._begin(given.seeds(), given, settings)
        self._engine = Engine(core, space, strategy, unguided, against)
        self._settings |= {"against": True} if against else {}
        self._settings["repeats"] = self._engine.repeating.repeats = repeats

    def _begin(
        self, seeds: list[Seed], given: Sections, settings: SearchSettings
    ) -> tuple[Space, Core]:
        named = {name for rule in given.rules() for name in tests_in(rule.when)}
        named.update(*(OperatorTraits.of(each).domains for each in given.operators()))
        seeds = as_customers(seeds, named, given.operators(), settings.max_turns)
        operators, (guard, rewrite_guard) = given.prepared(seeds), given.guards()
        self._settings: dict[str, Any] = {
            "operators": [operator.name for operator in operators],
            "own_operators": not given.operators_by_name,
            "own_guard": guard is not None or rewrite_guard is not None,
            **{key: getattr(settings, key) for key in _SETTINGS},
        }
        self._plugins = [*given.operators(), guard, rewrite_guard]
        self._settings["options"] = _options_of(self._plugins)
        # Candidates that an `ask` made and could not return, and operators known to be failing.
        self._unsent: list[Candidate] = []
        self._warned: set[str] = set()
        limits = settings.max_edits, settings.max_turns, settings.random_seed
        space = Space(
            seeds, given.rules(), operators, guard or MeaningGuard(), rewrite_guard, *limits
        )
        sizes = [len(seed.text.split()) for seed in seeds]
        random_seed = settings.random_seed % 2**64
        return space, Core(sizes, len(space.rules), random_seed)

    def ask(self, count: int = 1) -> list[Candidate]:
        """Up to `count` new candidates. Fewer means that the search is waiting, or `exhausted`.

        If it raises, what it had made comes with the next call.
        """
        if count < 0:
            raise InputError(f"Cannot ask for {count} candidates.")
        whole(self._make, count)
        candidates = self._unsent[:count]
        for name, proposals in self._engine.space.proposals.items():
            if proposals.fault and not proposals.allowed and name not in self._warned:
                self._warned.add(name)
                message = f"The operator `{name}` has made no edit, and failed: {proposals.fault}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        del self._unsent[:count]
        return candidates

    def _make(self, count: int) -> None:
        while len(self._unsent) < count and (candidate := self._engine.next()):
            if candidate.case.seed.max_turns:
                name = str(uuid.uuid4())
                object.__setattr__(candidate.case, "conversation", Conversation(name, name))
            self._unsent.append(candidate)

    def tell(
        self,
        candidate: Candidate | int,
        score: float | None = None,
        *,
        failed: bool | None = None,
        reply: Reply | str | Mapping[str, Any] | None = None,
        verdicts: Sequence[VerdictLike] | Mapping[str, VerdictLike] | None = None,
        old: Mapping[str, Any] | None = None,
    ) -> None:
        """Gives the result for the candidate's own rule, or `verdicts` for every rule.

        `failed` decides, and `score` (0 breaks the rule, 1 meets it) steers. `reply` is for
        operators that answer the app, and for a customer, whose next turn then comes with the next
        `ask`. A wrong argument raises `InputError` and changes nothing.
        In a comparison, `old` has the same arguments for the older version.
        """
        ticket = self._ticket(candidate)
        self._require_old(old is not None)
        if not (old is None or (isinstance(old, Mapping) and old.keys() <= _OF_A_RESULT)):
            raise InputError(f"`old` is a dict with some of {', '.join(sorted(_OF_A_RESULT))}.")
        before = None if old is None else self._outcome(ticket, **old)
        results, said = self._outcome(ticket, score, failed, reply, verdicts)
        first = ticket.candidate
        if first.case.seed.max_turns and said is None and "conversation" not in self._warned:
            message = "A customer goes on only if `tell` is given the app's `reply`."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        elif first.case.seed.max_turns and said and not said.journey and said.error is None:
            results = list(results)
            then = unroll(first, ticket.turn or first, self.rules, results, said)
            if isinstance(then, Candidate):
                ticket.turn, self._unsent = then, [then, *self._unsent]
                return
            said = then
        now = self._masked((results, said))
        whole(self._engine.end, first.id, *now, before and self._masked(before))

    def _masked(self, outcome: Outcome) -> Outcome:
        if not ((reply := outcome[1]) and (reply.tool_calls or reply.history)):
            return outcome
        with masking(self._secrets):
            return masked(outcome)

    def _require_old(self, is_given: bool) -> None:
        if is_given != ("against" in self._settings):
            raise InputError(
                "`old` is for a search that was made with `against=True`."
                if is_given
                else "This search compares two versions. Use  tell(candidate, …, old={'failed': …})"
            )

    def _outcome(
        self,
        ticket: Ticket,
        score: float | None = None,
        failed: bool | None = None,
        reply: Reply | str | Mapping[str, Any] | None = None,
        verdicts: Sequence[VerdictLike] | Mapping[str, VerdictLike] | None = None,
    ) -> Outcome:
        rules = self._engine.space.rules
        if score is not None and not (isinstance(score, Real) and 0 <= score <= 1):
            raise InputError(f"A score runs from 0 to 1, and this one is {score!r}.")
        if isinstance(scalar(score), bool) and failed is None:
            meant = "a pass" if score else "a failure"
            message = f"`tell` takes {score} as a score, which is {meant}. Say `failed=` instead."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        if failed not in (None, True, False):
            raise InputError(f"`failed` is True or False, not {failed!r}.")
        aimed = ticket.plan.pair % len(rules)
        results: list[Verdict | None]
        if verdicts is not None:
            results = [*(told := _verdicts(verdicts, rules))]
            if failed is not None:
                results[aimed] = replace(told[aimed], status="fail" if failed else "pass")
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
        return results, reply

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets.of_harness(self.rules, self._engine.space.seeds)

    def tell_many(
        self,
        candidates: Sequence[Candidate] | ArrayLike,
        scores: ArrayLike | None = None,
        *,
        failed: ArrayLike | None = None,
    ) -> None:
        """`tell` for many candidates, or their ids, from arrays: all of them or none.

        `scores` and `failed` both have one value for each candidate, on its own rule, or both a row
        with a column for each rule. A score of NaN is no verdict.
        """
        import numpy as np

        self._require_old(is_given=False)
        engine, rules = self._engine, self._engine.space.rules
        listed: Any = candidates.tolist() if isinstance(candidates, np.ndarray) else candidates
        held = [self._ticket(candidate) for candidate in listed]
        if scores is None and failed is None:
            raise InputError("`tell_many` needs `scores` or `failed`. For an error, `cancel`.")
        own = np.arange(len(held)), np.array([t.plan.pair % len(rules) for t in held], int)
        shapes: list[tuple[int, ...]] = [(len(held),), (len(held), len(rules))]

        def table(name: str, given: ArrayLike | None) -> Any:
            cells = np.full((len(held), len(rules)), np.nan)
            if given is None:
                return cells
            with suppress(ValueError):  # rows of different lengths
                if (values := np.asarray(given)).dtype.kind in "biuf" and values.shape in shapes:
                    shapes[:] = [values.shape]
                    cells[own if values.ndim == 1 else ...] = values
                    return cells
            raise InputError(
                f"`{name}` holds numbers in the shape {' or '.join(map(str, shapes))}."
            )

        if failed is None and getattr(scores, "dtype", None) == np.bool_:
            message = "`tell_many` takes True as a score, which is a pass. Say `failed=` instead."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        values, fails = table("scores", scores), table("failed", failed)
        if not np.isin(fails[~np.isnan(fails)], (0, 1)).all():
            raise InputError("`failed` holds True and False.")
        below = values < [rule.threshold for rule in rules]
        told = ~np.isnan(fails if scores is None else values)
        outcomes = (told * (1 + np.where(np.isnan(fails), below, fails))).astype(np.uint8)
        tickets: Any = np.array([ticket.candidate.id for ticket in held], np.uint64)
        ids, counts = np.unique(tickets, return_counts=True)
        if (counts > 1).any():
            raise InputError(f"`tell_many`: candidate {ids[counts.argmax()]} is listed twice.")
        if wrong := values[(values < 0) | (values > 1)].tolist():
            raise InputError(f"`tell_many`: a score runs from 0 to 1, and this one is {wrong[0]}.")

        def end_all() -> None:
            for at, (ticket, row) in enumerate(
                zip(tickets.tolist(), outcomes.tolist(), strict=True)
            ):
                if not engine.note(ticket, [_OUTCOMES[outcome] for outcome in row], None):
                    outcomes[at] = 0
            engine.core.tell_many(tickets, values, outcomes)
            aimed = zip(tickets.tolist(), values[own].tolist(), outcomes[own].tolist(), strict=True)
            for ticket, score, outcome in aimed:
                result = None if scores is None else score, outcome > 1
                engine.ended(ticket, result if outcome else None)

        whole(end_all)

    def cancel(self, candidate: Candidate | int) -> None:
        """Ends a candidate that got no result. It teaches nothing, and is not offered again."""
        whole(self._engine.end, self._ticket(candidate).candidate.id, (), None)

    def _ticket(self, candidate: Candidate | int) -> Ticket:
        number = candidate.id if isinstance(candidate, Candidate) else candidate
        first = number % TURN if isinstance(number, Integral) and number > 0 else number
        ticket = self._engine.tickets.get(first)
        held = ticket and (ticket.turn or ticket.candidate)
        if (not held or held.id > number) and first in range(self._engine.core.issued):
            raise InputError(f"Candidate {number} has already been told or cancelled.")
        if (
            not (ticket and held and held.id == number)
            or held in self._unsent
            or (
                isinstance(candidate, Candidate)
                and (candidate.seed_id, candidate.text) != (held.seed_id, held.text)
            )
        ):
            raise InputError(f"Candidate {number!r} did not come from this search.")
        return ticket

    @property
    def pending(self) -> list[Candidate]:
        """The candidates that have been handed out and not yet ended."""
        unsent = {candidate.id for candidate in self._unsent}
        held = (ticket.turn or ticket.candidate for ticket in self._engine.tickets.values())
        return [candidate for candidate in held if candidate.id not in unsent]

    @property
    def findings(self) -> Sequence[Finding]:
        """The failures that have been kept. It is the same object for as long as none changes."""
        return self._engine.findings.listed()

    @property
    def bugs(self) -> list[Bug]:
        """The findings that count, grouped by cause. The worst is first."""
        return whole(self._engine.inquiry.bugs)

    @property
    def comparison(self) -> dict[str, Change]:
        """With `against`, each rule's two rates. `bugs` are then where the new version is worse."""
        changes = whole(self._engine.inquiry.changes)
        return changes.rules if changes else {}

    @property
    def fixed(self) -> list[Bug]:
        """With `against`, the causes where the new version is confirmed better."""
        changes = whole(self._engine.inquiry.changes)
        return changes.fixed if changes else []

    @property
    def coverage(self) -> dict[str, int | None]:
        """For each rule, the results in which it could have been broken. None if unknown."""
        counts = self._engine.counts or Counts({})
        return {rule.id: counts.provoked(rule) for rule in self._engine.space.rules}

    def revise(self, finding_id: str, finding: Finding | None) -> None:
        """Puts what your own checking made of a finding in its place. None drops it.

        With an id that the search does not have, it adds a failure that was seen elsewhere.
        """
        if finding is not None:
            if not isinstance(finding, Finding):
                raise InputError(f"`revise` takes a Finding or None, not {finding!r:.80}.")
            self._pair(finding.seed_id, finding.rule)
        whole(self._engine.inquiry.revise, finding_id, finding)

    @property
    def rules(self) -> list[Rule]:
        """The rules as they were read. Those with a check or a judge can be given to `score`."""
        return list(self._engine.space.rules)

    @property
    def proposals(self) -> dict[str, Proposals]:
        """What became of each operator's edits, by its name. This shows why a search ran dry."""
        return {name: replace(each) for name, each in self._engine.space.proposals.items()}

    @property
    def exhausted(self) -> bool:
        """Nothing is left to try, and no result or request is awaited."""
        engine = self._engine
        waiting = engine.tickets or engine.space.requests.open
        seeds_left = engine.core.seeds_opened < len(engine.space.seeds)
        if waiting or seeds_left or engine.core.any_live:
            return False
        # Whether an experiment can still be made shows only by making it.
        whole(self._make, 1)
        return not self._unsent

    def requests(self) -> list[Request]:
        """New requests for costly edits. End each with `supply`, with no edits if need be."""
        return self._engine.space.requests.take()

    def supply(self, request: Request, edits: Iterable[Edit | str]) -> int:
        """Answers a request, with texts or with `await fissure.serve(request)`.

        Returns how many were new and passed the guard.
        """
        draft, operator = request.draft, request.operator
        adds_turns = OperatorTraits.of(operator).adds_turns
        make = draft.next_turn if adds_turns else draft.rewrite
        if isinstance(edits, str):
            raise InputError("`supply` takes a list of texts or edits, not one text.")
        try:
            made = [well_formed(make(e, by=operator) if isinstance(e, str) else e) for e in edits]
        except TypeError as error:
            raise InputError(f"operator `{operator.name}`: {error}.") from None
        pair = self._pair(draft.case.seed.id, draft.rule.id)
        if not adds_turns:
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
        whole(self._engine.supply, shelf, kept)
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
        return self._engine.space.pair(seed_id, rule)

    def record(self, journal: Iterable[bytes] = (), pending: Iterable[Candidate] = ()) -> None:
        """Has a new search keep a journal, after it has caught up with an earlier `journal`.

        `pending` are candidates that were written down and never ended: they are pending again.
        Others that the journal leaves open were never sent, and are cancelled.
        """
        if self._engine.core.issued:
            raise InputError("Call `record()` on a new search, before its first `ask`.")
        replay_journal(self._engine, journal, pending)

    def journal(self) -> bytes:
        """What has happened since the last call, which may be nothing. Keep the pieces in order."""
        return take_journal(self._engine)

    def snapshot(self) -> bytes:
        """The whole state, open candidates included, as versioned bytes that hold no code."""
        # An operator's own counters may have moved on, and it may be passed again as it is now.
        settings = {**self._settings, "options_now": _options_of(self._plugins)}
        return write_snapshot(self._engine, settings, [c.id for c in self._unsent])

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Search cannot be pickled or copied. Keep `search.snapshot()`, which is bytes, and "
            "give it to `Search.restore`."
        )

    @classmethod
    def restore(
        cls, saved: bytes, *, operators: Any = None, rules: Any = None, guard: Any = None
    ) -> Search:
        """The search that `snapshot` saved. Pass again any operators or guard that were objects.

        `rules` is needed only for their checks and judges. Requests that were out are made again.
        """
        from fissure._config.bind.importing import importing
        from fissure._config.bind.sections import Sections

        snapshot = Snapshot.read(saved)
        then, ids = snapshot.facts["settings"], [rule.id for rule in snapshot.rules()]
        names = then["operators"]
        if then["own_operators"] and operators is None:
            raise InputError(f"Pass `operators=` again: {', '.join(names)}. Code is not saved.")
        if then["own_guard"] and guard is None:
            raise InputError("Pass `guard=` again. Code is not saved.")
        compares = any(rule.traits.compares for rule in snapshot.rules())
        if then.get("repeats") and compares and not rules:
            raise InputError("Pass `rules=` again: confirming needs their checks, which are code.")
        given = Sections.of_harness(
            operators=names if operators is None else operators,
            rules=rules or snapshot.rules(),
            guard=guard,
        )
        search = cls.__new__(cls)
        settings = SearchSettings(**{key: then[key] for key in _SETTINGS if key in then})
        with importing(outlasts=True):
            space, core = search._begin(snapshot.seeds(), given, settings)
        if [rule.id for rule in space.rules] != ids:
            raise InputError(f"This snapshot was made with the rules {', '.join(ids)}.")
        if search._settings["operators"] != names:
            raise InputError(f"This snapshot was made with the operators {', '.join(names)}.")
        now = search._settings["options"]
        was = (then.get("options", now), then.get("options_now", now))
        for at, (options, *known) in enumerate(zip(now, *was, strict=True)):
            if options not in known:
                what = f"operator `{names[at]}`" if at < len(names) else "guard"
                raise InputError(
                    f"This snapshot was made with other options for the {what}, and has planned by "
                    "them. Pass it as it was, or start a new search."
                )
        search._engine = engine = snapshot.engine(space, core)
        search._settings |= {"against": True} if "against" in then else {}
        search._settings["repeats"] = engine.repeating.repeats = then.get("repeats", 0)
        unsent = (engine.tickets[id_ % TURN] for id_ in snapshot.facts.get("unsent", ()))
        search._unsent = [ticket.turn or ticket.candidate for ticket in unsent]
        return search


def _options_of(plugins: Sequence[object]) -> list[str]:
    # The default guard is the same whether it was given or not.
    usual = settings_of(MeaningGuard(), own_too=True)
    described = (settings_of(plugin, own_too=True) for plugin in plugins)
    return [short_digest(None if each == usual else each) for each in described]


def leave_reporting(search: Search) -> None:
    """For a caller that reports its operators' faults by itself."""
    search._warned.update(search._settings["operators"])


def engine_of(search: Search) -> Engine:
    """For a run, which has more to tell a search than a harness has, and for `save_run`."""
    return search._engine


def settings_in(search: Search) -> Mapping[str, Any]:
    return search._settings


def cases_with(search: Search, cause: Cause, example: Finding) -> Iterator[tuple[Seed, Edits]]:
    """Different fresh cases of a cause, for its example's rule. None is handed out."""
    space, drawing = search._engine.space, search._engine.inquiry.drawing
    used, seen, has_more = Counter[str](), {fingerprint(example.case)}, True
    while has_more:
        has_more = False
        for guess in cause.any_of or [()]:
            for pair, edits in drawing.cases(terms_of(cause, guess), [example.rule], example, used):
                seed, rule = space.split(pair)
                with suppress(InputError):
                    is_new = fingerprint(case := render(seed, edits)) not in seen
                    if is_new and cause.matches(seed, edits) and not rule.why_not(case):
                        seen.add(fingerprint(case))
                        used[seed.id], has_more = used[seed.id] + 1, True
                        yield seed, edits
                        break


def tune(search: Search, constants: Mapping[str, float]) -> None:
    """Overrides constants, for the benchmark's ablations."""
    inquiry = search._engine.inquiry
    for name, value in constants.items():
        if hasattr(shares := search._engine.agenda.shares, name):
            setattr(shares, name, value)
        elif name == "depth":
            inquiry.causes.depth = int(value)
        elif name == "sweeps" and isinstance(strategy := search._engine.strategy, Mcts):
            strategy.sweeps = value
        elif name == "added":
            search._engine.journeys.most_added = int(value)
        else:
            search._engine.core.tune(name, value)


def _told(value: Any, rule: Rule) -> Verdict:
    """A bare pass or failure has no score, which would say how near a miss it was."""
    if value is None:
        return Verdict(status="unscored")
    if (verdict := verdict_of(value, rule)) is None:
        wanted = (
            "A score runs from 0 to 1"
            if isinstance(value, Real)
            else "A verdict is a bool, a score or a Verdict"
        )
        raise InputError(f"{wanted}, and this one is {value!r}.")
    return Verdict(status=verdict.status) if isinstance(scalar(value), bool) else verdict


def _verdicts(
    values: Sequence[VerdictLike] | Mapping[str, VerdictLike], rules: Sequence[Rule]
) -> list[Verdict]:
    if isinstance(values, Mapping):
        if unknown := set(values) - {rule.id for rule in rules}:
            raise InputError(f"`verdicts` names no rule of this search: {sorted(unknown)}.")
        values = [values.get(rule.id) for rule in rules]
    if len(values) != len(rules):
        raise InputError(f"`verdicts` needs one for each of {len(rules)} rules, not {len(values)}.")
    return [_told(value, rule) for value, rule in zip(values, rules, strict=True)]
