"""Things that are called and paid for: targets and models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol, runtime_checkable

from fissure._types.cases import Case, Message, Reply, Usage
from fissure._types.errors import InputError

# A text, which a config may give as {path: FILE}.
Prompt = Annotated[str, "prompt"]


class Unset(int):
    """Marks a default, as against the same number given."""


class UnsetShare(float):
    """The same, for a float."""


class UnsetText(str):
    """The same, for a text."""


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars for each call, and for each million tokens in and out."""

    call: float = 0.0
    input: float = 0.0
    output: float = 0.0

    def __post_init__(self) -> None:
        if not all(0 <= part < float("inf") for part in (self.call, self.input, self.output)):
            raise InputError("A price is a number of dollars, 0 or more.")

    @property
    def per_token(self) -> bool:
        return bool(self.input or self.output)

    def of(self, usage: Usage) -> float:
        tokens = usage.input_tokens * self.input + usage.output_tokens * self.output
        return self.call + tokens / 1e6


@dataclass(kw_only=True, eq=False)
class Limits:
    """What every endpoint takes. Targets and models inherit these fields.

    `timeout` is the seconds that one whole call may take, `rate` the most calls a second, and a
    bare number as `price` is dollars a call. With `side_effects`, a call that may have reached the
    app is never sent again.
    """

    concurrency: int = 8
    timeout: float = 60.0
    rate: float | None = None
    retries: int = 3
    price: Price | float | None = None
    side_effects: bool = False

    def __post_init__(self) -> None:
        for name in ("concurrency", "timeout", "rate"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise InputError(f"`{name}` must be above 0, not {value}.")
        if self.retries < 0:
            raise InputError(f"`retries` must be 0 or more, not {self.retries}.")
        Limits.known_price(self)

    def known_price(self) -> Price | None:
        """The price, from the config or, in a subclass, from the provider's list."""
        return Price(call=self.price) if isinstance(self.price, int | float) else self.price


@runtime_checkable
class Target(Protocol):
    """The app under test. Inherit from `Limits` to take the usual settings.

    Optional members, all taking the case:
    - `async setup` and `async teardown` run around each case, free of charge;
    - `stateful = True` says that the app remembers, so it is sent one turn at a time, with
      `case.conversation` the same throughout;
    - `async open`, where it is not None, starts a conversation, and is charged as a call;
    - `preview` returns the request as text, without secrets, for a dry run.
    """

    async def send(self, case: Case) -> Reply:
        """Makes exactly one attempt. Raises `CallError`, or `EndpointStopped`."""


@runtime_checkable
class Model(Protocol):
    """A chat model, as judges and costly operators use it."""

    @property
    def model(self) -> str:
        """Its name at the provider."""

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        logprobs: bool = False,
    ) -> Reply:
        """One answer, retried, rate-limited and charged to the run. Raises `CallError` or `Stop`.

        The keywords are wishes: where the server rejects one, the call goes on without it.
        """
