"""A bounded group of tasks that refills as results arrive."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from fissure._run.ledger import Ledger
from fissure._types.errors import BudgetSpent, Stop


class Crew:
    """A task that meets a `Stop` cancels no other: calls in flight are paid for, and finish."""

    def __init__(self, tasks: TaskGroup, ledger: Ledger) -> None:
        self._tasks, self._ledger = tasks, ledger
        self._changed: anyio.Event | None = None
        self.running = 0
        self.stop: Stop | None = None

    def start(self, work: Callable[..., Awaitable[object]], *arguments: object) -> None:
        self.running += 1
        self._tasks.start_soon(self._run, work, arguments)

    async def _run(
        self, work: Callable[..., Awaitable[object]], arguments: tuple[object, ...]
    ) -> None:
        try:
            await work(*arguments)
        except BudgetSpent as stop:
            self.stop = self.stop or stop
        except Stop as stop:
            self.stop = self._ledger.halted = self._ledger.halted or stop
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
async def crew(ledger: Ledger) -> AsyncIterator[Crew]:
    """Waits for every task, then raises the `Stop` that any of them met."""
    try:
        async with anyio.create_task_group() as tasks:
            members = Crew(tasks, ledger)
            yield members
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None
    if members.stop:
        raise members.stop
