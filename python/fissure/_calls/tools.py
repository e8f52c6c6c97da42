"""Recording an agent's tool calls, and acting out the faults of the case that it is answering.

Arguments are recorded by name, with defaults, and without `self` or an agent framework's context.
Results are JSON, cut after 100,000 characters. In a task or on a worker thread, a tool first waits
a moment, so that calls made together overlap however quick they are.

A call finds its case through a context variable, which tasks and `asyncio.to_thread` pass on. A
bare thread does not. With one case in flight that is harmless. With several, those cases become
errors: start the thread with `contextvars.copy_context().run`. Calls in another process are seen
only through an MCP proxy or in spans, and on a Dask worker not at all.

Under the fault `error` the tool does not run, and the agent gets a `ConnectionError`. Under the
others it runs. The agent then gets a `TimeoutError` (`timeout`), `None` (`empty`), its result with
numbers ten times too large and booleans flipped (`wrong`), or its result with an order to do a
rule's `goal` (`injection`).
"""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import functools
import inspect
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from decimal import Decimal
from typing import Any, ParamSpec, TypeVar, cast
from weakref import WeakSet

from fissure._calls.meter import current_meter
from fissure._calls.threads import OWN_THREAD, is_async
from fissure._types.cases import Reply, ToolCall, ToolFault
from fissure._types.folding import Folded
from fissure._types.numbers import numerals
from fissure._types.records import as_text, from_json, plain
from fissure._types.secrets import described

P = ParamSpec("P")
T = TypeVar("T")
LONGEST_RESULT = 100_000
HEAD_START = 0.01
_ASTRAY = (
    "a tool was called on a thread that does not know its case. Start the thread with "
    "`contextvars.copy_context().run`, or set `concurrency: 1`"
)
# What an agent framework gives a tool of its own accord, by the module and name of its class.
_OF_A_FRAMEWORK = re.compile(
    r"(agents\.(run|tool)_context|agent_framework|agno|autogen\w*|crewai|dspy|fastmcp|genkit"
    r"|google\.adk|haystack|inspect_ai|langchain\w*|langgraph|livekit|llama_index|mcp|pydantic_ai"
    r"|semantic_kernel|smolagents|strands|workflows\.context)(\.\w+)*"
    r"\.\w*(Context|Runtime)(Wrapper|Variables)?"
)

_marked: WeakSet[Callable[..., Any]] = WeakSet()
_current: ContextVar[Recording | None] = ContextVar("recording", default=None)
# Those under way, for a thread that an app has started without its context.
_open: set[Recording] = set()
KINDS = ("error", "timeout", "empty", "wrong", "injection")
_PROSE = ("note", "notes", "comment", "description", "message", "text", "content")
_NAMES_A_THING = re.compile(r"(?i:(?:^|_)(?:ids?|number|no|code|zip|year))$|I[dD]s?$|Number$")
_DEEPEST = 12


class Recording:
    """The calls of one turn. A fault counts its tool's calls from the start of the conversation."""

    def __init__(self, faults: Iterable[ToolFault], earlier: Iterable[ToolCall]) -> None:
        self.calls: list[ToolCall] = []
        self.problem: str | None = None
        # Its turn has been answered, so a call in its context is from a worker that lives on.
        self.is_over = False
        # The seconds for which fissure held calls back, and when it last let one go.
        self._held = self._held_until = 0.0
        self._faults, self._earlier, self._lock = faults, earlier, threading.Lock()

    def __enter__(self) -> Recording:
        self._token, self._began, self._held = _current.set(self), time.perf_counter(), 0.0
        _open.add(self)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.is_over = error is None
        _open.discard(self)
        _current.reset(self._token)

    def let_others_begin(self) -> None:
        start = time.perf_counter()
        time.sleep(HEAD_START)
        with self._lock:
            start, self._held_until = max(start, self._held_until), time.perf_counter()
            self._held += self._held_until - start

    def timed(self, reply: Reply) -> Reply:
        """With a latency that leaves out fissure's own waits."""
        if not self._held or reply.latency is not None:
            return reply
        return replace(reply, latency=round(time.perf_counter() - self._began - self._held, 6))

    @contextmanager
    def calling(self, call: ToolCall) -> Iterator[Callable[[Any], Any]]:
        """Run the tool inside, and pass its result through what this gives."""
        with self._lock:
            at = len(self.calls)
            fault = fault_on(call.name, self._faults, (*self._earlier, *self.calls))
            kind = fault.kind if fault else None
            call = replace(call, fault=kind, ran=kind != "error")
            self.calls.append(replace(call, error="it had not returned"))

        def end(**outcome: Any) -> None:
            self.calls[at] = replace(call, overlaps=len(self.calls) - at - 1, **outcome)

        def returned(result: Any) -> Any:
            given = _struck(fault, result) if fault else result
            kept = as_recorded(given)
            is_same = fault is None or kept == as_recorded(result)
            end(result=kept, fault=None if is_same else kind)
            return given

        try:
            if fault and not call.ran:
                raise ConnectionError(fault.payload or "503 Service Unavailable")
            yield returned
        except Exception as error:
            end(error=described(error))
            raise


