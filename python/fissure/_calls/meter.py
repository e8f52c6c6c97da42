"""The one meter: every paid call is booked here before it is sent, and priced when it ends.

A run's meter and secrets travel in context variables, so two runs in one process share neither, and
a built-in model inside a user's own judge is still charged. Only loaded models outlive a run.

What a call costs, if it:

- gave a reply: the tokens reported. All of `total_tokens` beyond the prompt count as output, since
  some providers show reasoning only there. A cost that the provider reports wins over a price.
- got a failing status, or never connected: its price per call, and no tokens.
- failed in any other way: a timeout, a cut stream, broken JSON: at least what was reserved.
"""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, Self

import anyio

from fissure._types.cases import Reply, Usage
from fissure._types.endpoints import Limits
from fissure._types.errors import BudgetSpent, CallError, EndpointStopped, Stop
from fissure._types.job import Budget
from fissure._types.traits import limits_of, model_name

Role = Literal["target", "judge", "operator"]
ROLES: tuple[Role, ...] = ("target", "judge", "operator")
_UNLIMITED = Budget(calls=2**61)
# Booked for a reply of unknown length, until the endpoint has given one.
_TYPICAL_REPLY = 500

current_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)
current_role: ContextVar[Role] = ContextVar("role", default="judge")
_enclosing: ContextVar[tuple[Booking, ...]] = ContextVar("bookings", default=())
_closers: ContextVar[AsyncExitStack | None] = ContextVar("closers", default=None)


