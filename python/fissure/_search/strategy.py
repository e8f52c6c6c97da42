"""What a strategy is: something that plans the next candidate, and hears what came of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fissure._core import Core
from fissure._search.journeys import Journeys
from fissure._search.menus import Menus
from fissure._search.space import Space
from fissure._types.edits import Edits


@dataclass(slots=True)
class Plan:
    """A candidate to be, made at `node`. Its first `prefix` edits are that node's.

    The next `step` edits join the core's tree as a child.
    With no `edits` the attempt came to nothing. `note` is the strategy's own.
    """

    pair: int
    node: int
    edits: Edits = ()
    prefix: int = 0
    step: int = 0
    features: list[bytes] | None = None
    note: int = 0
    purpose: str = "search"


class Strategy:
    """Every strategy shares the space, the core's cache, and its record of broken pairs."""

    def __init__(self, core: Core, space: Space) -> None:
        self.core, self.space = core, space
        self.menus, self.journeys = Menus(core, space), Journeys(core, space)

    def plan(self) -> Plan | None:
        """None when no pair is ready."""
        raise NotImplementedError

    def opened(self, plan: Plan, node: int) -> None:
        """The plan was new, and has been handed out."""

    def told(self, plan: Plan, score: float, failed: bool) -> None:
        """The aimed rule's verdict on a plan, or on an unchanged seed."""

    def supplied(self, seed: int, edits: Edits) -> None:
        """Costly rewrites of a seed have arrived."""

    def state(self) -> Any:
        """What a snapshot's cache holds of it, as JSON."""

    def load(self, state: Any) -> None:
        """Takes back what `state` gave."""
