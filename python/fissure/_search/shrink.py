"""Shrinking a failure, by ask and tell."""

from __future__ import annotations

import math
import re
from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import combinations

from fissure._types.cases import Seed
from fissure._types.edits import Candidate, Edit, Edits, clash, render, without
from fissure._types.languages.mentions import said_in

_HALVINGS, _TRIES = 2, 3
# How likely a cause is to need one edit, two, and so on. No more are weighed against each other.
_SIZES = (1.0, 0.3, 0.15, 0.1, 0.05, 0.05)


class Shrink:
    """Drops edits while the same rule fails, then lowers the strength of those that have one.

    Send what `ask` gives and `tell` whether the candidate's rule failed, until `ask` gives None.
    `smallest` is then a failing candidate from which no one edit can be dropped.

    With a `suspicion` of each edit, the likeliest causes are tried first, and a part of a case that
    passed is taken to pass.
    """

    def __init__(self, seed: Seed, failing: Candidate, suspicion: Sequence[float] = ()) -> None:
        self._seed, self.smallest, self._unanswered = seed, failing, 0
        self._trials = _trials(seed, failing.edits, suspicion)
        self._asked = self._candidate(next(self._trials, None))

    def ask(self) -> Candidate | None:
        return self._asked

    def tell(self, *, failed: bool | None) -> None:
        """None is no result: the trial is asked again, and after three such its edits are kept."""
        self._unanswered = self._unanswered + 1 if failed is None else 0
        if self._asked is None or self._unanswered % _TRIES:
            return
        if failed:
            self.smallest = self._asked
        try:
            self._asked = self._candidate(self._trials.send(bool(failed)))
        except StopIteration:
            self._asked = None

    def _candidate(self, edits: Edits | None) -> Candidate | None:
        if edits is None:
            return None
        case = replace(render(self._seed, edits), baselines=self.smallest.case.baselines)
        return replace(self.smallest, case=case, edits=edits)


def _likeliest(
    edits: Edits, suspicion: Sequence[float], passed: list[Edits]
) -> Generator[Edits, bool, Edits]:
    """Sends the part that says most, with credit for being the cause, which must be sent too."""
    odds: dict[frozenset[int], float] = {}
    for size, likely in enumerate(_SIZES[: len(edits)], 1):
        for some in combinations(range(len(edits)), size):
            own = [edits[at] for at in some]
            if len(without(edits, [edit for edit in edits if edit not in own])) == size:
                odds[frozenset(some)] = likely * math.prod(suspicion[at] for at in some)
    parts, failing = list(odds), frozenset(range(len(edits)))

    def worth(part: frozenset[int]) -> float:
        fails = sum(each for cause, each in odds.items() if cause <= part) / sum(odds.values())
        if not 0 < fails < 1:
            return -math.inf if fails <= 0 else 0.0
        surprise = -fails * math.log2(fails) - (1 - fails) * math.log2(1 - fails)
        return surprise + odds.get(part, 0.0) / sum(odds.values())

    while any(cause < failing for cause in odds):
        part = max((part for part in parts if part < failing), key=worth)
        trial = tuple(edits[at] for at in sorted(part))
        if (yield trial):
            failing, odds = part, {cause: each for cause, each in odds.items() if cause <= part}
        else:
            passed.append(trial)
            odds = {cause: each for cause, each in odds.items() if not cause <= part}
    return tuple(edits[at] for at in sorted(failing))


def _trials(seed: Seed, edits: Edits, suspicion: Sequence[float]) -> Generator[Edits, bool, None]:
    passed: list[Edits] = [()]
    if suspicion and len(edits) <= len(_SIZES):
        edits = yield from _likeliest(edits, suspicion, passed)

    def has_passed(fewer: Edits) -> bool:
        within = (all(edit in more for edit in fewer) for more in passed)
        return any(within) if suspicion else fewer in passed

    # Rollouts put their strongest edit first, so the last is the likeliest to be idle. One edit
    # can undo another, so a pass that dropped anything is followed by another.
    dropping = True
    while dropping:
        dropping = False
        for edit in reversed(edits):
            for fewer in (without(edits, [edit]), _on_the_seed(seed, edits, edit)):
                if edit not in edits or has_passed(fewer):
                    continue
                if (yield fewer):
                    edits, dropping = fewer, True
                else:
                    passed.append(fewer)
    for at in range(len(edits)):
        if edits[at].action != "audio":
            continue
        low = 0.0
        for _ in range(_HALVINGS):
            middle = round((low + edits[at].strength) / 2, 3)
            weaker = (*edits[:at], replace(edits[at], strength=middle), *edits[at + 1 :])
            if (yield weaker):
                edits = weaker
            else:
                low = middle


def _on_the_seed(seed: Seed, edits: Edits, rewrite: Edit) -> Edits:
    """`edits` less a rewrite, with the edits on it moved to the seed's text where they have a
    place there. Else an idle rewrite would stay for the sake of the typo or the order on it."""
    if rewrite.action != "rewrite" or (text := said_in(seed).get(rewrite.part)) is None:
        return ()
    moved = (_moved(edit, rewrite.payload, text) for edit in edits if edit.base == rewrite.id)
    kept = (*without(edits, [rewrite]), *filter(None, moved))
    return () if any(clash(*two) for two in combinations(kept, 2)) else kept


def _moved(edit: Edit, rewritten: str, text: str) -> Edit | None:
    if edit.action != "replace":
        return None
    if len(rewritten) == len(text) and rewritten.lower() == text.lower():
        start = edit.start
    elif not edit.original and edit.start in (0, len(rewritten)):
        start = edit.start and len(text)
    elif edit.original.isalpha() and text.count(edit.original) == 1:
        word = re.search(rf"(?<![\w'’@/.-]){edit.original}(?![\w'’@/-])", text)
        if word is None:
            return None
        start = word.start()
    else:
        return None
    original = text[start : start + len(edit.original)]
    payload = (
        edit.payload.lower() if original.islower() and original != edit.original else edit.payload
    )
    end = start + len(original)
    return replace(edit, base=None, start=start, end=end, original=original, payload=payload)