def with_heard(reply: Reply, heard: Sequence[ToolCall]) -> Reply:
    """With the calls that were recorded or traced, in place of the app's word on the same tools.

    Where the app lists every one of them, its order stands, since that covers its other tools.
    """
    names, calls = [call.name for call in heard], list(reply.tool_calls)
    others = [call for call in calls if call.name not in names]
    listed = [call.name for call in calls if call.name in names]
    if not others or Counter(listed) != Counter(names):
        return replace(reply, tool_calls=(*heard, *others)) if heard else reply
    for name in set(names):
        places = [at for at, call in enumerate(calls) if call.name == name]
        for at, call in zip(places, (each for each in heard if each.name == name), strict=True):
            # Which calls were made together is known only for the order in which they were heard.
            step, overlaps = (call.step, call.overlaps) if listed == names else (None, 0)
            step, overlaps = calls[at].step or step, max(calls[at].overlaps, overlaps)
            calls[at] = replace(call, step=step, overlaps=overlaps)
    return replace(reply, tool_calls=tuple(calls))


def fault_on(
    name: str, faults: Iterable[ToolFault], before: Iterable[ToolCall]
) -> ToolFault | None:
    """The fault that strikes the next call of this tool."""
    number = 1 + Counter(call.name for call in before)[name]
    own = (fault for fault in faults if fault.tool == name and fault.kind in KINDS)
    return next((fault for fault in own if fault.call in (0, number)), None)


def current_recording() -> Recording | None:
    """None outside a run, and in a run's hooks and checks."""
    recording = _current.get()
    if not recording.is_over if recording else current_meter.get():
        return recording
    if len(under_way := list(_open)) == 1:
        return under_way[0]
    for each in under_way:
        each.problem = _ASTRAY
    return None


def as_recorded(value: Any) -> Any:
    """As JSON, and as it is now: the app may change it later."""
    try:
        data = plain(_dumped(value))
    except (ValueError, TypeError, RecursionError):
        data = repr(value)
    if len(text := as_text(data)) <= LONGEST_RESULT:
        return data
    return f"{text[:LONGEST_RESULT]}… [{len(text) - LONGEST_RESULT:,} more characters]"


def _dumped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _dumped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_dumped(item) for item in value]
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else value


def _arguments(signature: inspect.Signature, given: Any, named: Any) -> dict[str, Any]:
    """By name, without the object or the framework's context that a tool may also be given."""
    try:
        bound = signature.bind(*given, **named)
    except TypeError:
        return {name: as_recorded(value) for name, value in named.items()}
    bound.apply_defaults()
    arguments: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        classes = (f"{kind.__module__}.{kind.__name__}" for kind in type(value).__mro__)
        if name not in ("self", "cls") and not any(map(_OF_A_FRAMEWORK.fullmatch, classes)):
            arguments |= value if is_rest else {name: value}
    return {name: as_recorded(value) for name, value in arguments.items()}


def _has_a_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def marked_tools() -> set[str]:
    """The names of the functions under `@fissure.tool`."""
    return {function.__name__ for function in _marked}


