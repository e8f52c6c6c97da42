"""What a plugin can do. Its optional attributes are read here, once, into typed traits."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Self

from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Limits
from fissure._types.records import listed


def _attributes(traits: type, *layers: object, private: Collection[str] = ()) -> dict[str, Any]:
    """Each of the traits' fields, from the first of a plugin's `layers` that has it.

    Only built-in plugins have the `private` ones: a user's may have such a name for another use.
    """
    is_ours = any(is_built_in(kind) for kind in type(layers[0]).__mro__ if kind is not Limits)
    names = [each.name for each in fields(traits) if is_ours or each.name not in private]
    found: dict[str, Any] = {}
    for layer, name in product(layers, names):
        if name not in found and (value := getattr(layer, name, None)) is not None:
            found[name] = value
    return found


@dataclass(frozen=True, slots=True)
class RuleTraits:
    """Of a rule's check or judge. A wrapper, such as `type: python`, has those of what it wraps.

    `name`, `description`, `secret` and `stage` fill in what the rule leaves out. The `_field` ones
    name seed fields that it reads. One that `compares` reads `case.baselines`, the replies to the
    unchanged seed, and is `not_applicable` where there are none. One that `sees_errors` also runs
    when `reply.error` is set. An `inline` check is sync and quick, so it is called on the event
    loop with no `timeout`, through `at_stage` if the rule has a stage.
    One that `forbids` looks for a value or an action that must never be there. One that
    `reads_trace` sees every turn's calls by itself. Earlier turns keep only their text and calls,
    which is too little for one that `needs_whole_reply`.
    `tool_names` are the tools that it names. `fixed_answer` is what it expects of every seed's
    reply, and `reads_part` gives the part of a reply that it looks at.
    A judge that `reviews` a rule reads the whole conversation at once, beside its other rules.
    `record` is kept in the run file, and `unmetered` marks calls that no budget can see.
    """

    name: str | None = None
    description: str = ""
    secret: Sequence[str] = ()
    stage: str | None = None
    seed_field: str | None = None
    arguments_field: str | None = None
    secret_field: str | None = None
    compares: bool = False
    forbids: bool = False
    reads_trace: bool = False
    tool_names: Sequence[str] = ()
    fixed_answer: Any = None
    reads_part: Callable[[Reply, str | None], Any] | None = None
    needs_whole_reply: bool = False
    sees_errors: bool = False
    uses_confidence: bool = False
    inline: bool = False
    at_stage: Callable[[Case, Reply, str | None], Any] | None = None
    reviews: Callable[[Any], bool] | None = None
    timeout: float | None = None
    record: Mapping[str, Any] = field(default_factory=dict)
    unmetered: bool = False

    @classmethod
    def of(cls, plugin: object) -> Self:
        layers = [plugin]
        while len(layers) < 8 and (inner := _wrapped_by(layers[-1])) is not None:
            layers.append(inner)
        found, core = _attributes(cls, *layers, private=["reviews"]), layers[-1]
        if len(layers) > 1 and not getattr(plugin, "inline", False):
            # How it is called is the wrapper's business.
            found.update(inline=False, at_stage=None)
        found["name"] = str(found.get("name") or getattr(core, "__name__", type(core).__name__))
        if inspect.isroutine(core):
            found["description"] = (inspect.getdoc(core) or "").partition("\n")[0]
        return cls(**found)


def is_about_tools(traits: RuleTraits, stage: str | None) -> bool:
    return traits.reads_trace or stage in ("tool", "arguments", "result")


def _wrapped_by(plugin: object) -> object:
    return plugin.func if isinstance(plugin, partial) else getattr(plugin, "_fissure_inner", None)


@dataclass(frozen=True, slots=True)
class OperatorTraits:
    """`Operator` and `CostlyOperator` describe the first four. The rest are the built-in ones'.

    `prepared` gives the operator for these seeds and rules, or refuses them. `domains` holds the
    values that it gives to fields. One that `situates` writes a situation for the rule aimed at.
    `for_call` gives its edits for a tool call, once the app has been seen to make it.
    """

    name: str
    limit: float | Callable[..., float] | None = None
    adds_turns: bool = False
    follows_reply: bool = False
    prepared: Callable[..., Any] | None = None
    domains: Mapping[str, Any] = field(default_factory=dict)
    situates: bool = False
    for_call: Callable[..., Any] | None = None

    @classmethod
    def of(cls, operator: object) -> Self:
        private = "prepared", "domains", "situates", "for_call"
        return cls(**_attributes(cls, operator, private=private))


@dataclass(frozen=True, slots=True)
class TargetTraits:
    """`Target` describes the hooks. The rest is what can be seen of the app from here: what each
    request asks for, the Python function behind it, and the seed fields that it is sent."""

    limits: Limits
    stateful: bool = False
    setup: Callable[[Case], Any] | None = None
    teardown: Callable[[Case], Any] | None = None
    save: Callable[[Case], Any] | None = None
    restore: Callable[[Case, Any], Any] | None = None
    open: Callable[[Case], Awaitable[Reply | None]] | None = None
    preview: Callable[[Case], object] | None = None
    model: str | None = None
    system: object = None
    params: object = None
    body: object = None
    form: object = None
    multipart: object = None
    query: object = None
    start: object = None
    call: object = None
    takes: str | None = None
    seed_fields: Collection[str] = ()
    # A chat target's: it is sent tool messages, and fissure runs its `toolbox`.
    speaks_tools: bool = False
    toolbox: Any = None
    # `ready` starts the target's servers and listeners, unless they run. `traces` hears its spans.
    ready: Callable[[], Awaitable[None]] | None = None
    traces: Any = None

    @property
    def tools(self) -> list[str]:
        """The names of the tools that a chat target's model is offered."""
        given = self.params.get("tools") if isinstance(self.params, Mapping) else None
        offered = self.toolbox.definitions if self.toolbox else self.speaks_tools and given
        named = (each.get("function", each) for each in offered or () if isinstance(each, Mapping))
        return [str(each.get("name")) for each in named]

    @classmethod
    def of(cls, target: object) -> Self:
        own: dict[str, Any] = {"limits": limits_of(target), "model": model_name(target)}
        private = "save", "restore", "toolbox", "speaks_tools", "ready", "traces"
        return cls(**_attributes(cls, target, private=private) | own)


