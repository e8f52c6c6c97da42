"""Studies: planned experiments that run before the search, on the same budget and run file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from fissure._types.cases import Conversation, Seed
from fissure._types.edits import Edit
from fissure._types.findings import Evaluation, Finding
from fissure._types.rules import Rule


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
class Study(Protocol):
    """A fixed plan of trials, such as a fairness comparison. It must be deterministic."""

    @property
    def name(self) -> str: ...

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        """Returns JSON figures. Reports show `summary` (a sentence) and `rows` (a table)."""
