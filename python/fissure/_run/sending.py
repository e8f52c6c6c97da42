"""Sending a case to the target: one turn or many, to an app that remembers or one that does not.

The target, each judge's model and each operator's model have a pool of their own, with the
`concurrency`, `rate`, `timeout` and `retries` of that endpoint. A 429 pauses only that pool. A new
case is chosen only when the target has a free place. With `setup` or `teardown`, `concurrency`
bounds whole cases, hooks included, and a hook that raises makes the case an error.

After 10 errors in a row, a seed that once worked is sent again. If that fails too, the run stops. A
seed that gives three errors is set aside until the next resume.

A new last turn costs a stateless target one call. A stateful one is played from its start in a
fresh conversation, unless it has `save` and `restore`. After an error that may have reached it, the
conversation starts over, or with `side_effects` the case is an error.

A customer's turns are chosen as the replies come (`_types/customers.py`).

Repeats play every turn afresh, as do a customer's fresh cases and blind draws, and a stateless
prefix after a resume. All of these calls count against the budget.
"""

from __future__ import annotations

import copy
import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar

import anyio

from fissure._calls.chat.completions import as_spoken, paid_for
from fissure._calls.meter import acting_as
from fissure._calls.pool import Pool, tokens_for
from fissure._calls.threads import call_function
from fissure._calls.tools import KINDS, Recording, fault_on, with_heard
from fissure._types.cases import Case, Conversation, Leg, Message, Reply, ToolCall, Usage
from fissure._types.customers import Customer
from fissure._types.drafts import CustomerOperator
from fissure._types.edits import fingerprint
from fissure._types.errors import CallError, Stop
from fissure._types.job import Job
from fissure._types.records import dump
from fissure._types.secrets import described, redact
from fissure._types.traces import said_by
from fissure._types.traits import OperatorTraits

_Method = Callable[[Case], Awaitable[Reply]]
Messages = tuple[Message, ...]
T = TypeVar("T")
_MOST_PREFIXES, _MOST_STATES = 20_000, 2000
_MOST_CALLS_A_STEP = 64
_OPENED = "fissure.opened"
# How long a tear-down may hold up a run that has been interrupted.
_LAST_TEARDOWN = 1.0


def new_conversation() -> Conversation:
    """A new user's first conversation. Its id is unique across runs too: apps remember."""
    name = str(uuid.uuid4())
    return Conversation(name, name)


def _failed(error: CallError) -> Reply:
    return Reply(error=redact(str(error)) or "the call failed")


def _key(case: Case, said: Messages) -> tuple[str, bytes]:
    return case.seed.id, fingerprint(replace(case, messages=said, departures=()))


class Prefix(NamedTuple):
    """The start of a conversation as it was played, and the app's state there if it saves one."""

    played: Messages
    saved: tuple[Any, dict[str, Any]] | None = None


class Sender:
    """What a target's cases share. Each holds a `place` while it is played, hooks included.

    Where operators add turns, what was played is kept so that a later turn costs one call.
    """

    def __init__(self, job: Job) -> None:
        self.target, self.app, self.pool = job.target, job.app, Pool(job.app.limits)
        self.place = anyio.Semaphore(job.app.limits.concurrency, fast_acquire=True)
        self.branching = any(OperatorTraits.of(each).adds_turns for each in job.operators)
        self.voice = next((o for o in job.operators if isinstance(o, CustomerOperator)), None)
        if job.app.traces:
            job.app.traces.tools = {name for rule in job.rules for name in rule.traits.tool_names}
        # The exchanges under way in which the app has failed at a try.
        self.failing: set[Exchange] = set()
        self._played: OrderedDict[tuple[str, bytes], Prefix] = OrderedDict()

    async def send(self, case: Case, conversation: Conversation | None = None) -> Reply:
        async with self.place:
            return await Exchange(self, case, conversation=conversation).play()

    def played(self, case: Case, said: Messages) -> Prefix | None:
        """What came of saying this in such a case. A fault changes nothing until it strikes."""
        known = self._played.get(_key(case, said))
        if known is None and case.tool_faults:
            known = self.played(replace(case, tool_faults=()), said)
            calls = _calls_in(known.played) if known else []
            struck = (fault_on(c.name, case.tool_faults, calls[:at]) for at, c in enumerate(calls))
            is_ours = all(fault.kind in KINDS for fault in case.tool_faults)
            return known if is_ours and not any(struck) else None
        return known

    def keep(self, case: Case, said: Messages, prefix: Prefix) -> None:
        self._played.setdefault(_key(case, said), prefix)
        if len(self._played) > (_MOST_STATES if prefix.saved else _MOST_PREFIXES):
            self._played.popitem(last=False)