def _size(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens


def _larger(a: Usage, b: Usage) -> Usage:
    return Usage(max(a.input_tokens, b.input_tokens), max(a.output_tokens, b.output_tokens))


@dataclass
class Use:
    """One endpoint in one role. The amounts are sums over `replies`, and None where unknown."""

    role: Role
    endpoint: object
    model: str | None
    limits: Limits
    calls: int = 0
    in_flight: int = 0
    replies: int = 0
    seconds: float = 0.0
    tokens: int | None = 0
    dollars: float | None = 0.0
    # Its last call only passed the question on to another endpoint, so it books nothing itself.
    delegates: bool = False

    @property
    def name(self) -> str:
        """It outlasts the process."""
        return f"{self.role} {self.model or ''}"


class Booking:
    """`async with` this around one attempt, and set its `reply`.

    `estimate` is the size of the request, and the most that the reply may take (0 if unknown).
    A call that `may_delegate` costs nothing itself if others are booked inside it.
    """

    def __init__(self, endpoint: object, estimate: Usage, may_delegate: bool = False) -> None:
        self.endpoint, self.expected, self.may_delegate = endpoint, estimate, may_delegate
        self.reply: Reply | None = None
        self.delegated = False
        self._meter = current_meter.get()

    async def __aenter__(self) -> Self:
        if self._meter:
            self._use = await self._meter.book(self)
        self._token = _enclosing.set((*_enclosing.get(), self))
        self.started = time.perf_counter()
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        _enclosing.reset(self._token)
        if self._meter:
            self._meter.settle(self, self._use, error)


class Meter:
    """Totals include what calls in flight have booked: after a crash, that counts as spent.

    `spent` is an earlier `record`, and `save` is awaited between booking a call and sending it.
    The budget's `calls` are those of the role `capped`, and `ceiling` is a lower cap on them that a
    phase may set. Once `halted` is set, no call of any kind is booked.
    """

    def __init__(
        self,
        budget: Budget = _UNLIMITED,
        spent: Mapping[str, Any] | None = None,
        save: Callable[[], Awaitable[None]] | None = None,
        capped: Role = "target",
    ) -> None:
        spent = spent or {}
        self.budget, self.ceiling, self._save, self._capped = budget, budget.calls, save, capped
        self.calls: Counter[str] = Counter(spent.get("calls", {}))
        self.dollars: float = spent.get("dollars", 0.0)
        # Some call's cost is known, and some reply's is not.
        self._costed: bool = spent.get("priced", False)
        self.uncosted: bool = spent.get("uncosted", False)
        # `tokens` is what endpoints reported. The cap also counts estimates for the rest.
        self.tokens: int = spent.get("tokens", 0)
        self._guessed: int = spent.get("guessed_tokens", 0)
        self._started: float = time.monotonic() - spent.get("seconds", 0.0)
        self._largest = {name: Usage(*size) for name, size in spent.get("largest", {}).items()}
        self.uses: dict[tuple[Role, int], Use] = {}
        # What has been learned of each endpoint, as `Ways`.
        self.ways: dict[object, Any] = {}
        self.halted: Stop | None = None
        # Why passes cannot be believed, if the app was heard to act after a verdict. Listeners set
        # it, and the time until which that may still happen.
        self.late: str | None = spent.get("late")
        self.listen_until = 0.0
        # Passing events for the user, such as a retry.
        self.notes: deque[str] = deque(maxlen=20)
        # Calls in flight that cannot end until a call inside them is booked.
        self._stalled: Counter[Booking] = Counter()
        self._settled: anyio.Event | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def priced(self) -> bool:
        """Whether `dollars` is the whole cost. A call with no reply counts as it was booked."""
        return self._costed and not self.uncosted

    @property
    def room(self) -> int:
        """Calls left under the ceiling."""
        return self.ceiling - self.calls[self._capped]

    def use_of(self, role: Role, endpoint: object) -> Use:
        if (key := (role, id(endpoint))) not in self.uses:
            self.uses[key] = Use(role, endpoint, model_name(endpoint), limits_of(endpoint))
        return self.uses[key]

    def soft_share(self) -> float:
        """How much is gone of the tightest cap on dollars, tokens or time."""
        budget = self.budget
        caps = (
            (self.dollars, budget.dollars),
            (self.tokens + self._guessed, budget.tokens),
            (self.seconds, budget.seconds),
        )
        return max((used / cap for used, cap in caps if cap), default=0.0)

    async def hear_out(self) -> None:
        """Before a run ends, gives its last turns as long to show a late call as the others."""
        if (left := self.listen_until - time.monotonic()) > 0:
            await anyio.sleep(left)

    def require_room(self, role: Role = "target") -> None:
        """Raises the `Stop` that a call would meet now, whatever its size."""
        if self.halted:
            raise self.halted
        if role == self._capped and self.room <= 0:
            raise BudgetSpent(f"The budget of {self.budget.calls:,} calls is spent.")
        if self.budget.seconds and role != "judge" and self.seconds >= self.budget.seconds:
            raise BudgetSpent(f"The budget of {self.budget.seconds:g} seconds is spent.")

    async def book(self, call: Booking) -> Use:
        use, outer = self.use_of(current_role.get(), call.endpoint), _enclosing.get()
        if outer:
            outer[-1].delegated = outer[-1].may_delegate
        self._stalled.update(outer)
        try:
            await self._wait_for_room(use, call)
        finally:
            self._stalled -= Counter(outer)
        self._costed |= use.limits.known_price() is not None
        self._count(use, 1)
        self._hold(use, call.expected, 1)
        try:
            if self._save:
                await self._save()
        except BaseException:
            # The call was never sent.
            self._count(use, -1)
            self._hold(use, call.expected, -1)
            raise
        return use

    async def _wait_for_room(self, use: Use, call: Booking) -> None:
        """Expects the endpoint's largest call so far, which is a better guide than an estimate."""
        budget, price, estimate = self.budget, use.limits.known_price(), call.expected
        by_size = budget.tokens or (budget.dollars and price and price.per_token)
        while True:
            self.require_room(use.role)
            largest, passed = Usage() if use.delegates else self._largest.get(use.name), None
            size = largest or estimate
            if budget.dollars and price and self.dollars + price.of(size) > budget.dollars + 1e-9:
                passed = f"${budget.dollars:g}"
            elif budget.tokens and self.tokens + self._guessed + _size(size) > budget.tokens:
                passed = f"{budget.tokens:,} tokens"
            can_wait = sum(each.in_flight for each in self.uses.values()) > len(self._stalled)
            if passed and not can_wait:
                unused = not (self.calls[use.role] or self.soft_share())
                why = "is too small for one call" if unused else "is spent"
                raise BudgetSpent(f"The budget of {passed} {why}.")
            # Under a cap that depends on size, an endpoint's first call goes alone.
            if not passed and not (by_size and not largest and use.in_flight and can_wait):
                guess = Usage(estimate.input_tokens, estimate.output_tokens or _TYPICAL_REPLY)
                call.expected = largest or guess
                return
            self._settled = self._settled or anyio.Event()
            await self._settled.wait()

    def _count(self, use: Use, sign: int) -> None:
        self.calls[use.role] += sign
        use.calls += sign

    def _hold(self, use: Use, size: Usage, sign: int) -> None:
        use.in_flight += sign
        self._guess(use, size, sign)
        if sign < 0 and self._settled:
            self._settled.set()
            self._settled = None

    def _guess(self, use: Use, size: Usage, sign: int = 1) -> None:
        price = use.limits.known_price()
        self._guessed += sign * _size(size)
        self.dollars += sign * (price.of(size) if price else 0.0)

    def settle(self, call: Booking, use: Use, error: BaseException | None) -> None:
        self._hold(use, call.expected, -1)
        use.delegates = call.delegated
        if call.delegated:
            self._count(use, -1)
        elif error is None:
            self._charge(use, call)
        elif isinstance(error, EndpointStopped) or (
            isinstance(error, CallError) and (error.refused or error.throttled or not error.acted)
        ):
            self._guess(use, Usage())
        elif isinstance(error, CallError) and any(error.tokens):
            self._largest[use.name] = _larger(call.expected, Usage(*error.tokens))
            self._guess(use, self._largest[use.name])
        else:  # it may have been served in full
            self._guess(use, call.expected)

    def _charge(self, use: Use, call: Booking) -> None:
        reply = call.reply or Reply()
        price, used = use.limits.known_price(), reply.usage or Usage()
        tokens, billed = _size(used), used.dollars
        if price and not billed and (tokens or not price.per_token):
            billed = price.of(used)
        self._costed |= billed is not None
        self.uncosted |= billed is None
        # The caps must hold where the truth is unknown, so they count the guess.
        self.dollars += billed if billed is not None else price.of(call.expected) if price else 0.0
        self.tokens += tokens
        self._guessed += 0 if tokens else _size(call.expected)
        size = used if tokens else call.expected
        self._largest[use.name] = _larger(self._largest.get(use.name, size), size)
        if reply.finish_reason == "length" and not reply.text:  # it is asked again, with more room
            return
        use.replies += 1
        use.seconds += time.perf_counter() - call.started
        use.tokens = use.tokens + tokens if reply.usage and use.tokens is not None else None
        use.dollars = None if billed is None or use.dollars is None else use.dollars + billed

    def record(self) -> dict[str, Any]:
        """What a run file keeps."""
        return {
            "calls": self.calls,
            "dollars": max(self.dollars, 0.0),
            "priced": self.priced,
            "uncosted": self.uncosted,
            "largest": {n: (u.input_tokens, u.output_tokens) for n, u in self._largest.items()},
            "tokens": self.tokens,
            "guessed_tokens": self._guessed,
            "seconds": round(self.seconds, 3),
            **({"late": self.late} if self.late else {}),
        }


@contextmanager
def acting_as(role: Role) -> Iterator[None]:
    """Calls made inside are counted under `role`."""
    token = current_role.set(role)
    try:
        yield
    finally:
        current_role.reset(token)


@asynccontextmanager
async def metered(meter: Meter | None) -> AsyncIterator[None]:
    """Charges the calls made inside to `meter`, and closes their connections afterwards."""
    closers = AsyncExitStack()
    meter_token, closers_token = current_meter.set(meter), _closers.set(closers)
    try:
        yield
    finally:
        current_meter.reset(meter_token)
        _closers.reset(closers_token)
        with anyio.move_on_after(1, shield=True):
            await closers.aclose()


def close_later(close: Callable[[], Awaitable[object]]) -> None:
    """Runs `close` when the enclosing `metered` block ends, if there is one."""
    if closers := _closers.get():
        closers.push_async_callback(close)
