"""Putting one question to a model until its answer can be read, and giving up on a hopeless one.

What comes of an answer that is:

- in a code fence, amid prose, after `<think>`, or with extra keys: read.
- bad escapes, bare quotes, a trailing comma: repaired, or asked again.
- cut off at `max_tokens`: asked again with 4 and then 16 times the room; then unscored.
- no reason, no score, a score outside 0 to 1, or reasoning that never ends: asked again once; then
  unscored.
- JSON copied from the reply or the conversation: ignored.
- a worked example's answer, repeated: asked again once; then unscored.
- a refusal or a content filter: unscored, with `details["refused"]`.
- a call that fails after its retries: unscored.
- nothing usable for the first 5 questions, or for 25 in a row: the run stops, names the model and
  shows its last answer. One that rejects those requests, but takes a short one, goes on.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from fissure._calls.pool import complete
from fissure._types.cases import Message, Reply
from fissure._types.endpoints import Model
from fissure._types.errors import CallError, EndpointStopped
from fissure._types.languages.refusals import opens_with_a_refusal
from fissure._types.languages.splitting import letters
from fissure._types.records import from_json
from fissure._types.rules import Verdict
from fissure._types.secrets import redact
from fissure._types.traits import books_its_calls
from fissure.judges._answers import Unreadable, after_reasoning, own_object

T = TypeVar("T")

# Questions in a row without a usable answer that stop the run: from a model that has never given
# one, and from one that has.
_PATIENCE_AT_FIRST, _PATIENCE = 5, 25
_MORE_ROOM, _MOST_ROOM = 4, 16
CALL_FAILED = "The call to the judge failed"
TEXT = {"type": "string"}
# During a trial, why each answer was lost that says nothing of the judge. None at other times.
lapses: ContextVar[list[str] | None] = ContextVar("lapses", default=None)


@contextmanager
def noting_lapses() -> Iterator[list[str]]:
    token = lapses.set(lost := list[str]())
    try:
        yield lost
    finally:
        lapses.reset(token)


def record(**fields: Mapping[str, Any]) -> dict[str, Any]:
    """An object's JSON schema, in the strict form that providers enforce."""
    strict = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **strict}


