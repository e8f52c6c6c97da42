"""Costly edits: when to ask for them, serving a request, and what has come back."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fissure._calls.meter import acting_as
from fissure._search.moves import well_formed
from fissure._types.cases import Reply
from fissure._types.drafts import Attempt, Brief, CostlyOperator, Draft, Request, RewriteGuard
from fissure._types.edits import Edit, Edits, fingerprint
from fissure._types.prose import prose_of
from fissure._types.records import hashed, restored
from fissure._types.rules import Verdict
from fissure._types.traits import OperatorTraits

# seed id, operator name, and the conversation that a next turn follows, or a situation's rule
Shelf = tuple[str, str, str]
# The latest texts that were sent, each with its score
_History = deque[tuple[str, float]]

_MOST_ROUNDS = 12
_HISTORY = 32
_MOST_REPLIES = 10_000


def _conversation(draft: Draft) -> str:
    return hashed(fingerprint(draft.case), 8)


def shelf_of(operator: CostlyOperator, draft: Draft) -> Shelf:
    traits = OperatorTraits.of(operator)
    follows = _conversation(draft) if traits.adds_turns else draft.rule.id * traits.situates
    return draft.case.seed.id, operator.name, follows


class Requests:
    """At most one request is out for a shelf at a time, and a shelf gets few rounds in all."""

    def __init__(self, guard: RewriteGuard | None, operators: Sequence[object]) -> None:
        traits = map(OperatorTraits.of, operators)
        self._guard, self._writers = guard, {each.name for each in traits if each.situates}
        self.shelves: dict[Shelf, list[Edit]] = {}
        self.rounds: Counter[Shelf] = Counter()
        self.open: dict[Shelf, Request] = {}
        # By seed id and rule id.
        self.history: dict[tuple[str, str], _History] = defaultdict(lambda: deque(maxlen=_HISTORY))
        # For writers: the situations still `unsent`, what has been `tried` under each rule, its
        # rounds and their yield, and the rounds that were `alike` to each situation.
        self.unsent: list[tuple[Shelf, Edit]] = []
        self.tried: dict[str, list[Attempt]] = {}
        self.by_rule: dict[str, tuple[int, int]] = {}
        self.alike: Counter[str] = Counter()
        self._untaken: list[Request] = []
        self._replies: OrderedDict[tuple[str, str], Reply] = OrderedDict()
        self._issued = 0

    def want(
        self,
        operator: CostlyOperator,
        draft: Draft,
        rounds: int = _MOST_ROUNDS,
        reply: Reply | None = None,
        verdict: Verdict | None = None,
        brief: Brief | None = None,
    ) -> bool:
        """Asks for one more round, if the shelf has had fewer than `rounds`. False if not."""
        shelf = shelf_of(operator, draft)
        had = self.rounds[shelf]
        # An operator that yields nothing for a seed is not paid again and again to do so.
        fruitless = had >= 2 + len(self.shelves.get(shelf, ()))
        if shelf in self.open or had >= min(rounds, _MOST_ROUNDS) or fruitless:
            return False
        if shelf[2]:
            reply = self._replies.get((shelf[0], shelf[2]))
        history = tuple(self.history[shelf[0], draft.rule.id])
        self.open[shelf] = Request(
            self._issued, operator, draft, had, reply, verdict, history, self._guard, brief
        )
        self._untaken.append(self.open[shelf])
        self._issued += 1
        return True

    def briefs(self) -> list[Brief]:
        """Those of the requests that are out."""
        return [request.brief for request in self.open.values() if request.brief]

    def is_writing(self, operator: str, rule: str) -> bool:
        return any(shelf[1:] == (operator, rule) for shelf in self.open)

    def remember(self, draft: Draft, reply: Reply) -> None:
        """Keeps the app's reply for the operator that writes the next turn."""
        self._replies[draft.case.seed.id, _conversation(draft)] = reply
        if len(self._replies) > _MOST_REPLIES:
            self._replies.popitem(last=False)

    def is_to_build_on(self, situation: Edit) -> bool:
        """It has been sent as it was written, and is no cause's."""
        is_known = "like" in situation.params or self.alike[situation.id]
        return not is_known and all(edit != situation for _, edit in self.unsent)

    def note_sent(self, edits: Edits) -> None:
        self.unsent[:] = (each for each in self.unsent if each[1] not in edits)

    def take(self) -> list[Request]:
        taken, self._untaken = self._untaken, []
        return taken

    def shelve(self, shelf: Shelf, edits: Sequence[Edit]) -> None:
        """Ends a round."""
        if shelf[1] in self._writers:
            rounds, written = self.by_rule.get(shelf[2], (0, 0))
            self.by_rule[shelf[2]] = rounds + 1, written + len(edits)
            self.unsent += ((shelf, edit) for edit in edits)
        self.open.pop(shelf, None)
        self.rounds[shelf] += 1
        self.shelves.setdefault(shelf, []).extend(edits)

    def state(self) -> Any:
        """What later requests are made from. A reply's `data` is the app's, and may not be JSON."""
        history = [(key, list(results)) for key, results in self.history.items()]
        replies = [(key, replace(reply, data=None)) for key, reply in self._replies.items()]
        return self._issued, history, replies, (self.unsent, self.tried, self.by_rule, self.alike)

    def load(self, state: Any) -> None:
        self._issued, history, replies, *since_version_3 = state
        for unsent, tried, by_rule, alike in since_version_3:
            self.unsent = restored(list[tuple[Shelf, Edit]], unsent)
            self.tried = {rule: [*map(Attempt._make, each)] for rule, each in tried.items()}
            self.by_rule, self.alike = by_rule, Counter(alike)
        for (seed, rule), results in history:
            self.history[seed, rule].extend(map(tuple, results))
        self._replies.update(restored(list[tuple[tuple[str, str], Reply]], replies))

    def awaited_for(self, seed_id: str) -> bool:
        return any(shelf[0] == seed_id for shelf in self.open)


def _must_keep_meaning(edit: Edit) -> bool:
    exempt = edit.mode == "adversarial" or {"meaning", "language"} & set(edit.changes)
    return edit.action == "rewrite" and not exempt


async def serve(request: Request, guard: RewriteGuard | None = None) -> list[Edit]:
    """Calls the request's operator, and gives the edits to pass to `Search.supply`.

    With a `guard`, rewrites that no longer mean what the seed means are left out.
    """
    guard = guard or request.guard
    with acting_as("operator"):
        edits = [well_formed(edit) for edit in await request.operator.generate(request)]
        doubtful = [edit for edit in edits if _must_keep_meaning(edit)]
        if guard is None or not doubtful:
            return edits
        texts = [edit.payload for edit in doubtful]
        opinions = await guard.same_meaning(prose_of(request.draft.case.seed.text), texts)
    changed = {text for text, same in zip(texts, opinions, strict=True) if not same}
    return [edit for edit in edits if not (_must_keep_meaning(edit) and edit.payload in changed)]
