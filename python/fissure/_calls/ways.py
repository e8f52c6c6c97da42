"""An endpoint's ways, learned from its answers once for all that call it.

A caller *wishes* for a temperature, log-probabilities, a format and a length, which is the room
for its answer alone. What the server does with them teaches this:

- It refuses a wish: that is left out from then on. The length first tries its other name.
- It refuses a length as too short or too long: later ones are kept within its bounds.
- The model thinks: it gets room for that on top, and is asked again if it was cut off meanwhile.

The first call with each set of wishes goes ahead alone, so that only one pays for the lesson.
"""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio

from fissure._calls.meter import current_meter
from fissure._types.cases import Reply
from fissure._types.errors import StatusError

LENGTH_KEYS = ("max_tokens", "max_completion_tokens")
# Reasoning models refuse less.
_LEAST_ROOM = 16
# Unused room is free, and a cut-off answer is paid for in vain, so the steps are large.
ROOM_TO_THINK, _MOST_THINKING = 4096, 16384
# Fewer tokens than this beyond an answer's own may be a chat template's.
_A_THOUGHT = 64
# No server's ceiling is lower.
_LOWEST_CEILING = 256
# Refusals come at once. A first call that takes longer is being answered.
_HEAD_START = 10.0
_RENAMED = re.compile(r"(?i)(?:un|not )supported|use .?max_completion_tokens")
_TOO_SHORT = re.compile(r"was reached|below minimum|at least|>= ?\d|greater than .?thinking")
_TOO_LONG = re.compile(
    r"(?i)context[ _]?(length|window|size)|too long|too large|too many tokens|token count"
)


@dataclass(eq=False)
class Ways:
    """`refused` and `accepted` hold keys of a request. The numbers are tokens of an answer.

    `wants_reasoning` says that each of its own turns must come back with some.
    """

    refused: set[str] = field(default_factory=set)
    accepted: set[str] = field(default_factory=set)
    least: int = 1
    most: int = 2**31
    thinking: int = 0
    wants_reasoning: bool = False
    _kinds_tried: set[object] = field(default_factory=set)
    _first_call: anyio.Event | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_first_call": None}

    def shared(self, endpoint: object) -> Ways:
        """Those that the run has for this endpoint. They are these, if it had none."""
        meter = current_meter.get()
        ways: Ways = meter.ways.setdefault(endpoint, self) if meter else self
        return ways

    @asynccontextmanager
    async def after_the_first(self, kind: object) -> AsyncIterator[None]:
        """Waits for a first call under way, unless one of this `kind` has been made."""
        while kind not in self._kinds_tried and (first := self._first_call):
            with anyio.move_on_after(_HEAD_START):
                await first.wait()
            if self._first_call is first:  # it is being answered, and so will this be
                self._kinds_tried.add(kind)
        if kind in self._kinds_tried:
            yield
            return
        own = self._first_call = anyio.Event()
        try:
            yield
        finally:
            self._kinds_tried.add(kind)
            self._first_call = None
            own.set()


