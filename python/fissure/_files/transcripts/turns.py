"""Messages, one after another, as a conversation in which each call has its step and its result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from fissure._files.transcripts.parts import (
    NEXT_STEP,
    Other,
    Part,
    Result,
    Said,
    Thought,
    decoded,
    is_same_call,
    listed,
    said_in,
    split_reasoning,
)
from fissure._types.cases import ROLES, Document, Message, Reply, ToolCall, Usage
from fissure._types.errors import InputError
from fissure._types.records import as_text, keyed


@dataclass(slots=True)
class Turn:
    """One message of the user's, or all that the app says and calls until the next."""

    role: str
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.texts))

    def message(self) -> Message:
        """A call that is alone in its turn needs no step."""
        calls = self.calls if len(self.calls) != 1 else [replace(self.calls[0], step=None)]
        return Message(self.role, self.text, tuple(calls))


@dataclass(slots=True)
class Transcript:
    """A conversation less its system prompts. `unread`, `lists_calls`, `documents`: as a reply's.

    `id` and `fields` are those of the record that it came from. `given` is its input, as JSON,
    where that holds no words of a user's. Those of one `session` follow each other by `start`.
    """

    turns: list[Turn] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    lists_calls: bool = False
    documents: tuple[Document, ...] = ()
    id: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    given: str = ""
    usage: Usage | None = None
    session: str | None = None
    start: float | None = None
    # Whether the next call is made together with the last, and the step that the last was given.
    _together: bool = False
    _last_step: int | None = None

    @classmethod
    def of(cls, messages: list[Any], default_role: str = "") -> Transcript:
        return cls().extend(messages, default_role)

    @classmethod
    def saying(cls, *contents: Any) -> Transcript:
        """The app's turn, from the content of each of its messages."""
        return cls.of([{"role": "assistant", "content": content} for content in contents])

    def extend(self, messages: list[Any], default_role: str = "") -> Transcript:
        for message in messages:
            if said := said_in(decoded(message), default_role):
                self.add(said)
            elif isinstance(message, str) and default_role:
                self.add(Said(default_role, [message]))
            elif message:
                self.unread.append("a message with no role")
        return self

    @property
    def asked(self) -> list[str]:
        """What the user says, turn by turn."""
        return [turn.text for turn in self.turns if turn.role == "user"]

    @property
    def answer(self) -> Turn | None:
        """The app's turn after the user's last."""
        return self.turns[-1] if self.turns and self.turns[-1].role == "assistant" else None

    @property
    def calls(self) -> list[ToolCall]:
        return [call for turn in self.turns for call in turn.calls]

    def apps_turn(self) -> Turn:
        """The `answer`, which is begun if there is none."""
        if self.answer is None:
            self.turns.append(Turn("assistant"))
        return self.turns[-1]

    def add(self, said: Said) -> None:
        self.lists_calls |= said.lists_calls
        unread = [part.kind for part in said.parts if isinstance(part, Other) and part.unread]
        self.unread += unread
        if is_the_apps := said.role == "assistant":
            self._together &= said.item
        known = [part for part in said.parts if part is NEXT_STEP or not isinstance(part, Other)]
        for is_words, run in groupby(known, lambda part: isinstance(part, str | Thought)):
            parts = list(run)
            if is_words and is_the_apps:
                self._add_words(parts)
            for part in parts:
                if isinstance(part, ToolCall):
                    self._add_call(part)
                elif isinstance(part, Result):
                    self._add_result(part)
                elif part is NEXT_STEP and is_the_apps:
                    self._together = False
        texts = [part for part in known if isinstance(part, str) and part.strip()]
        is_media = said.parts and all(isinstance(part, Other) for part in said.parts)
        if said.role == "user" and (texts or is_media or not self.turns):
            self.turns.append(Turn("user", texts))
        elif is_the_apps and unread:
            self.apps_turn()
        elif said.role not in ROLES:
            self.unread.append(f"the role {said.role[:40]}")

    def _add_words(self, parts: list[Part]) -> None:
        """Citations and streams cut one text into many parts, even inside a word."""
        turn = self.apps_turn()
        if thoughts := [part.text for part in parts if isinstance(part, Thought)]:
            turn.thoughts.append("".join(thoughts))
        if words := [part for part in parts if isinstance(part, str)]:
            text, thought = split_reasoning("".join(words), must_open=True)
            turn.texts.append(text)
            turn.thoughts += [] if thought is None else [thought]

    def _add_call(self, call: ToolCall) -> None:
        calls = self.apps_turn().calls
        # One that waited for approval is shown again once it has run.
        calls[:] = (c for c in calls if c.ran or not (c.id and is_same_call(c, call)))
        last = (calls[-1].step or 0) if calls else 0
        is_with_last = last and self._together and call.step == self._last_step
        self._together, self._last_step = True, call.step
        calls.append(replace(call, step=last if is_with_last else last + 1))

    def _add_result(self, result: Result) -> None:
        """A result whose call is not shown is a sign of a call all the same."""
        self._together = False
        for turn in reversed(self.turns):
            fitting = [at for at, call in enumerate(turn.calls) if _fits(result, call)]
            waiting = [at for at in fitting if _waits(turn.calls[at])]
            if waiting or (fitting and result.id and turn.calls[fitting[-1]].id):
                at = waiting[0] if waiting else fitting[-1]
                turn.calls[at] = _with_result(turn.calls[at], result)
                return
            if not result.id:
                break
        if result.name:
            self._add_call(_with_result(ToolCall(result.name, id=result.id), result))
            self._together = False
        else:
            self.unread.append("a result with no call")

    def reply(self) -> Reply:
        """The app's last turn. All before it is its history, unless that is just one question."""
        end = max((at for at, t in enumerate(self.turns) if t.role == "assistant"), default=None)
        last = Turn("assistant") if end is None else self.turns[end]
        before = self.turns[: end or 0]
        return Reply(
            last.text,
            documents=self.documents,
            tool_calls=last.message().tool_calls,
            reasoning="\n".join(filter(None, last.thoughts)) if last.thoughts else None,
            history=tuple(turn.message() for turn in before) if len(before) > 1 else (),
            unread=tuple(dict.fromkeys(self.unread)),
            lists_calls=self.lists_calls and not last.calls,
        )