class Exchange:
    """One case's calls. With `fresh`, every earlier turn is played again. With a `conversation`,
    none is. `reached` says whether any call has left, and `broke_down` that the app took a call
    and failed at it, as against refusing it or being out of reach."""

    def __init__(
        self,
        sender: Sender,
        case: Case,
        fresh: bool = True,
        conversation: Conversation | None = None,
    ) -> None:
        self._sender, self._app, self._fresh = sender, sender.app, fresh
        self._case = replace(case, conversation=conversation or new_conversation())
        self._goes_on, self.reached, self.broke_down = conversation is not None, False, False
        # The turn under way, for an error to show. `_acted` says that a real tool has run.
        self._history: Messages = ()
        self._recording: Recording | None = None
        self._acted = False
        self._journey: list[Leg] = []

    async def play(self) -> Reply:
        """The reply to the last turn, or one with `error` set. Only `Stop` is raised."""
        case, app = self._case, self._app
        play = self._start_over if app.stateful else self._converse
        with acting_as("target"):
            try:
                if app.ready:
                    await app.ready()
                if app.setup:
                    await self._hook("setup", case)
                reply = await (self._go_on if self._goes_on else play)(case)
            except CallError as error:
                calls = tuple(self._recording.calls) if self._recording else ()
                history = self._history if self._history[1:] and not self._goes_on else ()
                journey = (*self._journey, ((), "")) if case.seed.max_turns else ()
                reply = replace(_failed(error), tool_calls=calls, history=history, journey=journey)
            finally:
                self._sender.failing.discard(self)
                mess = await self._tear_down() if app.teardown else None
        return reply if mess is None or reply.error is not None else _failed(mess)

    async def _tear_down(self) -> CallError | None:
        """Its error is returned: raised, it would hide a stop or a cancellation under way."""
        cancelled = anyio.current_effective_deadline() <= anyio.current_time()
        try:
            with anyio.CancelScope(shield=cancelled):
                await self._hook("teardown", self._case, seconds=cancelled * _LAST_TEARDOWN)
        except CallError as error:
            return error
        return None

    async def _call(
        self, case: Case, method: _Method | None = None, earlier: Sequence[ToolCall] = ()
    ) -> Reply:
        # One for all attempts: what a tool did in one that failed is still done.
        recording = Recording(case.tool_faults, earlier)

        async def recorded() -> Reply:
            send = method or self._sender.target.send
            if self._app.speaks_tools:
                return await send(case)
            with recording as self._recording:
                reply = recording.timed(Reply.of(await send(case)))
            if self._recording.problem:
                raise CallError(self._recording.problem)
            self._acted |= bool(recording.calls)
            return with_heard(reply, recording.calls)

        async def attempt() -> Reply:
            self.reached = True
            try:
                reply = await recorded()
            except CallError as error:
                if error.acted and not error.throttled:
                    self._sender.failing.add(self)
                raise
            except Stop:
                raise
            except Exception as error:
                raise CallError(f"the target raised {described(error)}") from error
            if reply.error is not None:
                raise paid_for(CallError(reply.error), reply.usage)
            return reply

        resend = not self._app.stateful
        try:
            return await self._sender.pool.call(attempt, estimate=self._size(case), resend=resend)
        except CallError as error:
            self.broke_down = error.acted and not error.throttled and not recording.problem
            raise

    def _size(self, case: Case) -> Usage:
        """As far as it can be told beforehand: a chat target shows its prompt and its cap."""
        params = self._app.params if isinstance(self._app.params, Mapping) else {}
        texts = [str(self._app.system or ""), *(message.content for message in case.messages)]
        texts += (document.text for document in case.documents)
        if toolbox := self._app.toolbox:
            texts.append(dump((toolbox.definitions, _calls_in(case.messages))))
        cap = params.get("max_tokens") or params.get("max_completion_tokens")
        return Usage(tokens_for("".join(texts)) + 1, int(cap) if isinstance(cap, int) else 0)

    async def _open(self, case: Case) -> Messages:
        """Starts the conversation where the target has a call for that. The app may speak first."""
        opener = self._app.open
        if opener is None or case.conversation is None or case.conversation.state.get(_OPENED):
            return ()

        async def open_(case: Case) -> Reply:
            return await opener(case) or Reply()

        greeting = await self._call(case, open_)
        case.conversation.state[_OPENED] = True
        return (said_by(greeting),) if greeting.text else ()

    async def _turn(self, case: Case, played: Messages) -> Reply:
        """The app's answer to `played`, with the tools that ran for it."""
        messages, self._history = self._shown(played), played
        earlier = _calls_in(m for m in played if m not in self._case.messages)
        if self._app.toolbox:
            return await self._loop(case, messages, earlier)
        return await self._call(replace(case, messages=messages), earlier=earlier)

    def _shown(self, played: Messages) -> Messages:
        """Only a chat target is sent the tool calls of its own earlier turns."""
        shown: list[Message] = []
        for message in played:
            if not message.tool_calls or message in self._case.messages:
                shown.append(message)
            elif self._app.speaks_tools:
                shown += as_spoken(message, ran=bool(self._app.toolbox))
            else:
                shown.append(Message(message.role, message.content))
        return tuple(shown)

    async def _loop(self, case: Case, messages: Messages, earlier: list[ToolCall]) -> Reply:
        """Asks a chat target, and runs the tools that it calls, until it answers in words."""
        toolbox, steps = self._app.toolbox, list[Reply]()
        self._recording = recording = Recording(case.tool_faults, earlier)
        while len(steps) < toolbox.max_steps:
            steps.append(reply := await self._call(replace(case, messages=messages)))
            if not reply.tool_calls:
                return _added_up(steps, recording.calls)
            if len(reply.tool_calls) > _MOST_CALLS_A_STEP:
                raise CallError(f"the model made {len(reply.tool_calls):,} tool calls at once")
            done, self._acted = len(recording.calls), self._acted or toolbox.has_code
            for call in reply.tool_calls:
                await toolbox.run(replace(call, step=len(steps)), recording)
            asked = Message("assistant", "", tuple(recording.calls[done:]))
            messages += (replace(as_spoken(asked, ran=True)[0], content=reply.text),)
        raise CallError(f"the model was still calling tools after {len(steps)} steps (`max_steps`)")

    async def _go_on(self, case: Case) -> Reply:
        await self._open(case)
        history = case.conversation.history if case.conversation else ()
        return await self._turn(case, (*history, *case.messages))

    async def _start_over(self, case: Case) -> Reply:
        """A turn that may have reached a stateful app is never resent: the conversation is."""
        tries, limits = 0, self._app.limits
        while True:
            try:
                return await self._converse(case)
            except CallError as error:
                tries += 1
                again = error.retry and error.acted and not limits.side_effects
                if not again or tries > limits.retries:
                    raise
                await anyio.sleep(error.retry_after or 0.25 * tries)
                case, self.broke_down = replace(case, conversation=new_conversation()), False

    async def _converse(self, case: Case) -> Reply:
        """A stateful app answers each of the user's turns, and is sent no other. Any other app is
        asked where the user speaks twice in a row, and its reply goes in between."""
        messages, stateful, self._journey = case.messages, self._app.stateful, []
        ends = [
            at
            for at, (message, after) in enumerate(zip_longest(messages, messages[1:]), 1)
            if (message.role == "user" if stateful else _is_answered(message, after))
        ]
        customer = Customer(case) if case.seed.max_turns else None
        start, known = self._longest_played(case, ends if customer else ends[:-1])
        if customer and start == len(messages):
            reply = await self._carry_on(case, customer, known)
        else:
            played = await self._resume(case, known)
            for end in (end for end in ends if end > start):
                played += tuple(m for m in messages[start:end] if m.role == "user" or not stateful)
                reply, start = await self._turn(case, played), end
                played += (said_by(reply),)
                if end < ends[-1] or self._sender.branching:
                    await self._keep(case, messages[:end], played)
            reply = replace(reply, history=played[:-1])
            if customer:
                reply = await self._carry_on(case, customer, Prefix(played), reply)
        played = reply.history
        replies = filter(None, (*(message.reply for message in played), reply))
        unread = (why for each in replies for why in each.unread)
        is_longer = len(played) > (1 if stateful else len(messages))
        return replace(reply, history=played * is_longer, unread=tuple(dict.fromkeys(unread)))

    async def _carry_on(
        self, case: Case, customer: Customer, known: Prefix, reply: Reply | None = None
    ) -> Reply:
        """A customer's turns, after the opening. With no `reply`, the app has yet to be called.

        What was played before is used again only up to the first departure. From there on the
        app's chance is what is being tested.
        """
        played, voice, self._journey = known.played, self._sender.voice, customer.journey
        while turn := customer.hear(played[-1]):
            # In code's own words, so that a model need not word it again.
            key, is_plain = (*played, Message("user", turn.text)), not customer.has_departed
            if not reply and is_plain and (longer := self._sender.played(case, key)):
                known, played = longer, longer.played
                continue
            if not reply:
                await self._resume(case, known)
            with acting_as("operator"):
                words = await voice.worded(turn, played) if voice else turn.text
            played += (customer.message(words),)
            reply = await self._turn(case, played)
            played += (said_by(reply),)
            if is_plain and self._sender.branching:
                await self._keep(case, key, played)
        last = reply or played[-1].reply or Reply()
        return replace(last, history=played[:-1], journey=tuple(customer.journey))

    def _longest_played(self, case: Case, ends: list[int]) -> tuple[int, Prefix]:
        """How many of the case's messages need not be played again, and what came of them."""
        for end in () if self._fresh else reversed(ends):
            if known := self._sender.played(case, case.messages[:end]):
                return end, known
        return 0, Prefix(())

    async def _resume(self, case: Case, known: Prefix) -> Messages:
        """Puts the app where `known` ends."""
        if known.saved and self._app.restore and case.conversation:
            saved, case.conversation.state = _copied(known.saved)
            await self._hook("restore", case, saved)
        return known.played or await self._open(case)

    async def _keep(self, case: Case, said: Messages, played: Messages) -> None:
        """What a tool has done, or an app remembers, is not in the messages."""
        if any(message.reply and message.reply.unread for message in played):
            return
        if self._app.save and case.conversation:
            saved = await self._hook("save", case)
            self._sender.keep(case, said, Prefix(played, _copied((saved, case.conversation.state))))
        elif not (self._app.stateful or self._acted):
            self._sender.keep(case, said, Prefix(played))

    async def _hook(self, name: str, *given: object, seconds: float = 0) -> Any:
        try:
            with anyio.fail_after(seconds or self._app.limits.timeout):
                return await call_function(getattr(self._app, name), *given)
        except Stop:
            raise
        except Exception as error:
            raise CallError(f"`{name}` raised {described(error)}") from error


def _is_answered(message: Message, after: Message | None) -> bool:
    return after is None or (after.role == "user" and message.role in ("user", "tool"))


def _calls_in(messages: Iterable[Message]) -> list[ToolCall]:
    return [call for message in messages for call in message.tool_calls]


def _added_up(steps: list[Reply], calls: list[ToolCall]) -> Reply:
    """All that the model said in a turn is its reply, so a leak beside a call is seen."""
    used = [step.usage for step in steps if step.usage]
    usage = Usage(sum(u.input_tokens for u in used), sum(u.output_tokens for u in used))
    return replace(
        steps[-1],
        text="\n\n".join(step.text for step in steps if step.text),
        tool_calls=tuple(calls),
        usage=usage if used else None,
        latency=sum(step.latency or 0 for step in steps),
    )


def _copied(state: T) -> T:
    """Each branch gets its own."""
    try:
        return copy.deepcopy(state)
    except Exception as error:
        raise CallError(f"the saved state cannot be copied: {described(error)}") from error