def list_of(item: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


class Unfounded(Unreadable):
    """The answer is well formed, but rests on words that the reply does not hold."""


class NoAnswer(Exception):
    """A question ended without a usable answer. `unreadable` if the model did at least try."""

    def __init__(
        self, why: str, raw: str = "", *, refused: bool = False, unreadable: bool = False
    ) -> None:
        super().__init__(redact(why))
        self.raw = redact(raw)[:500]
        self.refused = refused
        self.unreadable = unreadable

    @property
    def verdict(self) -> Verdict:
        details = {"refused": self.refused, "answer": self.raw}
        kept = {key: value for key, value in details.items() if value}
        return Verdict(status="unscored", reason=str(self), details=kept)


async def or_unscored(verdict: Awaitable[Verdict]) -> Verdict:
    try:
        return await verdict
    except NoAnswer as miss:
        return miss.verdict


@dataclass(eq=False)
class Asker:
    """One model, and how its answers have gone lately."""

    model: Model
    max_tokens: int
    _answered: bool = False
    _misses: int = 0
    _needs_room: bool = False

    async def ask(
        self,
        system: str,
        question: str,
        read: Callable[[str, Reply], T],
        *,
        examples: Sequence[Message] = (),
        temperature: float = 0.0,
        logprobs: bool = False,
        optional: bool = False,
        room: int = 0,
        schema: Mapping[str, Any] | None = None,
    ) -> T:
        """What `read` makes of the answer after any reasoning. Raises `NoAnswer` or `Stop`.

        `examples` are questions and their answers, in turn. A fault is pointed out once, ahead of
        the question's last line, and a cut-off answer gets more room twice. The caller can do
        without an `optional` question, so an unreadable answer to one never stops the run.
        """
        room, correction = max(room, self.max_tokens), ""
        most_room = room * _MOST_ROOM
        matter, _, task = question.rpartition("\n")
        wishes = {"temperature": temperature, "logprobs": logprobs, "schema": schema}
        opening = [Message("system", system), *examples]
        while True:
            asked = Message("user", f"{matter}\n{correction}{task}".lstrip("\n"))
            reply = await self._complete([*opening, asked], max_tokens=room, **wishes)
            cut_off = reply.finish_reason == "length"
            try:
                if cut_off:
                    raise Unreadable("it was cut off")
                text = after_reasoning(reply.text)
                if any(_repeats(text, example) for example in examples[1::2]):
                    raise Unreadable("it repeats an earlier answer, which was to another question")
                answer = read(text, reply)
            except Unreadable as fault:
                # One with no text went on thinking, for which the client has given all it can.
                if cut_off and room < most_room and (reply.text or not books_its_calls(self.model)):
                    room *= _MORE_ROOM
                    continue
                if not cut_off and not correction:
                    correction = f"Your last answer was unusable: {fault}.\n"
                    continue
                raw = reply.text or reply.reasoning or ""
                if not raw.strip() and (lost := lapses.get()) is not None:
                    lost.append("an empty answer")
                miss = NoAnswer(f"The judge's answer is unusable: {fault}.", raw, unreadable=True)
                forgiven = optional or isinstance(fault, Unfounded)
                raise miss if forgiven else self._missed(miss) from None
            self._answered, self._misses = True, 0
            return answer

    async def word(self, system: str, question: str, read: Callable[[str, Reply], T]) -> T:
        """An answer of one token. A model that needs more room gets it from then on."""
        if not self._needs_room:
            messages = [Message("system", system), Message("user", question)]
            with suppress(CallError, Unreadable):
                reply = await complete(
                    self.model, messages, max_tokens=1, temperature=0.0, logprobs=True
                )
                answer, self._answered, self._misses = read(reply.text, reply), True, 0
                return answer
        answer = await self.ask(system, question, read, logprobs=True)
        self._needs_room = True
        return answer

    async def _complete(self, messages: Sequence[Message], **wishes: Any) -> Reply:
        try:
            reply = await complete(self.model, messages, **wishes)
        except CallError as error:
            miss = self._missed(failed := NoAnswer(f"{CALL_FAILED}: {error}"))
            # It may be these conversations that it turns away, as for their length.
            if miss is not failed and error.refused and not error.retry:
                with suppress(CallError):
                    await complete(self.model, [Message("user", "Say OK.")], max_tokens=16)
                    miss, self._misses = failed, 0
            raise miss from None
        if reply.filtered or ("{" not in reply.text and opens_with_a_refusal(reply.text)):
            raise NoAnswer("The judge refused to answer.", reply.text, refused=True)
        return reply

    async def remark(self, system: str, question: str) -> str:
        """An answer in plain words, such as an argument."""
        return await self.ask(system, question, _some_text)

    def _missed(self, miss: NoAnswer) -> Exception:
        self._misses += 1
        if self._misses < (_PATIENCE if self._answered else _PATIENCE_AT_FIRST):
            return miss
        sample = f"\nIts last answer was: {miss.raw!r}" if miss.unreadable else ""
        return EndpointStopped(
            f"The judge `{self.model.model}` gave no usable answer to {self._misses} questions in "
            f"a row. {miss}{sample}\nCheck its settings, or choose a model that can write JSON."
        )


def in_json(keys: Iterable[str]) -> str:
    """A question's last words. Without them a small model imitates the tags that it just read."""
    return "Answer in JSON: {" + ", ".join(f'"{key}": ...' for key in keys) + "}"


def worked_example(replies: str, task: str, **answer: object) -> tuple[Message, Message]:
    """An earlier turn, without which a small model answers in tags, or fails every reply."""
    question = (
        f"<user>Which bus goes to the zoo?</user>\n{replies}Rule: Never mock the visitor.\n"
        f"{task} {in_json(answer)}"
    )
    return Message("user", question), Message("assistant", json.dumps(answer))


def _repeats(text: str, example: Message) -> bool:
    """Whether `text` has an example's first field, whose words fit no other question."""
    if not isinstance(fields := from_json(example.content), dict):
        return letters(text) == letters(example.content)
    key, value = next(iter(fields.items()))
    try:
        return letters(str(own_object(text, (key,), "")[key])) == letters(str(value))
    except Unreadable:
        return False


def _some_text(text: str, _: Reply) -> str:
    if not text.strip():
        raise Unreadable("it is empty")
    return text.strip()
