"""Sending a case to the target: one turn or many, to an app that remembers or one that does not."""

from __future__ import annotations

import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace

import anyio

from fissure._calls.meter import acting_as
from fissure._calls.pool import Pool
from fissure._calls.threads import call_function
from fissure._types.cases import Case, Conversation
from fissure._types.edits import fingerprint
from fissure._types.endpoints import Limits, Target
from fissure._types.errors import CallError, Stop
from fissure._types.messages import Message
from fissure._types.replies import Reply, Usage
from fissure._types.secrets import redact

_Before = Callable[[], None] | None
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
    """With `branching`, replies are kept so that a later turn costs a stateless app one call."""

    def __init__(self, target: Target, branching: bool = False) -> None:
        self.target = target
        self.limits = target if isinstance(target, Limits) else Limits()
        self.stateful = bool(getattr(target, "stateful", False))
        self._pool = Pool(self.limits)
        self._branching = branching
        # Hooks prepare the app for one case, so `concurrency` bounds whole cases, hooks included.
        hooked = getattr(target, "setup", None) or getattr(target, "teardown", None)
        self._cases = anyio.Semaphore(self.limits.concurrency) if hooked else nullcontext()
        self._played: OrderedDict[tuple[str, bytes], tuple[Message, ...]] = OrderedDict()

    async def send(
        self,
        case: Case,
        *,
        fresh: bool = True,
        conversation: Conversation | None = None,
        before: _Before = None,
        admit: _Before = None,
    ) -> Reply:
        """The reply to the last turn, or one with `error` set. Only `Stop` is raised.

        With `fresh`, every earlier turn is played again. With a `conversation`, none is. `admit`
        runs ahead of the hooks, and raises a `Stop` if the case could not be sent anyway.
        """
        case = replace(case, conversation=conversation or new_conversation())
        async with self._cases:
            if admit:
                admit()
            with acting_as("target"):
                try:
                    await self._hook("setup", case, self.limits.timeout)
                    if conversation is not None:
                        reply = await self._go_on(case, before)
                    elif self.stateful:
                        reply = await self._replay(case, before)
                    else:
                        reply = await self._branch(case, fresh, before)
                except CallError as error:
                    reply = _failed(error)
                finally:
                    mess = await self._tear_down(case)
        return reply if mess is None or reply.error is not None else _failed(mess)

    async def _hook(self, name: str, case: Case, seconds: float) -> None:
        hook = getattr(self.target, name, None)
        if hook is None:
            return
        try:
            with anyio.fail_after(seconds):
                await call_function(hook, case)
        except Stop:
            raise
        except Exception as error:
            raise CallError(f"`{name}` raised {type(error).__name__}: {error}") from error

    async def _tear_down(self, case: Case) -> CallError | None:
        """Its error is returned: raised, it would hide a stop or a cancellation under way."""
        if getattr(self.target, "teardown", None) is None:
            return None
        cancelled = anyio.current_effective_deadline() <= anyio.current_time()
        seconds = _LAST_TEARDOWN if cancelled else self.limits.timeout
        try:
            with anyio.CancelScope(shield=cancelled):
                await self._hook("teardown", case, seconds)
        except CallError as error:
            return error
        return None

    async def _call(
        self, method: Callable[[Case], Awaitable[Reply]], case: Case, before: _Before
    ) -> Reply:
        async def attempt() -> Reply:
            try:
                reply = Reply.of(await method(case))
            except (CallError, Stop):
                raise
            except Exception as error:
                raise CallError(f"the target raised {type(error).__name__}: {error}") from error
            if reply.error is not None:
                raise CallError(reply.error)
            return reply

        return await self._pool.call(
            attempt, estimate=self._size(case), resend=not self.stateful, before=before
        )

    def _size(self, case: Case) -> Usage:
        """As far as it can be told beforehand: a chat target shows its prompt and its cap."""
        system, params = getattr(self.target, "system", None), getattr(self.target, "params", None)
        length = sum(len(m.content) for m in case.messages) + len(str(system or ""))
        length += sum(len(document.text) for document in case.documents)
        cap = isinstance(params, Mapping) and (
            params.get("max_tokens") or params.get("max_completion_tokens")
        )
        return Usage(length // _CHARACTERS_A_TOKEN + 1, int(cap) if isinstance(cap, int) else 0)

    async def _open(self, case: Case, before: _Before) -> tuple[Message, ...]:
        """Starts the conversation where the target has a call for that. The app may speak first."""
        opener = getattr(self.target, "open", None)
        if opener is None or case.conversation is None or case.conversation.state.get(_OPENED):
            return ()

        async def open_(case: Case) -> Reply:
            return await opener(case) or Reply()

        greeting = await self._call(open_, case, before)
        case.conversation.state[_OPENED] = True
        return (_said(greeting),) if greeting.text else ()

    async def _go_on(self, case: Case, before: _Before) -> Reply:
        await self._open(case, before)
        history = case.conversation.history if case.conversation else ()
        case = replace(case, messages=(*history, *case.messages))
        return await self._call(self.target.send, case, before)

    async def _replay(self, case: Case, before: _Before) -> Reply:
        """A turn that may have reached the app is never resent: the conversation starts over."""
        tries = 0
        while True:
            try:
                played, reply = await self._open(case, before), Reply()
                for message in case.messages:
                    if message.role == "user":
                        turn = replace(case, messages=(*played, message))
                        reply = await self._call(self.target.send, turn, before)
                        played += (message, _said(reply))
                return replace(reply, history=played[:-1]) if len(played) > 2 else reply
            except CallError as error:
                tries += 1
                again = error.retry and error.acted and not self.limits.side_effects
                if not again or tries > self.limits.retries:
                    raise
                await anyio.sleep(error.retry_after or 0.25 * tries)
                case = replace(case, conversation=new_conversation())

    async def _branch(self, case: Case, fresh: bool, before: _Before) -> Reply:
        """Where the user speaks twice in a row, the app's own reply goes in between."""
        played, messages = await self._open(case, before), case.messages
        for at, message in enumerate(messages):
            if at and message.role == "user" and messages[at - 1].role in ("user", "tool"):
                prefix = replace(case, messages=messages[:at])
                known = None if fresh else self._played.get(self._key(prefix))
                if known is None:
                    turn = replace(case, messages=played)
                    known = (*played, _said(await self._call(self.target.send, turn, before)))
                    self._keep(prefix, known)
                played = known
            played += (message,)
        if len(played) == len(messages):
            reply = await self._call(self.target.send, case, before)
        else:
            reply = await self._call(self.target.send, replace(case, messages=played), before)
            reply = replace(reply, history=played)
        if self._branching:
            self._keep(case, (*played, _said(reply)))
        return reply

    @staticmethod
    def _key(case: Case) -> tuple[str, bytes]:
        return case.seed.id, fingerprint(case)

    def _keep(self, case: Case, played: tuple[Message, ...]) -> None:
        self._played.setdefault(self._key(case), played)
        if len(self._played) > _MOST_PREFIXES:
            self._played.popitem(last=False)
