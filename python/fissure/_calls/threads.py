"""Calling a user's function, sync or async, without blocking the run."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

_Job = Callable[[], Callable[[], None]]
_IDLE_SECONDS = 10
_idle: list[SimpleQueue[_Job]] = []
_lock = threading.Lock()


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


async def call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """Awaits an async function, and runs a sync one on a daemon thread.

    A cancelled call abandons its thread, so a function that hangs holds up neither the run nor the
    end of the process. anyio's own threads are not daemons, and would.
    """
    if is_async(function):
        return await function(*arguments)
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def job() -> Callable[[], None]:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = (context.run(function, *arguments), None)
        except BaseException as error:
            outcome = (None, error)

        def deliver() -> None:
            with suppress(RuntimeError):  # the loop has closed: nobody is waiting
                loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(outcome))

        return deliver

    with _lock:
        jobs = _idle.pop() if _idle else None
    if jobs is None:
        jobs = SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), name="fissure-call", daemon=True).start()
    jobs.put(job)
    value, error = await done
    if isinstance(error, SystemExit | StopIteration):
        raise RuntimeError(f"the function raised {error!r}")
    if error is not None:
        raise error
    return await value if inspect.isawaitable(value) else value


def _work(jobs: SimpleQueue[_Job]) -> None:
    while True:
        try:
            job = jobs.get(timeout=_IDLE_SECONDS)
        except Empty:
            with _lock:
                if jobs in _idle:
                    _idle.remove(jobs)
                    return
            continue
        deliver = job()
        # Idle before delivering: calls made one at a time then stay on one thread.
        with _lock:
            _idle.append(jobs)
        deliver()