def limits_of(endpoint: object) -> Limits:
    return endpoint if isinstance(endpoint, Limits) else Limits()


def model_name(endpoint: object) -> str | None:
    name = getattr(endpoint, "model", None)
    return name if isinstance(name, str) else None


def is_model(plugin: object) -> bool:
    return callable(getattr(plugin, "complete", None)) and not isinstance(plugin, type)


def books_its_calls(model: object) -> bool:
    return getattr(type(model), "books_its_calls", False)


def is_built_in(code: object) -> bool:
    """Whether a class or function, or an object's class, is fissure's own."""
    return (getattr(code, "__module__", None) or "").startswith("fissure.")


def parts_of(plugin: object) -> Iterator[tuple[object, object]]:
    """Each object that `plugin` holds, once, with the plugin that holds it.

    Of an object that is no dataclass, only the endpoints and judges are followed: the rest may be
    a whole neural network.
    """
    seen: set[int] = set()
    waiting: deque[tuple[object, object]] = deque([(None, plugin)])
    while waiting:
        holder, item = waiting.popleft()
        if isinstance(item, str | int | float | type | None) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Mapping | list | tuple):
            inside = item.values() if isinstance(item, Mapping) else item
            waiting += ((holder, each) for each in inside)
            continue
        yield holder, item
        if is_dataclass(item):
            waiting += ((item, getattr(item, each.name, None)) for each in fields(item))
        else:
            waiting += (
                (item, each)
                for each in getattr(item, "__dict__", {}).values()
                if isinstance(each, Limits) or is_model(each) or hasattr(each, "judge")
            )


def endpoints_in(plugin: object) -> list[Limits]:
    return [part for _, part in parts_of(plugin) if isinstance(part, Limits)]


# How an endpoint is reached does not bear on what it says, and may hold a secret.
_PLUMBING = {"api_key", "base_url", "api_base", "url", "headers", *(f.name for f in fields(Limits))}


def settings_of(value: Any, own_too: bool = False) -> Any:
    """A plugin's settings, the same in any process. Those at their default are left out.

    With `own_too`, the plain public attributes of a class that is no dataclass count as well.
    """
    inner = partial(settings_of, own_too=own_too)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return value.name
    if isinstance(value, Mapping):
        return {str(k): inner(item) for k, item in value.items() if k not in _PLUMBING}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    settings = {"model": getattr(value, "model", None)}
    if is_dataclass(value) and not isinstance(value, type):
        for each in fields(value):
            default = each.default if each.default_factory is MISSING else each.default_factory()
            if each.init and inner(item := getattr(value, each.name)) != inner(default):
                settings[each.name] = item
    elif own_too and not is_model(value):
        for name, item in getattr(value, "__dict__", {}).items():
            if name[0] != "_" and all(isinstance(each, str | int | float) for each in listed(item)):
                settings[name] = item
    return [getattr(value, "__name__", type(value).__name__), inner(settings)]
