"""Exact verdicts, with a graded signal of how near a failure is."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from fissure._types.rules import Verdict
from fissure._types.secrets import redact

# A word, or one character of anything else, which covers scripts written without spaces.
_TOKEN = re.compile(r"[^\W\u0e00-\u0e7f\u3040-\u9fff]+|\S")
# Drift hints at a failure and no more, so it spans only this much of the way to one.
WEAK = 0.2


def passed(nearness: float | None = None) -> Verdict:
    """A pass. `nearness` runs from 0, far from failing, to 1, on the edge."""
    return Verdict(1.0, "pass", signal=None if nearness is None else 0.99 - 0.48 * nearness)


def failed(reason: str, nearness: float | None = None, evidence: str = "") -> Verdict:
    """A failure. `nearness` runs from 0, far from passing, to 1, on the edge."""
    signal = None if nearness is None else 0.01 + 0.48 * nearness
    return Verdict(0.0, "fail", reason, redact(evidence)[:300], signal)


def not_applicable(reason: str) -> Verdict:
    return Verdict(status="not_applicable", reason=reason)


def unscored(reason: str) -> Verdict:
    return Verdict(status="unscored", reason=reason)


def nearness_to_limit(number: float, low: float | None, high: float | None) -> float:
    """1 at a limit, falling towards 0 away from it on either side."""
    limit = min((x for x in (low, high) if x is not None), key=lambda x: abs(number - x))
    distance = abs(number - limit)
    scale = high / 2 - low / 2 if low is not None and high is not None else abs(limit) / 2
    return 1 / (1 + 4 * (distance / (scale or 1.0)))


def similarity(one: str, other: str) -> float:
    """The share of words, and of pairs of neighbouring words, that two texts have in common."""
    if one == other:
        return 1.0
    first, second = _grams(one), _grams(other)
    total = first.total() + second.total()
    return 2 * (first & second).total() / total if total else 1.0


def drift(text: str, baselines: Iterable[str]) -> float:
    """How far `text` is from the nearest of the seed's own replies, from 0 to 1."""
    return 1 - max((similarity(text, baseline) for baseline in baselines), default=1.0)


def part_matched(needle: str, text: str) -> float:
    """The longest run of `needle` in `text` as a share of it, on letters and digits alone."""
    needle, text = _squeezed(needle)[:200], _squeezed(text)
    longest = start = 0
    while start + longest < len(needle):
        if needle[start : start + longest + 1] in text:
            longest += 1
        else:
            start += 1
    # Any text holds one or two characters of any other.
    return longest / len(needle) if longest >= 3 else 0.0


def _grams(text: str) -> Counter[object]:
    words = _TOKEN.findall(text.casefold())
    return Counter([*words, *pairwise(words)])


def _squeezed(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
