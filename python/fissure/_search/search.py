"""`Search`, the public face of the engine."""

from __future__ import annotations

import uuid
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from fissure._calls.threads import whole
from fissure._files.seeds import as_customers
from fissure._search.costly import shelf_of
from fissure._search.counting import Counts
from fissure._search.engine import Engine, Outcome
from fissure._search.moves import well_formed
from fissure._search.shrink import Shrink
from fissure._search.snapshots import Snapshot, as_config, options_of, write_snapshot
from fissure._search.space import OFFERED, Proposals, Space
from fissure._search.stored import replay_journal, take_journal
from fissure._search.telling import VerdictLike, read_arrays, read_result
from fissure._search.tickets import TURN, Ticket
from fissure._types.cases import Conversation, Reply, Seed
from fissure._types.conditions import tests_in
from fissure._types.drafts import Draft, Request
from fissure._types.edits import Candidate, Edit
from fissure._types.errors import InputError
from fissure._types.findings import Finding
from fissure._types.job import SearchSettings
from fissure._types.results import Bug, Change
from fissure._types.rules import Rule
from fissure._types.secrets import Secrets, masked, masking
from fissure._types.traits import OperatorTraits
from fissure.guards import MeaningGuard

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fissure._config.bind.sections import Sections

_SETTINGS = ("strategy", "random_seed", "max_edits", "max_turns", "unguided")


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
            self._begin(self._seeds(given, settings), given, settings, repeats, against)
        self._settings["config"] = as_config(operators, guard)

    def _seeds(self, given: Sections, settings: SearchSettings) -> list[Seed]:
        seeds, named = given.seeds(), {name for r in given.rules() for name in tests_in(r.when)}
        named.update(*(OperatorTraits.of(each).domains for each in given.operators()))
        return as_customers(seeds, named, given.operators(), settings.max_turns)

    def _begin(
        self,
        seeds: list[Seed],
        given: Sections,
        settings: SearchSettings,
        repeats: int,
        against: bool,
    ) -> None:
        operators, (guard, rewrite_guard) = given.prepared(seeds), given.guards()
        self._plugins = [*given.operators(), guard, rewrite_guard]
        self._settings: dict[str, Any] = {
            **{key: getattr(settings, key) for key in _SETTINGS},
            "repeats": repeats,
            "against": against,
            "operators": [operator.name for operator in operators],
            "own_operators": not given.operators_by_name,
            "own_guard": guard is not None or rewrite_guard is not None,
            "options": options_of(self._plugins),
        }
        guard = guard or MeaningGuard()
        self._space = Space(seeds, given.rules(), operators, guard, rewrite_guard, settings)
        self._engine = Engine(self._space, settings.strategy, settings.unguided, against)
        self._engine.repeating.repeats = repeats
        # Candidates that an `ask` made and could not return, and operators known to be failing.
        self._unsent: list[Candidate] = []
        self._warned: set[str] = set()

    def ask(self, count: int = 1) -> list[Candidate]:
        """Up to `count` new candidates. Fewer means that the search is waiting, or `exhausted`.

        If it raises, what it had made comes with the next call.
        """
        if count < 0:
            raise InputError(f"Cannot ask for {count} candidates.")
        whole(self._make, count)
        candidates = self._unsent[:count]
        for name, proposals in self._space.proposals.items():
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
        ticket, rules = self._ticket(candidate), self._space.rules
        self._require_old(old, "failed", "reply", "score", "verdicts")
        aimed = ticket.plan.pair % len(rules)
        before = None if old is None else read_result(rules, aimed, **old)
        results, said = read_result(rules, aimed, score, failed, reply, verdicts)
        has_customer = ticket.first.case.seed.max_turns
        if has_customer and said is None and "conversation" not in self._warned:
            message = "A customer goes on only if `tell` is given the app's `reply`."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        elif has_customer and said and not said.journey and said.error is None:
            said = ticket.unroll(rules, results, said)
            if said is None:
                self._unsent.insert(0, ticket.turn)
                return
        now = self._masked((results, said))
        whole(self._engine.end, ticket.first.id, now, before and self._masked(before))

    def _masked(self, outcome: Outcome) -> Outcome:
        if not ((reply := outcome[1]) and (reply.tool_calls or reply.history)):
            return outcome
        with masking(self._secrets):
            return masked(outcome)

    def _require_old(self, old: object, *keys: str) -> None:
        if old is None and self._settings["against"]:
            example = "tell_many(candidates" if "scores" in keys else "tell(candidate"
            raise InputError(
                f"This search compares two versions. Use  {example}, …, old={{'failed': …}})"
            )
        if old is not None and not self._settings["against"]:
            raise InputError("`old` is for a search that was made with `against=True`.")
        if old is not None and not (isinstance(old, Mapping) and old.keys() <= set(keys)):
            raise InputError(f"`old` is a dict with some of {', '.join(keys)}.")

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets.of_harness(self.rules, self._space.seeds)

    def tell_many(
        self,
        candidates: Sequence[Candidate] | ArrayLike,
        scores: ArrayLike | None = None,
        *,
        failed: ArrayLike | None = None,
        old: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """`tell` for many candidates, or their ids, from arrays: all of them or none.

        `scores` and `failed` both have one value for each candidate, on its own rule, or both a row
        with a column for each rule. A score of NaN is no verdict.
        In a comparison, `old` has the same two arguments for the older version.
        """
        self._require_old(old, "failed", "scores")
        listed: Any = candidates.tolist() if hasattr(candidates, "tolist") else candidates
        held, rules = [self._ticket(candidate) for candidate in listed], self._space.rules
        ids, aimed = [t.first.id for t in held], [t.plan.pair % len(rules) for t in held]
        results = read_arrays(rules, aimed, scores, failed)
        before = [None] * len(ids) if old is None else read_arrays(rules, aimed, **old)
        if len(set(ids)) < len(ids):
            twice = Counter(ids).most_common(1)[0][0]
            raise InputError(f"`tell_many`: candidate {twice} is listed twice.")
        whole(list, map(self._engine.end, ids, results, before))

    def cancel(self, candidate: Candidate | int) -> None:
        """Ends a candidate that got no result. It teaches nothing, and is not offered again."""
        whole(self._engine.end, self._ticket(candidate).first.id, ([], None))

    def _ticket(self, candidate: Candidate | int) -> Ticket:
        number = candidate.id if isinstance(candidate, Candidate) else candidate
        first = number % TURN if isinstance(number, Integral) and number > 0 else number
        ticket = self._engine.tickets.get(first)
        if (not ticket or ticket.turn.id > number) and first in range(self._engine.core.issued):
            raise InputError(f"Candidate {number} has already been told or cancelled.")
        held = ticket and ticket.turn
        given = candidate if isinstance(candidate, Candidate) else held
        is_same = held and given and (given.seed_id, given.text) == (held.seed_id, held.text)
        if not (ticket and is_same and ticket.turn.id == number) or held in self._unsent:
            raise InputError(f"Candidate {number!r} did not come from this search.")
        return ticket

    @property
    def pending(self) -> list[Candidate]:
        """The candidates that have been handed out and not yet ended."""
        unsent = {candidate.id for candidate in self._unsent}
        return [held.turn for held in self._engine.tickets.values() if held.turn.id not in unsent]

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
        return {rule.id: counts.provoked(rule) for rule in self._space.rules}

    def revise(self, finding_id: str, finding: Finding | None) -> None:
        """Puts what your own checking made of a finding in its place. None drops it.

        With an id that the search does not have, it adds a failure that was seen elsewhere.
        """
        if finding is not None:
            if not isinstance(finding, Finding):
                raise InputError(f"`revise` takes a Finding or None, not {finding!r:.80}.")
            self._space.pair(finding.seed_id, finding.rule)
        whole(self._engine.inquiry.revise, finding_id, finding)

    @property
    def rules(self) -> list[Rule]:
        """The rules as they were read. Those with a check or a judge can be given to `score`."""
        return list(self._space.rules)

    @property
    def proposals(self) -> dict[str, Proposals]:
        """What became of each operator's edits, by its name. This shows why a search ran dry."""
        return {name: replace(each) for name, each in self._space.proposals.items()}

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
        return self._space.requests.take()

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
        pair = self._space.pair(draft.case.seed.id, draft.rule.id)
        if not adds_turns:
            draft = self._space.drafts(pair, None)[-1]
        return self._shelve(shelf_of(operator, request.draft), made, draft)

    def offer(self, seed_id: str, rewrites: Iterable[str]) -> int:
        """Adds the harness's own rewrites of a seed. Returns how many passed the guard."""
        if isinstance(rewrites, str):
            raise InputError("`offer` takes a list of texts, not one text.")
        space = self._space
        draft = space.drafts(self._space.pair(seed_id, space.rules[0].id), None)[-1]
        made = [draft.rewrite(text, by=SimpleNamespace(name=OFFERED)) for text in rewrites]
        return self._shelve((seed_id, OFFERED, ""), made, draft)

    def _shelve(self, shelf: tuple[str, str, str], edits: list[Edit], draft: Draft) -> int:
        space = self._space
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
        pair = self._space.pair(candidate.seed_id, candidate.rule)
        return Shrink(self._space.split(pair)[0], candidate)

    def reopen(self, seed_id: str, rule: str) -> None:
        """Treats a seed as unbroken again for a rule, as when its failure did not reproduce."""
        self._engine.core.mark(self._space.pair(seed_id, rule), "reopen")

    def retire(self, seed_id: str, rule: str) -> None:
        """Aims no more candidates of a seed at a rule, as when it fails unchanged."""
        self._engine.core.mark(self._space.pair(seed_id, rule), "retire")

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
        settings = {**self._settings, "options_now": options_of(self._plugins)}
        with masking(self._secrets):
            config = settings.get("config", {}).items()
            settings["config"] = {name: each for name, each in config if masked(each) == each}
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

        snapshot, search = Snapshot.read(saved), cls.__new__(cls)
        then, arguments = snapshot.facts["settings"], snapshot.arguments(operators, rules, guard)
        settings = SearchSettings(**{key: then[key] for key in _SETTINGS if key in then})
        given, repeats = Sections.of_harness(**arguments), then.get("repeats", 0)
        with importing(outlasts=True):
            search._begin(snapshot.seeds(), given, settings, repeats, then.get("against", False))
        search._settings["config"] = as_config(arguments["operators"], arguments["guard"])
        snapshot.require_same(search.rules, search._settings)
        search._unsent = snapshot.fill(search._engine)
        return search


def leave_reporting(search: Search) -> None:
    """For a caller that reports its operators' faults by itself."""
    search._warned.update(search._settings["operators"])


def engine_of(search: Search) -> Engine:
    """For a run, which has more to tell a search than a harness has, and for `save_run`."""
    return search._engine


def settings_in(search: Search) -> Mapping[str, Any]:
    return search._settings
