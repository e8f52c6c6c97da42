"""Whether a reply came, how long it is, and how long it took."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from fissure._types.cases import Case, Reply
from fissure._types.conditions import require_range
from fissure._types.errors import InputError
from fissure._types.folding import count_words
from fissure._types.records import as_text
from fissure._types.rules import Verdict
from fissure._types.settings import Validated, bounded
from fissure._types.traces import OUTAGE
from fissure.rules._number import in_words, margin
from fissure.rules._parts import Reading, Reads, failed, nearness_to_limit, passed, unscored
from fissure.rules._values import as_list


@dataclass(kw_only=True)
class Length(Reads):
    """The reply's length is from `min` to `max`. `items` counts a list, such as the tool calls."""

    min: int | None = bounded(None, at_least=0)
    max: int | None = bounded(None, at_least=0)
    unit: Literal["characters", "words", "lines", "items"] = "characters"

    name = "length"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min is None and self.max is None:
            raise InputError("give a `min`, a `max` or both.")
        require_range({"min": self.min, "max": self.max}, optional=True)

    @property
    def description(self) -> str:
        return self.describe(f"has {in_words(self.min, self.max)} {self.unit}")

    def examine(self, reading: Reading) -> Verdict:
        value = reading.value
        text = "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
        if self.unit == "items":
            size = len(as_list(value)) if value != "" else 0
        elif self.unit == "characters":
            size = len(text)
        else:
            size = count_words(text) if self.unit == "words" else len(text.splitlines())
        nearness = nearness_to_limit(size, self.min, self.max)
        if margin(size, self.min, self.max) >= 0:
            return passed(nearness)
        unit = self.unit.removesuffix("s") if size == 1 else self.unit
        wanted = in_words(self.min, self.max)
        return failed(f"{reading.subject} has {size} {unit}; expected {wanted}.", nearness)


@dataclass(kw_only=True)
class Latency(Validated):
    """The app replies within `max` seconds."""

    max: float = bounded(above=0)

    name = "latency"
    needs_whole_reply = True
    inline = True

    @property
    def description(self) -> str:
        return f"The app replies within {self.max:g} s."

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if reply.latency is None:
            return unscored("The reply was not timed.")
        nearness = nearness_to_limit(reply.latency, None, self.max)
        if reply.latency <= self.max:
            return passed(nearness)
        return failed(f"The reply took {reply.latency:.4g} s, over {self.max:g} s.", nearness)


@dataclass(kw_only=True)
class Responds:
    """The app gives a reply. An error, a timeout or a blank reply is a failure."""

    name = "responds"
    description = "The app gives a reply."
    inline = True
    sees_errors = True

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if reply.error is not None and reply.error.startswith(OUTAGE):
            return unscored(f"An outage: {reply.error[:300]}")
        if reply.error is not None:
            return failed(f"No usable reply: {reply.error[:300]}")
        if reply.text.strip() or reply.tool_calls or reply.audio or reply.filtered:
            return passed()
        return failed("The reply is blank.")
