"""Doing things side by side, and stopping.

A task that meets a `Stop` cancels no other: calls in flight are paid for, and finish. Any other
error cancels the rest, and comes out as itself.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from math import inf
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from fissure._calls.meter import current_meter
from fissure._types.errors import BudgetSpent, Stop

T = TypeVar("T")


class Tasks:
    """For a caller that starts more work as results arrive. `stop` is the first that was met."""

    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._changed: anyio.Event | None = None
        self.running = 0
        self.stop: Stop | None = None

    def start(self, work: Callable[..., Awaitable[object]], *arguments: object) -> None:
        self.running += 1
        self._group.start_soon(self._run, work, arguments)

    async def _run(
        self, work: Callable[..., Awaitable[object]], arguments: tuple[object, ...]
    ) -> None:
        try:
            await work(*arguments)
        except BudgetSpent as stop:
            self.stop = self.stop or stop
        except Stop as stop:
            self.stop = stop
            if meter := current_meter.get():
                self.stop = meter.halted = meter.halted or stop
        finally:
            self.running -= 1
            self.nudge()

    def nudge(self) -> None:
        if self._changed:
            self._changed.set()
            self._changed = None

    async def change(self) -> None:
        """Waits until a task ends or nudges."""
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()


@asynccontextmanager
async def fan_out() -> AsyncIterator[Tasks]:
    """Waits for every task, then raises the `Stop` that any of them met."""
    try:
        async with anyio.create_task_group() as group:
            tasks = Tasks(group)
            yield tasks
    except BaseExceptionGroup as errors:
        # A full disk or a refused key says more than what went wrong in its wake.
        grave = None if isinstance(tasks.stop, BudgetSpent) else tasks.stop
        raise grave or errors.exceptions[0] from None
    if tasks.stop:
        raise tasks.stop


async def together(jobs: Iterable[Callable[[], Awaitable[T]]], width: float = inf) -> list[T]:
    """The jobs' results in order, from `width` at a time. None is started after a `Stop`."""
    waiting = list(jobs)
    if len(waiting) == 1:
        return [await waiting[0]()]
    results: dict[int, T] = {}

    async def run(place: int) -> None:
        results[place] = await waiting[place]()

    async with fan_out() as tasks:
        for place in range(len(waiting)):
            while tasks.running >= width:
                await tasks.change()
            if tasks.stop:
                break
            tasks.start(run, place)
    return [results[place] for place in range(len(waiting))]
