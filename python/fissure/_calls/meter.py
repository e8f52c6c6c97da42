"""The run that a call is charged to.

It travels in context variables, so a model nested in a user's own judge is counted too.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Literal, Protocol

import anyio

from fissure._types.endpoints import Limits
from fissure._types.replies import Usage

Role = Literal["target", "judge", "operator"]
ROLES: tuple[Role, ...] = ("target", "judge", "operator")
# Takes what a call used: None for a reply that does not say, `REFUSED`, or a `Lost`.
Settle = Callable[[Usage | None], None]
# Providers bill no tokens for a call that they refused or failed.
REFUSED = Usage()


class Lost(Usage):
    """The estimate for a call that may have been served, but whose reply never came."""


class Meter(Protocol):
    async def reserve(self, role: Role, limits: Limits, estimate: Usage) -> Settle:
        """Books one call, or raises `BudgetSpent`. Call the result with what was really used."""

    def note(self, message: str) -> None:
        """Shows the user a passing event, such as a retry."""


current_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)
current_role: ContextVar[Role] = ContextVar("role", default="judge")
_closers: ContextVar[AsyncExitStack | None] = ContextVar("closers", default=None)


@contextmanager
def acting_as(role: Role) -> Iterator[None]:
    """Calls made inside are counted under `role`."""
    token = current_role.set(role)
    try:
        yield
    finally:
        current_role.reset(token)


@asynccontextmanager
async def metered(meter: Meter | None) -> AsyncIterator[None]:
    """Charges the calls made inside to `meter`, and closes their connections afterwards."""
    closers = AsyncExitStack()
    meter_token, closers_token = current_meter.set(meter), _closers.set(closers)
    try:
        yield
    finally:
        current_meter.reset(meter_token)
        _closers.reset(closers_token)
        with anyio.move_on_after(1, shield=True):
            await closers.aclose()


def close_later(close: Callable[[], Awaitable[object]]) -> None:
    """Runs `close` when the enclosing `metered` block ends, if there is one."""
    if closers := _closers.get():
        closers.push_async_callback(close)
