"""A conversation as it was played: the app's turns, and the tool calls in each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fissure._types.cases import Case, Message, Reply, ToolCall
from fissure._types.traits import RuleTraits, is_about_tools

# How a reply's `error` begins when a tool's server failed, which is no doing of the app's.
OUTAGE = "the MCP server"
# How an entry of a reply's `unread` begins when its trace did not come whole.
NO_SPANS = "Its spans"


class Step(NamedTuple):
    """A call, with its turn and its place there, from 1. One that a seed scripts is not `own`."""

    turn: int
    number: int
    call: ToolCall
    own: bool = True

    @property
    def place(self) -> dict[str, int]:
        """As a verdict's details point at it."""
        return {"turn": self.turn, "call": self.number}


def said_by(reply: Reply) -> Message:
    if reply.audio or reply.tokens or reply.history:
        reply = replace(reply, audio=None, tokens=(), history=())
    return Message("assistant", reply.text, reply.tool_calls, reply=reply)


def messages_in(case: Case, reply: Reply) -> Iterator[tuple[int, Message, bool]]:
    """Each message, the reply last, with its turn and whether the app itself said it."""
    turn = 0
    for message in reply.history or case.messages:
        turn += message.role == "user"
        is_new = message.role == "assistant" and message not in case.messages
        yield turn, message, is_new or message.reply is not None
    yield turn, said_by(reply), True


def steps_in(case: Case, reply: Reply) -> list[Step]:
    return [
        Step(turn, number, call, own)
        for turn, message, own in messages_in(case, reply)
        for number, call in enumerate(message.tool_calls, 1)
    ]


def earlier_turns(case: Case, reply: Reply) -> Iterator[tuple[int, Case, Reply]]:
    """What the app said before its last reply, each as if the conversation had ended there."""
    before: tuple[Message, ...] = ()
    for turn, message, own in [*messages_in(case, reply)][:-1]:
        if own:
            spoken = [at for at, each in enumerate(case.messages) if each.role == "user"]
            cut = case.messages[: spoken[min(max(turn, 1), len(spoken)) - 1] + 1] if spoken else ()
            said = message.reply or Reply(message.content, tool_calls=message.tool_calls)
            yield turn, replace(case, messages=cut), replace(said, history=before)
        before += (message,)


def missing_spans(reply: Reply) -> str | None:
    """Why the reply may lack calls and documents that the app's trace was to show."""
    return next((why for why in reply.unread if why.startswith(NO_SPANS)), None)


def needs_spans(traits: RuleTraits, stage: str | None) -> bool:
    """A judge or a function of the user's may read any part of a reply."""
    return not traits.inline or is_about_tools(traits, stage) or stage == "retrieval"
