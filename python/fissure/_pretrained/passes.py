"""Running a model on this machine for an operator, so that the run counts the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from fissure._calls.pool import Pool
from fissure._calls.threads import call_function
from fissure._types.endpoints import Limits
from fissure._types.replies import Reply, Usage

T = TypeVar("T")


class LocalCalls:
    """One call at a time, off the event loop. Each is charged as a call of no tokens or dollars."""

    def __init__(self) -> None:
        self._pool = Pool(Limits(concurrency=1, timeout=3600, retries=0, price=0))

    async def call(self, work: Callable[[], T]) -> T:
        results: list[T] = []

        async def attempt() -> Reply:
            results.append(await call_function(work))
            return Reply(usage=Usage())

        await self._pool.call(attempt)
        return results[0]
