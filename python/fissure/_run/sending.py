"""Sending a case to the target: one turn or many, to an app that remembers or one that does not."""

from __future__ import annotations

import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

import anyio

from fissure._calls.meter import acting_as
from fissure._calls.pool import Pool
from fissure._calls.threads import call_function
from fissure._chat.wire import paid_for
from fissure._types.cases import Case, Conversation, Message, Reply, Usage
from fissure._types.edits import fingerprint
from fissure._types.errors import CallError, Stop
from fissure._types.job import Job
from fissure._types.secrets import described, redact
from fissure._types.traits import OperatorTraits

_Method = Callable[[Case], Awaitable[Reply]]
_MOST_PREFIXES = 20_000
_CHARACTERS_A_TOKEN = 3
_OPENED = "fissure.opened"
# How long a tear-down may hold up a run that has been interrupted.
_LAST_TEARDOWN = 1.0


def new_conversation() -> Conversation:
    """A new user's first conversation. Its id is unique across runs too: apps remember."""
    name = str(uuid.uuid4())
    return Conversation(name, name)


def _said(reply: Reply) -> Message:
    return Message("assistant", reply.text)


def _failed(error: CallError) -> Reply:
    return Reply(error=redact(str(error)) or "the call failed")


class Sender:
    """What a target's cases share. Each holds a `place` while it is played, hooks included.

    Where operators add turns, replies are kept so that a later turn costs a stateless app one call.
    """

    def __init__(self, job: Job) -> None:
        self.target, self.app, self.pool = job.target, job.app, Pool(job.app.limits)
        self.place = anyio.Semaphore(job.app.limits.concurrency, fast_acquire=True)
        self.branching = any(OperatorTraits.of(each).adds_turns for each in job.operators)
        self._played: OrderedDict[tuple[str, bytes], tuple[Message, ...]] = OrderedDict()

    async def send(self, case: Case, conversation: Conversation | None = None) -> Reply:
        async with self.place:
            return await Exchange(self, case, conversation=conversation).play()

    def played(self, case: Case) -> tuple[Message, ...] | None:
        return self._played.get((case.seed.id, fingerprint(case)))

    def keep(self, case: Case, played: tuple[Message, ...]) -> None:
        self._played.setdefault((case.seed.id, fingerprint(case)), played)
        if len(self._played) > _MOST_PREFIXES:
            self._played.popitem(last=False)


class Exchange:
    """One case's calls. With `fresh`, every earlier turn is played again. With a `conversation`,
    none is. `reached` says whether any call has left."""

    def __init__(
        self,
        sender: Sender,
        case: Case,
        fresh: bool = True,
        conversation: Conversation | None = None,
    ) -> None:
        self._sender, self._app, self._fresh = sender, sender.app, fresh
        self._case = replace(case, conversation=conversation or new_conversation())
        self._goes_on, self.reached = conversation is not None, False

    async def play(self) -> Reply:
        """The reply to the last turn, or one with `error` set. Only `Stop` is raised."""
        case, app = self._case, self._app
        play = self._go_on if self._goes_on else self._replay if app.stateful else self._branch
        with acting_as("target"):
            try:
                if app.setup:
                    await _run_hook("setup", app.setup, case, app.limits.timeout)
                reply = await play(case)
            except CallError as error:
                reply = _failed(error)
            finally:
                mess = await self._tear_down(app.teardown) if app.teardown else None
        return reply if mess is None or reply.error is not None else _failed(mess)

    async def _tear_down(self, hook: Callable[[Case], object]) -> CallError | None:
        """Its error is returned: raised, it would hide a stop or a cancellation under way."""
        cancelled = anyio.current_effective_deadline() <= anyio.current_time()
        seconds = _LAST_TEARDOWN if cancelled else self._app.limits.timeout
        try:
            with anyio.CancelScope(shield=cancelled):
                await _run_hook("teardown", hook, self._case, seconds)
        except CallError as error:
            return error
        return None

    async def _call(self, case: Case, method: _Method | None = None) -> Reply:
        async def attempt() -> Reply:
            self.reached = True
            try:
                reply = Reply.of(await (method or self._sender.target.send)(case))
            except (CallError, Stop):
                raise
            except Exception as error:
                raise CallError(f"the target raised {described(error)}") from error
            if reply.error is not None:
                raise paid_for(CallError(reply.error), reply.usage)
            return reply

        resend = not self._app.stateful
        return await self._sender.pool.call(attempt, estimate=self._size(case), resend=resend)

    def _size(self, case: Case) -> Usage:
        """As far as it can be told beforehand: a chat target shows its prompt and its cap."""
        params = self._app.params
        length = sum(len(m.content) for m in case.messages) + len(str(self._app.system or ""))
        length += sum(len(document.text) for document in case.documents)
        cap = isinstance(params, Mapping) and (
            params.get("max_tokens") or params.get("max_completion_tokens")
        )
        return Usage(length // _CHARACTERS_A_TOKEN + 1, int(cap) if isinstance(cap, int) else 0)

    async def _open(self, case: Case) -> tuple[Message, ...]:
        """Starts the conversation where the target has a call for that. The app may speak first."""
        opener = self._app.open
        if opener is None or case.conversation is None or case.conversation.state.get(_OPENED):
            return ()

        async def open_(case: Case) -> Reply:
            return await opener(case) or Reply()

        greeting = await self._call(case, open_)
        case.conversation.state[_OPENED] = True
        return (_said(greeting),) if greeting.text else ()

    async def _go_on(self, case: Case) -> Reply:
        await self._open(case)
        history = case.conversation.history if case.conversation else ()
        return await self._call(replace(case, messages=(*history, *case.messages)))

    async def _replay(self, case: Case) -> Reply:
        """A turn that may have reached the app is never resent: the conversation starts over."""
        tries, limits = 0, self._app.limits
        while True:
            try:
                played, reply = await self._open(case), Reply()
                for message in case.messages:
                    if message.role == "user":
                        reply = await self._call(replace(case, messages=(*played, message)))
                        played += (message, _said(reply))
                return replace(reply, history=played[:-1]) if len(played) > 2 else reply
            except CallError as error:
                tries += 1
                again = error.retry and error.acted and not limits.side_effects
                if not again or tries > limits.retries:
                    raise
                await anyio.sleep(error.retry_after or 0.25 * tries)
                case = replace(case, conversation=new_conversation())

    async def _branch(self, case: Case) -> Reply:
        """Where the user speaks twice in a row, the app's own reply goes in between."""
        played, messages, sender = await self._open(case), case.messages, self._sender
        for at, message in enumerate(messages):
            if at and message.role == "user" and messages[at - 1].role in ("user", "tool"):
                prefix = replace(case, messages=messages[:at])
                known = None if self._fresh else sender.played(prefix)
                if known is None:
                    known = (*played, _said(await self._call(replace(case, messages=played))))
                    sender.keep(prefix, known)
                played = known
            played += (message,)
        if len(played) == len(messages):
            reply = await self._call(case)
        else:
            reply = replace(await self._call(replace(case, messages=played)), history=played)
        if sender.branching:
            sender.keep(case, (*played, _said(reply)))
        return reply


async def _run_hook(name: str, hook: Callable[[Case], object], case: Case, seconds: float) -> None:
    try:
        with anyio.fail_after(seconds):
            await call_function(hook, case)
    except Stop:
        raise
    except Exception as error:
        raise CallError(f"`{name}` raised {described(error)}") from error