class Wishes:
    """One question's wishes, in the order in which they are given up. `sent` are the latest."""

    def __init__(self, ways: Ways, wishes: Mapping[str, Any]) -> None:
        self._ways, self._wishes = ways, dict(wishes)
        self._room: int = next((wishes[key] for key in LENGTH_KEYS if wishes.get(key)), 0)
        # What fits beside this question in the model's context.
        self._fits = ways.most
        self._cap, self._thinking = self.cap, ways.thinking
        self.sent: dict[str, Any] = {}

    @property
    def kind(self) -> object:
        return frozenset(self._wishes), self._room < _LEAST_ROOM

    @property
    def cap(self) -> int:
        """The length to ask for now, or 0 for none."""
        ways = self._ways
        wanted = max(self._room, ways.least) + ways.thinking
        return self._room and min(wanted, ways.most, self._fits)

    def chosen(self) -> dict[str, Any]:
        """Call this just before sending, so that a call that queued gains from earlier ones."""
        sent = {key: wish for key, wish in self._wishes.items() if key not in self._ways.refused}
        lengths = [key for key in LENGTH_KEYS if key in sent and sent.pop(key)]
        self._cap, self._thinking = self.cap * bool(lengths), self._ways.thinking
        self.sent = sent | dict.fromkeys(lengths[:1], self._cap)
        return self.sent

    async def met_by(self, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """Repeats `call` for as long as each try teaches something."""
        ways, dropped, is_longer = self._ways, None, False
        while True:
            try:
                reply = await call()
            except StatusError as error:
                if error.status in (400, 422) and self._resized(error.body):
                    continue
                suspects, named = self.suspects(error), self._named_in(error.body)
                is_longer = 0 < self._cap < _LEAST_ROOM and not named and _may_be_ours(error)
                if is_longer:
                    self._room, dropped = _LEAST_ROOM, None
                elif suspects:
                    del self._wishes[dropped := suspects[0]]
                    ways.refused.update(named if named == [dropped] else ())
                else:
                    raise
                continue
            # Only the last guess is proved right: the call worked once it was made.
            ways.refused.update([dropped] if dropped else ())
            ways.least = _LEAST_ROOM if is_longer else ways.least
            ways.accepted.update(self.sent)
            if not self.needs_room(reply):
                return reply

    def suspects(self, error: StatusError) -> list[str]:
        """The wishes that may have caused `error`. A length that has worked is never given up."""
        untried = [key for key in self.sent if key not in self._ways.accepted]
        named = self._named_in(error.body)
        if not _may_be_ours(error):
            return [key for key in named if key in untried and error.status in (500, 501)]
        return [key for key in named if key in untried or key not in LENGTH_KEYS] or untried

    def _named_in(self, said: str) -> list[str]:
        said = said.replace("json_schema", "response_format")
        return [key for key in self.sent if key in said]

    def _resized(self, said: str) -> bool:
        """Whether a refusal was of the length's size, and another size is left to try."""
        ways, cap = self._ways, self._cap
        if not cap or {*self._named_in(said)} - {*LENGTH_KEYS}:
            return False
        if "max_tokens" in self.sent and _RENAMED.search(said):
            return False
        numbers = [int(digits) for digits in re.findall(r"(?<![\w.-])\d{1,9}(?![\w-])", said)]
        is_on_length = bool(re.search(r"(?i)max\w*tokens|output limit", said))
        if "context" in said.lower():
            if cap in numbers and cap >= 2 * _LOWEST_CEILING:
                self._fits = cap // 2
        elif is_on_length and (_TOO_SHORT.search(said) or cap < _LEAST_ROOM):
            return self._more_room(thinks=False)
        elif is_on_length:
            # An HTTP status is no ceiling.
            ceilings = (n for n in numbers if _LOWEST_CEILING <= n < cap and n not in (400, 422))
            ways.most = min(ways.most, max(ceilings, default=ways.most))
        return self.cap < cap

    def needs_room(self, reply: Reply) -> bool:
        """Whether it was cut off while it thought. Any thought at all leaves room for the next."""
        # A token is at least a byte, so what was billed beyond the answer's bytes was thought.
        billed = reply.usage.output_tokens if reply.usage else 0
        thought = billed - len(reply.text.encode(errors="replace"))
        thinks = bool(reply.reasoning) or thought >= _A_THOUGHT or _reports_thought(reply.data)
        if reply.finish_reason == "length" and self._cap and (thinks or not reply.text):
            is_its_own_length = len(reply.text) >= 4 * self._room
            return not (reply.filtered or is_its_own_length) and self._more_room(thinks)
        if thinks:
            needed = ROOM_TO_THINK if 2 * thought <= ROOM_TO_THINK else _MOST_THINKING
            self._ways.thinking = max(self._ways.thinking, needed)
        return False

    def _more_room(self, thinks: bool) -> bool:
        ways = self._ways
        if self._cap < _LEAST_ROOM and not thinks:
            ways.least = _LEAST_ROOM
        else:
            ways.thinking = max(ways.thinking, _MOST_THINKING if self._thinking else ROOM_TO_THINK)
        return self.cap > self._cap


def _may_be_ours(error: StatusError) -> bool:
    """Whether a wish may be to blame, as against the question's own length or the server."""
    return error.status in (400, 403, 422) and not _TOO_LONG.search(error.body)


def _reports_thought(body: Any) -> bool:
    try:
        return bool(body["usage"]["completion_tokens_details"]["reasoning_tokens"])
    except (LookupError, TypeError):
        return False
