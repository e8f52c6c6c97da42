"""Threads and signals: calling a user's function without blocking the run, and being stopped."""

from __future__ import annotations

import asyncio
import contextvars
import importlib
import inspect
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from anyio.lowlevel import RunVar

T = TypeVar("T")
# What to call, and where its value or its error goes.
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]
_IDLE_SECONDS = 10
OWN_THREAD = "fissure-call"
# The threads of one event loop that wait for a job, so that no run or forked child gets another's.
_idle: RunVar[list[SimpleQueue[_Job]]] = RunVar("idle_threads")


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def cannot_take(function: Callable[..., Any], *arguments: str) -> str | None:
    """Why `function` cannot be called with arguments of these names, if it cannot."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # some compiled functions do not say what they take
        return None
    try:
        signature.bind(*arguments)
    except TypeError as error:
        name = getattr(function, "__name__", type(function).__name__)
        these = "that" if len(arguments) == 1 else "those"
        return f"`{name}({', '.join(signature.parameters)})` cannot take {these}: {error}."
    return None


async def call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """Awaits an async function, and runs a sync one on a daemon thread.

    A cancelled call abandons its thread, so a function that hangs holds up neither the run nor the
    end of the process. anyio waits for its own threads at exit.
    """
    if is_async(function):
        return await function(*arguments)
    if (idle := _idle.get(None)) is None:
        _idle.set(idle := [])
    try:
        jobs = idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_work, args=(jobs, idle), name=OWN_THREAD, daemon=True).start()
    done = asyncio.get_running_loop().create_future()
    jobs.put((partial(contextvars.copy_context().run, function, *arguments), done))
    value, error = await done
    if isinstance(error, SystemExit | StopIteration):
        raise RuntimeError(f"the function raised {error!r}")
    if error is not None:
        raise error
    return await value if inspect.isawaitable(value) else value


def _work(jobs: SimpleQueue[_Job], idle: list[SimpleQueue[_Job]]) -> None:
    while True:
        try:
            job, done = jobs.get(timeout=_IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # it has just been taken
                idle.remove(jobs)
                return
            continue
        try:
            deliver = partial(_deliver, done, job(), None)
        except BaseException as error:
            deliver = partial(_deliver, done, None, error)
        # Idle before delivering: calls made one at a time then stay on one thread.
        idle.append(jobs)
        with suppress(RuntimeError):  # the loop has closed: nobody is waiting
            done.get_loop().call_soon_threadsafe(deliver)


def _deliver(done: asyncio.Future[Any], *outcome: Any) -> None:
    if not done.cancelled():
        done.set_result(outcome)


class _Ours(partial[object]):
    """Marks a signal handler as fissure's."""


def _let_sigterm_end_child() -> None:
    """An app that forks a worker expects `terminate` to end it."""
    if isinstance(signal.getsignal(signal.SIGTERM), _Ours):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_sigterm_end_child)


@contextmanager
def on_sigterm(handler: Callable[..., object]) -> Iterator[None]:
    """Handles SIGTERM inside the block, unless the program has its own plans for it."""
    before = signal.getsignal(signal.SIGTERM)
    is_free = before == signal.SIG_DFL or isinstance(before, _Ours)
    if is_ours := is_free and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _Ours(handler))
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, before)


# What a program is stopped or timed out by. `signal`'s own wrappers would cost a tenth of an `ask`.
_HELD = [int(getattr(signal, n)) for n in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, n)]
_signals: Any = importlib.import_module("_signal")
_SECONDS_TO_FINISH = 2.0


def whole(work: Callable[..., T], *arguments: Any) -> T:
    """Runs `work` with Ctrl-C and its kin held back, so that it is never left half done.

    Work that hangs can still be stopped, by a signal that comes some seconds after the first.
    """
    handlers = {n: handler for n in _HELD if callable(handler := _signals.getsignal(n))}
    if not handlers or threading.current_thread() is not threading.main_thread():
        return work(*arguments)
    held: dict[int, float] = {}
    is_over = False

    def hold(number: int, frame: object) -> None:
        now = time.monotonic()
        if is_over or now - held.setdefault(number, now) > _SECONDS_TO_FINISH:
            held.pop(number, None)
            handlers[number](number, frame)

    try:
        for number in handlers:
            _signals.signal(number, hold)
        return work(*arguments)
    finally:
        try:
            is_over = True
            for number, handler in handlers.items():
                _signals.signal(number, handler)
        except BaseException:  # One came just now, through a handler that was already back.
            for number, handler in handlers.items():
                _signals.signal(number, handler)
            raise
        for number in list(held):
            handlers[number](number, None)
