"""What a run is asked to do: its budget, its settings, and the studies beside its search."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from fissure._types.cases import Conversation, Seed
from fissure._types.drafts import AnyOperator, Guard, Named, RewriteGuard
from fissure._types.edits import Edit
from fissure._types.endpoints import Target, Unset
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding
from fissure._types.rules import Rule
from fissure._types.secrets import Secrets
from fissure._types.traces import steps_in
from fissure._types.traits import TargetTraits, endpoints_in


@dataclass(frozen=True, slots=True)
class Trial:
    """One case for a study. `key` is unique within the study, and the same on every resume.

    With a `conversation`, the case is one call in it, after its `history`. The rules do not see a
    trial that is not `scored`.
    """

    key: str
    seed: Seed
    edits: tuple[Edit, ...] = ()
    conversation: Conversation | None = None
    scored: bool = True


class Lab(Protocol):
    """What a study may ask of the run."""

    @property
    def seeds(self) -> Sequence[Seed]: ...

    @property
    def rules(self) -> Sequence[Rule]: ...

    @property
    def random_seed(self) -> int: ...

    @property
    def calls_left(self) -> int: ...

    @property
    def stateful(self) -> bool:
        """Whether the app remembers a conversation by itself."""

    def has(self, key: str) -> bool:
        """Whether the run file holds the reply to the trial with this key."""

    def note(self, name: str, value: Any) -> None:
        """Keeps a JSON value in the run file, for `noted` to give back after a resume."""

    def noted(self, name: str) -> Any: ...

    async def evaluate(self, trials: Sequence[Trial]) -> list[Evaluation]:
        """Sends and scores the trials side by side, with no cache. Raises `Stop` at a cap.

        A trial that the run file already holds comes back free, so a study resumes by running
        again from its start.
        """

    def suspect(self, evaluation: Evaluation) -> None:
        """Has the evaluation's failures confirmed and shrunk, like those of the search."""

    def report(self, finding: Finding) -> None:
        """Adds a finding that the study has established by itself.

        Set its `study` if it rests on many cases, so that nothing replays it as a single one.
        """


@runtime_checkable
class Study(Named, Protocol):
    """A fixed plan of trials, such as a fairness comparison. It must be deterministic."""

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        """Returns JSON figures. Reports show `summary` (a sentence) and `rows` (a table)."""


@dataclass(frozen=True, slots=True)
class Budget:
    """Caps on a whole run, across resumes. `calls` counts every request to the target."""

    calls: int = Unset(1000)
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


def caps_in(budget: int | Mapping[str, Any] | Budget | None) -> dict[str, Any]:
    """The caps that were given, by name. Only these replace a config's or a stored run's."""
    caps = asdict(budget) if isinstance(budget, Budget) else budget
    caps = caps if isinstance(caps, Mapping) else {"calls": caps}
    if unknown := sorted(caps.keys() - asdict(Budget()).keys()):
        raise InputError(f"budget: there is no cap `{unknown[0]}`.")
    return {name: cap for name, cap in caps.items() if not isinstance(cap, Unset | None)}


@dataclass(frozen=True, slots=True)
class SearchSettings:
    """How to search, and how hard to check what is found.

    `unguided` is the share of the search drawn blind, to estimate failure rates. `verify` is the
    most of the call budget that confirming may take, and `repeats` the times that an example is
    sent again.
    """

    strategy: str = "mcts"
    random_seed: int = 0
    max_edits: int = 4
    max_turns: int = 4
    unguided: float = 0.1
    verify: float = 0.4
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
    """`guard` left as None means the default. `against` is an older target, to compare with.

    `config` is the file that the job was read from, and `old_config` one that gave `against`.
    `rule_digests`, by rule id, and `target_digests`, by setting, let a resume tell what has
    changed. Where `seeds` have had placeholders filled in, the studies get the `templates`.
    """

    seeds: Sequence[Seed]
    target: Target
    rules: Sequence[Rule]
    against: Target | None = None
    operators: Sequence[AnyOperator] = ()
    guard: Guard | None = None
    rewrite_guard: RewriteGuard | None = None
    studies: Sequence[Study] = ()
    templates: Sequence[Seed] = ()
    budget: Budget = Budget()
    search: SearchSettings = SearchSettings()
    require_exercised: bool = False
    config: Path | None = None
    old_config: Path | None = None
    rule_digests: dict[str, str] = field(default_factory=dict)
    target_digests: dict[str, str] = field(default_factory=dict)
    secrets: Secrets = field(default_factory=Secrets)
    warnings: tuple[str, ...] = ()
    app: TargetTraits = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "app", TargetTraits.of(self.target))
        # The settings may be replaced after the seeds have been given their customers.
        turns = self.search.max_turns
        if any(seed.max_turns not in (0, turns) for seed in self.seeds):
            seeds = [replace(seed, max_turns=seed.max_turns and turns) for seed in self.seeds]
            object.__setattr__(self, "seeds", seeds)

    @property
    def plugins(self) -> list[object]:
        """All that may hold an endpoint."""
        targets = self.target, self.against
        return [*targets, self.rules, self.operators, self.rewrite_guard, self.studies]

    def of_old(self) -> Job | None:
        """The same job, with the older target in the target's place."""
        return None if self.against is None else replace(self, target=self.against, against=None)

    @property
    def window(self) -> int:
        """How many cases may be under way: enough to keep the target and the judges busy."""
        judges = endpoints_in([rule.judge for rule in self.rules])
        widths = [endpoint.concurrency for endpoint in (self.app.limits, *judges)]
        return 1 if max(widths) == 1 else sum(widths)

    def calls_for(self, finding: Finding) -> int:
        """What it takes to play its case from the start. A tool loop asks again after each call."""
        steps = steps_in(finding.case, finding.response) if self.app.toolbox else ()
        return max(finding.case.turns, 1) + len(steps) + (self.app.open is not None)
