"""How two versions of an app differ on the same cases."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Direction = Literal["worse", "better"]
Overall = Literal["better", "worse", "better except", "same"]


@dataclass(frozen=True, slots=True)
class Change:
    """The `old` and `new` rates of failure on so many cases `tried`. With none, they are None.

    `difference` is new less old, with its 95% interval from `low` to `high`. It is `confirmed` as
    `worse` or `better` once the sequential test has shown that.
    """

    old: float | None
    new: float | None
    difference: float | None
    low: float
    high: float
    tried: int
    confirmed: Direction | None = None


def overall(is_worse: bool, is_better: bool, on_the_whole: Change | None = None) -> Overall:
    """What the confirmed changes come to. Some fixes do not make a worse average better."""
    is_better = is_better and not (on_the_whole and (on_the_whole.difference or 0) > 0)
    if is_worse:
        return "better except" if is_better else "worse"
    return "better" if is_better else "same"
