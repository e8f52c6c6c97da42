"""What stays open until a run ends, such as a listener or the connection to a server."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

import anyio
from anyio.lowlevel import RunVar

from fissure._calls.meter import close_later, current_meter
from fissure._types.errors import EndpointStopped

T = TypeVar("T")
_Opener = Callable[[], AbstractAsyncContextManager[T]]
_kept: RunVar[dict[Hashable, Kept[Any]]] = RunVar("kept")


class Kept(Generic[T]):
    """A task of its own holds it open, since the calls that use it come and go."""

    value: T

    def __init__(self, opener: _Opener[T], before: Kept[T] | None) -> None:
        self.scope, self.tried = anyio.CancelScope(), anyio.Event()
        self.error: Exception | None = EndpointStopped("The run has ended.")
        self._task = asyncio.create_task(self._hold(opener, before))
        close_later(self.close)

    async def _hold(self, opener: _Opener[T], before: Kept[T] | None) -> None:
        try:
            if before:
                await before.close()
            with self.scope:
                async with opener() as self.value:
                    self.error = None
                    self.tried.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.error = error
        finally:
            self.scope.cancel()
            self.tried.set()

    async def close(self) -> None:
        self.scope.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([self._task])


async def kept(key: Hashable, opener: _Opener[T]) -> Kept[T]:
    """The run's one for `key`. It is opened at its first use, and again once it has closed."""
    if (table := _kept.get(None)) is None:
        _kept.set(table := {})
    key = (current_meter.get(), key)
    if (found := table.get(key)) is None or found.scope.cancel_called:
        found = table[key] = Kept(opener, found)
    await found.tried.wait()
    if found.error:
        raise found.error
    return found
