"""The budget. A call is on disk before it is sent, so the cap holds whatever happens."""

from __future__ import annotations

import time
from collections import Counter, deque

import anyio

from fissure._calls.meter import REFUSED, Lost, Role, Settle
from fissure._run.store import Store
from fissure._types.endpoints import Limits, Price
from fissure._types.errors import BudgetSpent, Stop
from fissure._types.job import Budget
from fissure._types.replies import Usage

# Reserved for a reply of unknown length, until the endpoint has given one.
_TYPICAL_REPLY = 500


class Ledger:
    """Totals include what calls in flight have reserved: after a crash, that counts as spent.

    `ceiling` is a cap on target calls, no higher than the budget's, that a phase may set. Once
    `halted` is set, no call of any kind is booked.
    """

    def __init__(self, store: Store, budget: Budget) -> None:
        self.budget, self._store = budget, store
        spent = store.meta("spent", {})
        self.calls: Counter[str] = Counter(spent.get("calls", {}))
        self.dollars: float = spent.get("dollars", 0.0)
        # Some call's cost is known, and some reply's is not.
        self._costed: bool = spent.get("priced", False)
        self._uncosted: bool = spent.get("uncosted", False)
        # `tokens` is what endpoints reported. The cap also counts estimates for the rest.
        self.tokens: int = spent.get("tokens", 0)
        self._guessed: int = spent.get("guessed_tokens", 0)
        self._started: float = time.monotonic() - spent.get("seconds", 0.0)
        self.ceiling = budget.calls
        self.halted: Stop | None = None
        self.notes: deque[str] = deque(maxlen=20)
        # By role and model, which outlast the process.
        self._largest = {name: Usage(*size) for name, size in spent.get("largest", {}).items()}
        self._in_flight: Counter[int] = Counter()
        self._settled: anyio.Event | None = None
        store.before_commit.append(self._save)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def priced(self) -> bool:
        """Whether `dollars` is the whole cost. A call with no reply counts as it was reserved."""
        return self._costed and not self._uncosted

    @property
    def room(self) -> int:
        """Target calls left under the ceiling."""
        return self.ceiling - self.calls["target"]

    def booked(self, limits: Limits) -> int:
        """An endpoint's calls in flight."""
        return self._in_flight[id(limits)]

    def soft_share(self) -> float:
        """How much is gone of the tightest cap on dollars, tokens or time."""
        budget = self.budget
        caps = (
            (self.dollars, budget.dollars),
            (self.tokens + self._guessed, budget.tokens),
            (self.seconds, budget.seconds),
        )
        return max((used / cap for used, cap in caps if cap), default=0.0)

    def note(self, message: str) -> None:
        self.notes.append(message)

    def require_room(self, role: Role = "target") -> None:
        """Raises the `Stop` that a call would meet now, whatever its size."""
        if self.halted:
            raise self.halted
        if role == "target" and self.room <= 0:
            raise BudgetSpent(f"The budget of {self.budget.calls:,} calls is spent.")
        if self.budget.seconds and role != "judge" and self.seconds >= self.budget.seconds:
            raise BudgetSpent(f"The budget of {self.budget.seconds:g} seconds is spent.")

    async def reserve(self, role: Role, limits: Limits, estimate: Usage) -> Settle:
        price, endpoint = limits.known_price(), id(limits)
        name = f"{role} {getattr(limits, 'model', '')}"
        by_size = self.budget.tokens or (self.budget.dollars and price and price.per_token)
        while True:
            self.require_room(role)
            # What an endpoint's calls really use is a better guide than a guess, so under a cap
            # that depends on it, the first call goes alone.
            largest = self._largest.get(name)
            probing = by_size and not largest and self._in_flight[endpoint]
            passed = self._cap_passed_by(price, largest or estimate)
            if not passed and not probing:
                break
            if passed and not self._in_flight.total():
                unused = not (self.calls[role] or self.soft_share())
                why = "is too small for one call" if unused else "is spent"
                raise BudgetSpent(f"The budget of {passed} {why}.")
            self._settled = self._settled or anyio.Event()
            await self._settled.wait()
        expected = largest or Usage(estimate.input_tokens, estimate.output_tokens or _TYPICAL_REPLY)

        def release() -> None:
            self._book(price, expected, -1)
            self._in_flight[endpoint] -= 1
            if self._settled:
                self._settled.set()
                self._settled = None

        def settle(used: Usage | None) -> None:
            release()
            self._account(price, used, expected, name)

        self._costed |= price is not None
        self.calls[role] += 1
        self._in_flight[endpoint] += 1
        self._book(price, expected, 1)
        try:
            await self._store.sync()
        except BaseException:
            # The call was never sent.
            self.calls[role] -= 1
            release()
            raise
        return settle

    def _cap_passed_by(self, price: Price | None, size: Usage) -> str | None:
        budget = self.budget
        if budget.dollars and price and self.dollars + price.of(size) > budget.dollars + 1e-9:
            return f"${budget.dollars:g}"
        tokens = self.tokens + self._guessed + size.input_tokens + size.output_tokens
        return f"{budget.tokens:,} tokens" if budget.tokens and tokens > budget.tokens else None

    def _book(self, price: Price | None, usage: Usage, sign: int) -> None:
        self._guessed += sign * (usage.input_tokens + usage.output_tokens)
        self.dollars += sign * (price.of(usage) if price else 0.0)

    def _account(self, price: Price | None, used: Usage | None, guess: Usage, name: str) -> None:
        if used is REFUSED or isinstance(used, Lost):
            self._book(price, used if used is REFUSED else guess, 1)
            return
        tokens = used.input_tokens + used.output_tokens if used else 0
        billed = used.dollars if used else None
        if price and (tokens or not price.per_token):
            billed = price.of(used or guess)
        self._costed |= billed is not None
        self._uncosted |= billed is None
        # The caps must hold where the truth is unknown, so they count the guess.
        self.dollars += billed if billed is not None else price.of(guess) if price else 0.0
        self.tokens += tokens
        size = used if used and tokens else guess
        self._guessed += 0 if tokens else guess.input_tokens + guess.output_tokens
        largest = self._largest.get(name, size)
        self._largest[name] = Usage(
            max(largest.input_tokens, size.input_tokens),
            max(largest.output_tokens, size.output_tokens),
        )

    def _save(self) -> None:
        spent = {
            "calls": self.calls,
            "dollars": max(self.dollars, 0.0),
            "priced": self.priced,
            "uncosted": self._uncosted,
            "largest": {n: (u.input_tokens, u.output_tokens) for n, u in self._largest.items()},
            "tokens": self.tokens,
            "guessed_tokens": self._guessed,
            "seconds": round(self.seconds, 3),
        }
        self._store.put("spent", spent)
