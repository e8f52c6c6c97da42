"""A tracer starts a new trace at each turn. What came before it is in others of its session."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from fissure._files.transcripts.turns import Transcript
from fissure._types.cases import ToolCall

# Some apps give every request the same session.
_REMEMBERED = 50


class _Made(NamedTuple):
    """A call, and what the user had last said."""

    call: ToolCall
    asked: str

    def is_shown_by(self, other: _Made) -> bool:
        """A request may repeat earlier turns, and a tracer may have left the arguments out."""
        one, two = self.call, other.call
        arguments = one.arguments, two.arguments
        if one.name != two.name or (None not in arguments and arguments[0] != arguments[1]):
            return False
        return one.id == two.id if one.id and two.id else self.asked == other.asked


def earlier_calls(
    transcripts: Sequence[Transcript], tools: Collection[str]
) -> Iterator[tuple[int, list[ToolCall]]]:
    """For each that calls one of `tools`, its place and their earlier calls that it lacks."""
    sessions: dict[str, list[int]] = {}
    for at, said in enumerate(transcripts):
        if said.session is not None:
            sessions.setdefault(said.session, []).append(at)
    for places in sessions.values():
        if all(transcripts[at].start for at in places):
            places.sort(key=lambda at: transcripts[at].start or 0)
        known: list[_Made] = []
        for at in places:
            own = [each for each in _made_in(transcripts[at]) if each.call.name in tools]
            known = [c for c in known[-_REMEMBERED:] if not any(map(c.is_shown_by, own))]
            if known and own:
                yield at, [each.call for each in known]
            known += own


def _made_in(said: Transcript) -> Iterator[_Made]:
    asked = ""
    for turn in said.turns:
        asked = turn.text if turn.role == "user" else asked
        yield from (_Made(call, asked) for call in turn.calls)
