"""Everything that one run needs, whether it came from a config or from Python."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fissure._types.cases import Seed
from fissure._types.drafts import CostlyOperator, Guard, Operator, RewriteGuard
from fissure._types.endpoints import Target
from fissure._types.errors import InputError
from fissure._types.rules import Rule
from fissure._types.studies import Study


@dataclass(frozen=True, slots=True)
class Budget:
    """Caps on a whole run, across resumes. `calls` counts every request to the target."""

    calls: int = 1000
    tokens: int | None = None
    dollars: float | None = None
    seconds: float | None = None
    findings: int | None = None

    def __post_init__(self) -> None:
        for name in ("calls", "tokens", "dollars", "seconds", "findings"):
            cap = getattr(self, name)
            if cap is None and name != "calls":
                continue
            if isinstance(cap, bool) or not isinstance(cap, int | float) or not 0 < cap < 2**62:
                raise InputError(f"budget: `{name}` must be a number above 0, not {cap!r}.")


@dataclass(frozen=True, slots=True)
class SearchSettings:
    """How to search, and how hard to check what is found.

    `unguided` is the share of the search drawn blind, to estimate failure rates. `verify` is the
    most of the call budget that confirming and shrinking may take, and `repeats` the fresh calls
    that confirm a finding.
    """

    strategy: str = "mcts"
    random_seed: int = 0
    max_edits: int = 4
    max_turns: int = 4
    unguided: float = 0.05
    verify: float = 0.25
    repeats: int = 3

    def __post_init__(self) -> None:
        for name in ("max_edits", "max_turns", "repeats"):
            if not 1 <= getattr(self, name) <= 255:
                raise InputError(f"search: `{name}` runs from 1 to 255.")
        for name in ("unguided", "verify"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"search: `{name}` is a share, from 0 up to but not including 1.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """`operators` and `guard` left as None mean the defaults.

    `config` is the file that the job was read from. `rule_digests` maps a rule's id to a digest of
    its definition there, so that a resume can tell whether it changed.
    """

    seeds: Sequence[Seed]
    target: Target
    rules: Sequence[Rule]
    operators: Sequence[Operator | CostlyOperator] | None = None
    guard: Guard | None = None
    rewrite_guard: RewriteGuard | None = None
    studies: Sequence[Study] = ()
    budget: Budget = Budget()
    search: SearchSettings = SearchSettings()
    require_exercised: bool = False
    config: Path | None = None
    rule_digests: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