def _with_result(call: ToolCall, result: Result) -> ToolCall:
    value = "" if result.value is None and not result.error else decoded(result.value)
    return replace(call, result=value, error=result.error or call.error, ran=result.ran)


def _fits(result: Result, call: ToolCall) -> bool:
    if result.id and call.id:
        return bool(result.id == call.id)
    return result.name in (None, call.name)


def _waits(call: ToolCall) -> bool:
    return call.result is None and not call.error


def messages_of(given: list[Any], left_out: Counter[str]) -> list[Message]:
    """A seed's or a labelled row's conversation, message for message, system prompts included.

    Counts in `left_out` the kinds of part that are neither words, calls nor results.
    """
    read = [(turn, said_in(turn, "user" if "parts" in keyed(turn) else "")) for turn in given]
    # The closing answer is never sent, so its steps may have roles that no app would take.
    roles = [said.role if said else "user" for _, said in read]
    if roles[-1:] == ["assistant"] and "user" in roles:
        end = len(roles) - roles[::-1].index("user")
        read[end:] = [(turn, said) for turn, said in read[end:] if said and said.role in ROLES]
    turns: list[Message] = []
    for message in (each for turn, said in read for each in _messages(turn, said, left_out)):
        # The Responses API lists calls that were made together one by one.
        waiting = turns and any(c.id and c.result is None for c in turns[-1].tool_calls)
        if waiting and message.tool_calls and not message.content:
            message = replace(turns[-1], tool_calls=turns.pop().tool_calls + message.tool_calls)
        turns.append(message)
    return turns


def _messages(turn: Any, said: Said | None, left_out: Counter[str]) -> list[Message]:
    """A turn in any SDK's form, as text and calls. Each result that it holds is a message."""
    if said is None or said.role not in ROLES:
        return [Message.of(turn)]
    calls = tuple(part for part in said.parts if isinstance(part, ToolCall))
    texts = [part for part in said.parts if isinstance(part, str)]
    others = [part for part in said.parts if isinstance(part, Other) and part is not NEXT_STEP]
    if Other("tool_calls", unread=True) in others:
        raise InputError(f"a tool call needs a `name`: {turn!r:.200}")
    # A list that holds no part at all is the message's own JSON.
    content = keyed(turn).get("content")
    is_json = others == said.parts and all(part.unread for part in others) and not said.item
    is_json |= not all(isinstance(each, Mapping | str) for each in listed(content))
    if is_json and isinstance(content, list):
        return [Message(said.role, as_text(content), calls)]
    left_out.update(part.kind for part in others)
    results = [_as_message(part) for part in said.parts if isinstance(part, Result)]
    own = [Message(said.role, "\n".join(texts), calls)] if texts or calls else []
    is_blank = not (own or results or said.item)
    ordered = [*own, *results] if said.role == "assistant" else [*results, *own]
    return [Message(said.role, "")] if is_blank else ordered


def _as_message(result: Result) -> Message:
    value = (result.error or "") if result.value is None else as_text(result.value)
    return Message("tool", value, tool_call_id=result.id)
