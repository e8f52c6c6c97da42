"""One endpoint's pool: its concurrency, rate, deadline and retries."""

from __future__ import annotations

import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

import anyio

from fissure._calls.meter import Booking, current_meter, current_role
from fissure._types.cases import Message, Reply, Usage
from fissure._types.endpoints import Limits, Model
from fissure._types.errors import BudgetSpent, CallError, EndpointStopped
from fissure._types.secrets import redact
from fissure._types.traits import books_its_calls

# A longer wait than this is an outage or a quota: better to stop, and resume later.
LONGEST_WAIT = 120.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 8.0
_MINUTE = 60.0
T = TypeVar("T")
_deadline: ContextVar[anyio.CancelScope | None] = ContextVar("deadline", default=None)
_UNKNOWN_SIZE = Usage()
_UNCAPPED_TOKENS = 1000


class Pool:
    """Callers queue here, outside the HTTP client, and all back off when one is throttled."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._slots = anyio.Semaphore(limits.concurrency, fast_acquire=True)
        self._paused_until = 0.0
        self._next_start = 0.0

    async def call(
        self,
        attempt: Callable[[], Awaitable[Reply]],
        *,
        estimate: Usage = _UNKNOWN_SIZE,
        resend: bool = True,
    ) -> Reply:
        """Runs `attempt` until it gives a reply, charging every try. Sets the reply's latency.

        `estimate` is the size of the request, and the most that the reply may take (0 if unknown).
        With `resend=False` a try is repeated only if the app certainly did nothing.
        """
        resend = resend and not self.limits.side_effects
        tries, waited, last = 0, 0.0, None
        while True:
            try:
                return await self._try_once(attempt, estimate)
            except BudgetSpent:
                if last is None:
                    raise
                raise last from None
            except CallError as error:
                # A limit for the minute outlasts any few retries.
                wait, last = error.retry_after, error
                if error.throttled and wait is None and self.limits.retries and waited < _MINUTE:
                    wait = min(max(waited, _FIRST_BACKOFF), _MINUTE / 3)
                    waited += wait
                else:
                    tries += 1 + self.limits.retries * (waited >= _MINUTE)
                if not error.retry or tries > self.limits.retries or (error.acted and not resend):
                    raise
                if wait is None:
                    wait = min(_FIRST_BACKOFF * 2 ** (tries - 1), _LONGEST_BACKOFF)
                    wait *= random.SystemRandom().uniform(0.5, 1)
                if error.throttled:
                    self._pause(wait)
                if meter := current_meter.get():
                    count = f" {tries} of {self.limits.retries}" * bool(tries)
                    note = f"retry{count} in {wait:.1f} s: {error}"
                    meter.notes.append(redact(f"{current_role.get()} {note}"))
                await anyio.sleep(wait)

    async def _try_once(self, attempt: Callable[[], Awaitable[Reply]], estimate: Usage) -> Reply:
        async with self._slots:
            await self._wait_turn()
            try:
                async with Booking(self.limits, estimate) as call:
                    with anyio.move_on_after(self.limits.timeout) as deadline:
                        _deadline.set(deadline)
                        reply = await attempt()
                        call.used, took = reply.usage, round(time.perf_counter() - call.started, 6)
                        return replace(reply, latency=took) if reply.latency is None else reply
                    raise CallError(f"no reply within {self.limits.timeout:g} s")
            except CallError as error:
                if error.retry_after is not None and error.retry_after > LONGEST_WAIT:
                    raise EndpointStopped(
                        f"The {current_role.get()} asks for a wait of {error.retry_after:.0f} s: "
                        f"{error}"
                    ) from None
                if error.throttled:
                    self._pause(error.retry_after or 0)
                raise

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def _wait_turn(self) -> None:
        while True:
            if (pause := self._paused_until - time.monotonic()) > 0:
                await anyio.sleep(pause)
                continue
            if self.limits.rate is None:
                return
            now = time.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + 1 / self.limits.rate
            await anyio.sleep(start - now)
            if self._paused_until <= time.monotonic():
                return


def restart_deadline(seconds: float) -> None:
    """For a call under way that has only been waiting its turn elsewhere."""
    if deadline := _deadline.get():
        deadline.deadline = anyio.current_time() + seconds


def size_of(messages: Sequence[Message], max_tokens: int | None) -> Usage:
    """The most that a question to a model is likely to use."""
    asked = sum(len(m.content.encode(errors="replace")) // 3 + 8 for m in messages)
    return Usage(asked, max_tokens or _UNCAPPED_TOKENS)


async def complete(model: Model, messages: Sequence[Message], **wishes: Any) -> Reply:
    """`model.complete`, charged to the run even where the model is a user's own."""
    if books_its_calls(model):
        return await model.complete(messages, **wishes)
    estimate = size_of(messages, wishes.get("max_tokens"))
    async with Booking(model, estimate, may_delegate=True) as call:
        reply = await model.complete(messages, **wishes)
        call.used = reply.usage
    return reply


class Writing:
    """For a plugin that has a model write. A reasoning model may spend all its room on thinking.

    It is then asked again with `_most_room` tokens, and given as many from then on.
    """

    _most_room, _thinks = 4096, False

    async def _written(
        self,
        model: Model,
        messages: Sequence[Message],
        room: int,
        read: Callable[[Reply], list[T]],
        temperature: float | None,
    ) -> list[T]:
        """What `read` finds in the answer."""
        while True:
            room = self._most_room if self._thinks else min(room, self._most_room)
            reply = await complete(model, messages, max_tokens=room, temperature=temperature)
            found = [] if reply.filtered else read(reply)
            if found or reply.finish_reason != "length" or room == self._most_room:
                return found
            self._thinks = True
