"""A user's own function as a check."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.lowlevel import RunVar

from fissure._calls.meter import acting_as
from fissure._calls.threads import call_function, cannot_take, is_async
from fissure._types.cases import Case
from fissure._types.errors import CallError, InputError
from fissure._types.replies import Reply

DEFAULT_TIMEOUT = 30.0
_OF_A_CHECK = ("case", "reply")
# Kept for each event loop, since a lock cannot be shared between two.
_locks: RunVar[dict[Hashable, anyio.Lock]] = RunVar("check_locks")


@dataclass(frozen=True, slots=True)
class Function:
    """Runs `call` under a deadline. A sync one gets one call at a time, off the event loop."""

    call: Callable[..., Any]
    timeout: float = DEFAULT_TIMEOUT

    @property
    def wrapped(self) -> Callable[..., Any]:
        return self.call

    async def __call__(self, case: Case, reply: Reply, *more: Any) -> Any:
        with acting_as("judge"):
            if is_async(self.call):
                return await within(self.timeout, self.call, case, reply, *more)
            # The deadline starts after the wait for the lock: a queue is not a hang.
            async with _lock_for(self.call):
                return await within(self.timeout, self.call, case, reply, *more)


def function(*, call: Callable[..., Any], timeout: float = DEFAULT_TIMEOUT) -> Function:
    """A check from `call(case, reply)`, which returns a bool, a score from 0 to 1 or a Verdict."""
    return checked(call, timeout, "check", _OF_A_CHECK)


def checked(call: Callable[..., Any], timeout: float, role: str, takes: Sequence[str]) -> Function:
    if not timeout > 0:
        raise InputError(f"`timeout` must be above 0, not {timeout}.")
    require_check(call, role, takes)
    return Function(call, timeout)


def require_check(call: object, role: str = "check", takes: Sequence[str] = _OF_A_CHECK) -> None:
    """Refuses what cannot be called with the arguments named in `takes`."""
    if isinstance(call, type):
        raise InputError(f"`{call.__name__}` is a class. Give an instance: {call.__name__}(...).")
    if not callable(call):
        raise InputError(f"a rule is a Rule, a check or a function, not {call!r:.80}.")
    if why := cannot_take(call, *takes):
        raise InputError(f"a {role} is called with ({', '.join(takes)}), and {why}")


async def within(seconds: float, call: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a sync or async function, or a `CallError` at the deadline."""
    with anyio.move_on_after(seconds):
        return await call_function(call, *arguments)
    raise CallError(f"no answer within {seconds:g} s")


def _lock_for(call: Callable[..., Any]) -> anyio.Lock:
    locks = _locks.get(None)
    if locks is None:
        _locks.set(locks := {})
    # Each access makes a new bound method, and those are equal but not identical.
    key = call if inspect.isroutine(call) else id(call)
    if key not in locks:
        locks[key] = anyio.Lock(fast_acquire=True)
    return locks[key]