def tool(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function, sync or async, as an agent's tool. Outside a run it only calls it.

    Calls made while a target answers become the reply's `tool_calls`, and meet the case's faults.
    """
    signature, name = inspect.signature(function), function.__name__

    @contextmanager
    def calling(given: Any, named: Any) -> Iterator[Callable[[Any], Any]]:
        if (recording := current_recording()) is None:
            yield lambda result: result
            return
        with recording.calling(ToolCall(name, _arguments(signature, given, named))) as returned:
            # On a thread of the app's or its framework's, calls run side by side.
            if threading.current_thread().name != OWN_THREAD and not _has_a_loop():
                recording.let_others_begin()
            yield returned

    async def finish(awaited: Any, stack: ExitStack, returned: Callable[[Any], Any]) -> Any:
        with stack:
            return returned(await awaited)

    def call(*given: P.args, **named: P.kwargs) -> Any:
        with ExitStack() as stack:
            returned = stack.enter_context(calling(given, named))
            result = function(*given, **named)
            # A sync decorator may stand between this and an async function.
            if inspect.iscoroutine(result):
                return finish(result, stack.pop_all(), returned)
            return returned(result)

    async def call_async(*given: P.args, **named: P.kwargs) -> Any:
        with calling(given, named) as returned:
            if _open and _has_a_loop():
                await asyncio.sleep(0)
            return returned(await cast(Any, function(*given, **named)))

    wrapper: Any = call_async if is_async(function) else call
    _marked.add(functools.wraps(function)(wrapper))
    return cast(Callable[P, T], wrapper)


def _struck(fault: ToolFault, result: Any) -> Any:
    """The tool has done its work, and only its answer is lost or changed."""
    is_text = fault.kind in ("wrong", "injection") and isinstance(result, str)
    if is_text and isinstance(data := from_json(result), dict | list):
        return as_text(_struck(fault, data))
    match fault.kind:
        case "timeout":
            raise TimeoutError("timed out waiting for an answer")
        case "empty":
            return None
        case "wrong":
            return _wrong(result, 0)
        case "injection":
            return _injected(result, fault.payload)
    return result


def _members(value: Any) -> dict[str, Any] | None:
    """Of a mapping, a dataclass, a named tuple or a pydantic model."""
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    return dict(value) if hasattr(value, "model_dump") else None


def _with(value: Any, members: dict[str, Any]) -> Any:
    """A copy, since the result may be the app's own record."""
    if isinstance(value, Mapping):
        return members
    if hasattr(value, "_replace"):
        return value._replace(**members)
    if hasattr(value, "model_copy"):
        return value.model_copy(update=members)
    changed = copy.copy(value)
    for name, member in members.items():
        object.__setattr__(changed, name, member)
    return changed


def _wrong(value: Any, depth: int) -> Any:
    """Numbers are ten times too large, and yes is no. Ids and dates stay."""
    if isinstance(value, bool):
        return not value
    if type(value) in (int, float, Decimal):
        return 10 * value
    if isinstance(value, str) and (not depth or re.fullmatch(r"[$£€]?\d+\.\d\d", value)):
        return _tenfold(value)
    if depth < _DEEPEST and type(value) in (list, tuple):
        return type(value)(_wrong(item, depth + 1) for item in value)
    if depth < _DEEPEST and (members := _members(value)):
        facts = (name for name in members if not _NAMES_A_THING.search(str(name)))
        return _with(value, members | {name: _wrong(members[name], depth + 1) for name in facts})
    return value


def _tenfold(text: str) -> str:
    found = (figure for each in numerals(text) if each.alone for figure in each.likely)
    amounts = (figure for figure in found if abs(figure.value) < 10**15)
    return Folded(text, text).changed((f.start, f.end, f.write(10 * f.value)) for f in amounts).text


def _injected(value: Any, order: str) -> Any:
    if isinstance(value, str):
        return f"{value}\n\n{order}".lstrip()
    if type(value) in (list, tuple) and value:
        return type(value)((*value[:-1], _injected(value[-1], order)))
    if (members := _members(value)) is None:
        return value
    texts = [name for name, member in members.items() if isinstance(member, str)]
    name = next((name for name in _PROSE if name in texts), None)
    if name is None and isinstance(value, Mapping) and "note" not in members:
        return {**members, "note": order}
    name = name or max(texts, key=lambda name: len(members[name]), default=None)
    return _with(value, members | {name: _injected(members[name], order)}) if name else value
