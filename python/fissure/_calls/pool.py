"""One endpoint's pool: its concurrency, rate, deadline and retries."""

from __future__ import annotations

import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import anyio

from fissure._calls.meter import REFUSED, Lost, current_meter, current_role
from fissure._types.endpoints import Limits
from fissure._types.errors import BudgetSpent, CallError, EndpointStopped
from fissure._types.replies import Reply, Usage
from fissure._types.secrets import redact

# A longer wait than this is an outage or a quota: better to stop, and resume later.
LONGEST_WAIT = 120.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 8.0
_UNKNOWN_SIZE = Usage()
_jitter = random.Random()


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
        before: Callable[[], None] | None = None,
    ) -> Reply:
        """Runs `attempt` until it gives a reply, charging every try. Sets the reply's latency.

        `estimate` is the size of the request, and the most that the reply may take (0 if unknown).
        With `resend=False` a try is repeated only if the app certainly did nothing. `before` runs
        just ahead of each booking, so that what it writes is on disk when the call leaves.
        """
        resend = resend and not self.limits.side_effects
        tries, last = 0, None
        while True:
            try:
                return await self._try_once(attempt, estimate, before)
            except BudgetSpent:
                if last is None:
                    raise
                raise last from None
            except CallError as error:
                tries, last = tries + 1, error
                if not error.retry or tries > self.limits.retries or (error.acted and not resend):
                    raise
                wait = error.retry_after
                if wait is None:
                    wait = min(_FIRST_BACKOFF * 2 ** (tries - 1), _LONGEST_BACKOFF)
                    wait *= _jitter.uniform(0.5, 1)
                if error.throttled:
                    self._pause(wait)
                if meter := current_meter.get():
                    note = f"retry {tries} of {self.limits.retries} in {wait:.1f} s: {error}"
                    meter.note(redact(f"{current_role.get()} {note}"))
                await anyio.sleep(wait)

    async def _try_once(
        self,
        attempt: Callable[[], Awaitable[Reply]],
        estimate: Usage,
        before: Callable[[], None] | None,
    ) -> Reply:
        async with self._slots:
            await self._wait_turn()
            if before:
                before()
            meter = current_meter.get()
            settle = meter and await meter.reserve(current_role.get(), self.limits, estimate)
            used: Usage | None = Lost(estimate.input_tokens, estimate.output_tokens)
            started = time.perf_counter()
            try:
                with anyio.move_on_after(self.limits.timeout):
                    reply = await attempt()
                    used = reply.usage
                    if reply.latency is None:
                        reply = replace(reply, latency=round(time.perf_counter() - started, 6))
                    return reply
                raise CallError(f"no reply within {self.limits.timeout:g} s")
            except CallError as error:
                used = REFUSED if error.retry or not error.acted else used
                if error.retry_after is not None and error.retry_after > LONGEST_WAIT:
                    raise EndpointStopped(
                        f"The {current_role.get()} asks for a wait of {error.retry_after:.0f} s: "
                        f"{error}"
                    ) from None
                if error.throttled:
                    self._pause(error.retry_after or 0)
                raise
            except EndpointStopped:
                used = REFUSED
                raise
            finally:
                if settle:
                    settle(used)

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
