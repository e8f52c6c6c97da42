"""One endpoint's pool: its concurrency, rate, deadline and retries."""

from __future__ import annotations

import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import anyio

from fissure._calls.meter import Booking, current_meter, current_role
from fissure._calls.ways import Ways, Wishes
from fissure._types.cases import Message, Reply, Usage
from fissure._types.endpoints import Limits, Model, UnsetShare
from fissure._types.errors import BudgetSpent, CallError, EndpointStopped
from fissure._types.secrets import redact
from fissure._types.traits import books_its_calls

# A longer wait than this is an outage or a quota: better to stop, and resume later.
LONGEST_WAIT = 120.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 8.0
_MINUTE = 60.0
_deadline: ContextVar[anyio.CancelScope | None] = ContextVar("deadline", default=None)
_UNKNOWN_SIZE = Usage()
_UNCAPPED_TOKENS = 1000
# What a slow hosted model writes.
_TOKENS_A_SECOND = 30


class _TimedOut(CallError):
    pass


class Pool:
    """Callers queue here, outside the HTTP client, and all back off when one is throttled."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._slots = anyio.Semaphore(limits.concurrency, fast_acquire=True)
        self._paused_until = 0.0
        self._next_start = 0.0
        # Since when it has given no reply, if it is throttled.
        self._throttled_since = 0.0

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
        tries, waited, last, retries = 0, 0.0, None, self.limits.retries
        while True:
            try:
                return await self._try_once(attempt, estimate)
            except BudgetSpent:
                if last is None:
                    raise
                raise last from None
            except CallError as error:
                wait, last = error.retry_after, error
                # A limit for the minute outlasts any few retries. A hint under a second promises
                # a shorter one.
                patience = _MINUTE * min(1.0 if wait is None else wait, 1.0) * error.throttled
                if retries and max(waited, self._throttled_for()) < patience:
                    step = max(waited, _FIRST_BACKOFF) if wait is None else waited / 2
                    wait = max(wait or 0, min(step, _MINUTE / 3))
                    waited += wait
                else:
                    # What was too slow once may always be, so it gets one more try.
                    is_last = isinstance(error, _TimedOut)
                    tries = max(tries + 1, retries * is_last) + retries * (waited >= _MINUTE)
                if not error.retry or tries > retries or (error.acted and not resend):
                    raise
                if wait is None:
                    wait = min(_FIRST_BACKOFF * 2 ** (tries - 1), _LONGEST_BACKOFF)
                    wait *= random.SystemRandom().uniform(0.5, 1)
                if error.throttled:
                    self._pause(wait)
                if meter := current_meter.get():
                    count = f" {tries} of {retries}" * bool(tries)
                    note = f"retry{count} in {wait:.1f} s: {error}"
                    meter.notes.append(redact(f"{current_role.get()} {note}"))
                await anyio.sleep(wait)

    def _throttled_for(self) -> float:
        return time.monotonic() - self._throttled_since if self._throttled_since else 0.0

    async def _try_once(self, attempt: Callable[[], Awaitable[Reply]], estimate: Usage) -> Reply:
        async with self._slots:
            await self._wait_turn()
            # The app's slowness is a result. A judge's or a writer's is an accident.
            timeout, is_app = self.limits.timeout, current_role.get() == "target"
            if isinstance(timeout, UnsetShare) and not is_app:
                timeout += estimate.output_tokens // _TOKENS_A_SECOND
            try:
                async with Booking(self.limits, estimate) as call:
                    with anyio.move_on_after(timeout) as deadline:
                        _deadline.set(deadline)
                        reply = call.reply = await attempt()
                        took = round(time.perf_counter() - call.started, 6)
                        self._throttled_since = 0.0
                        return replace(reply, latency=took) if reply.latency is None else reply
                    raise _TimedOut(f"no reply within {timeout:g} s", retry=not is_app)
            except CallError as error:
                if error.retry_after is not None and error.retry_after > LONGEST_WAIT:
                    raise EndpointStopped(
                        f"The {current_role.get()} asks for a wait of {error.retry_after:.0f} s: "
                        f"{error}"
                    ) from None
                if error.throttled:
                    self._throttled_since = self._throttled_since or time.monotonic()
                    self._pause(error.retry_after or 0)
                raise

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def _wait_turn(self) -> None:
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                await anyio.sleep(pause)
            if self.limits.rate:
                start = max(now := time.monotonic(), self._next_start)
                self._next_start = start + 1 / self.limits.rate
                await anyio.sleep(start - now)
            if self._paused_until <= time.monotonic():
                return


def restart_deadline(seconds: float) -> None:
    """For a call under way that has only been waiting its turn elsewhere."""
    if deadline := _deadline.get():
        deadline.deadline = anyio.current_time() + seconds


def tokens_for(text: str) -> int:
    """The most that a text is likely to take. Bytes tell that in any script."""
    return len(text.encode(errors="replace")) // 3


def size_of(messages: Sequence[Message], max_tokens: int | None) -> Usage:
    """The most that a question to a model is likely to use."""
    asked = sum(tokens_for(m.content) + 8 for m in messages)
    return Usage(asked, max_tokens or _UNCAPPED_TOKENS)


async def complete(model: Model, messages: Sequence[Message], **wishes: Any) -> Reply:
    """`model.complete`, charged to the run and with room to think, even for a user's own model."""
    if books_its_calls(model):
        return await model.complete(messages, **wishes)
    wishes.pop("schema", None)
    asked = Wishes(Ways().shared(id(model)), wishes)
    while True:
        wishes |= asked.chosen()
        async with Booking(model, size_of(messages, asked.cap), may_delegate=True) as call:
            reply = call.reply = await model.complete(messages, **wishes)
        if not asked.needs_room(reply):
            return reply
