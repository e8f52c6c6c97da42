"""One message, in any SDK's form, as who spoke and a list of parts.

A part is words, reasoning, a tool call, a tool's result, or something else. Of the last, only the
kinds listed here are known to be no tool call. Any other is `unread`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fissure._types.cases import CALL_IDS, RESULTS, ToolCall, call_id, failure_in
from fissure._types.errors import InputError
from fissure._types.records import as_text, first_of, folded, from_json, keyed


@dataclass(frozen=True, slots=True)
class Thought:
    text: str


@dataclass(frozen=True, slots=True)
class Result:
    """What came of the call with this `id`, or else with this `name`."""

    id: Any = None
    name: str | None = None
    value: Any = None
    error: str | None = None
    ran: bool = True


@dataclass(frozen=True, slots=True)
class Other:
    kind: str
    unread: bool = False


Part = str | Thought | ToolCall | Result | Other
# What follows it knew the results of the calls before it.
NEXT_STEP = Other("step-start")
DENIED = "the call was denied"


class Said(NamedTuple):
    """An `item` of the Responses API is a part that stands alone. `lists_calls` is as a reply's."""

    role: str
    parts: list[Part]
    item: bool = False
    lists_calls: bool = False


_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "chatgpt", "model", "bot", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "environment"), "tool"),
    **dict.fromkeys(("toolresponse", "toolresult", "functionresponse"), "tool"),
    **dict.fromkeys(("functioncall", "toolcall"), "call"),
    "system": "system",
    "developer": "developer",
}
_WRAPPERS = ("message", "lcescaped", "data", "kwargs")
_OF_A_MESSAGE = frozenset({"role", "content", "contents", "toolcalls", "lc", "lcescaped"})
_CONTENTS = ("parts", "contents", "content", "value", "text")
_CALL_LISTS = ("toolcalls", "toolinvocations", "toolscalled", "invalidtoolcalls", "functioncall")

_TEXTS = frozenset({"text", "inputtext", "outputtext", "refusal", "citationscontent"})
_THOUGHTS = frozenset(
    {"thinking", "thought", "reasoning", "reasoningcontent", "reasoningtext", "summarytext"}
    | {"redactedthinking", "redactedreasoning"}
)
_BY_KEY = ("text", "reasoningcontent", "functioncall", "tooluse")
_CALLS = re.compile(
    r"(?:server|mcp|custom|invalid)?tool(?:use|call)|function(?:call)?|toolinvocation|dynamictool"
    r"|mcpcall|mcpapprovalrequest"
)
# A provider's own tools have no name but their type.
_BUILT_IN = {
    folded(f"{name}_call"): name
    for name in (
        *("web_search", "file_search", "tool_search", "code_interpreter", "image_generation"),
        *("computer", "shell", "local_shell", "apply_patch"),
    )
} | {"executablecode": "code_execution"}
_RESULTS = re.compile(
    r"\w*(?:toolresult|calloutput|toolcallresponse)|tool(?:response|error|searchoutput)"
    r"|functionresponse|codeexecutionresult"
)
_NO_CALLS = re.compile(
    r"(?:input|output)?(?:image|audio|video|file|document)(?:url|file)?|(?:inline|file)data|blob|uri"
    r"|source(?:url|document)?|searchresult|textplain|reasoningfile|containerupload|compaction"
    r"|cachepoint|guardcontent|thoughtsignature|mcplisttools|mcptoollisting|additionaltools"
    r"|toolapprovalrequest|toolapprovalresponse|mcpapprovalresponse"
)
_OPENING = re.compile(r"\s*<(think|thinking)>")
_THINK = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)
# Open models write calls into their text, and a server may fail to take them out.
_CALL_IN_TEXT = re.compile(r"<(?:tool_call|functioncall|function_calls)>|\[TOOL_CALLS\]")
_DEEPEST = 8


def decoded(value: Any) -> Any:
    """Logs often hold JSON as a text inside JSON."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        return value if (inner := from_json(value)) is None else inner
    return value


def listed(value: Any) -> list[Any]:
    """A list as it is, and one thing as a list. A table writes nothing as NaN."""
    if not value:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value] if isinstance(value, Mapping | str) else []


def split_reasoning(text: str, *, must_open: bool = False) -> tuple[str, str | None]:
    """The answer, and the reasoning before it. An unclosed block leaves no answer.

    Some chat templates write the opening tag themselves, so the model's text only closes it.
    """
    if opening := _OPENING.match(text):
        reasoning, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
        return answer.lstrip(), reasoning.strip()
    reasoning, closing, answer = text.partition("</think>")
    # In JSON, the tag is quoted inside a string.
    if must_open or not closing or "<think>" in reasoning or from_json(text) is not None:
        return text, None
    return answer.lstrip(), reasoning.strip()


def last_answer(text: str, quoted: Sequence[range] = ()) -> tuple[str, bool]:
    """What follows the last block of reasoning, and whether it breaks off in an unclosed one.

    This is for answers to fissure's own questions: in an app's reply it would hide words that the
    user sees. A tag at one of the `quoted` places is only text.
    """
    tags = [tag for tag in _THINK.finditer(text) if not any(tag.start() in at for at in quoted)]
    start = max((tag.end() for tag in tags if tag[1]), default=0)
    end = next((tag.start() for tag in tags if tag.start() >= start), None)
    return text[start:end], end is not None


def said_in(value: Any, default_role: str = "") -> Said | None:
    """None for what is no message. A role that is not known comes back as it was written."""
    if isinstance(value, list | tuple) and len(value) == 2 and _role(value[0]):
        value = {"role": value[0], "content": value[1]}
    fields = _unwrapped(value)
    named = first_of(fields, "role", "from", "speaker", "sender", "author")
    role = _role(named) or _role(fields.get("class"))
    if not role and not named and (kind := fields.get("type")) and kind != "message":
        role = _role(kind) if "name" not in fields or _role(kind) != "call" else ""
        if not role:
            return Said("assistant", list(_part(value)), item=True)
    content = next((fields[key] for key in _CONTENTS if fields.get(key) not in (None, [])), None)
    lists = [decoded(fields.get(key)) for key in _CALL_LISTS]
    if not (role or named) and content is None and not any(map(listed, lists)):
        return None
    role = role or str(named or default_role)
    if role == "call":
        calls = listed(decoded(content)) or [fields]
        return Said("assistant", [call_in(each, "function_call") for each in calls])
    if role == "tool":
        return Said(role, _results(fields, content))
    parts = list(parts_in(content))
    if role != "assistant":
        return Said(role, parts) if role else None
    extras = keyed(fields.get("additionalkwargs"))
    for more in filter(None, (*lists, *map(extras.get, _CALL_LISTS))):
        parts = _with_calls(parts, listed(more), is_summary="toolscalled" in fields)
    thought = first_of({**extras, **fields}, "reasoningcontent", "reasoning", "thinking")
    if thought and not any(isinstance(part, Thought) for part in parts):
        parts.insert(0, Thought(_words(thought)))
    spoken = fields.get("refusal") or keyed(fields.get("audio")).get("transcript")
    if isinstance(spoken, str) and not any(part for part in parts if isinstance(part, str)):
        parts.append(spoken)
    tags = (_CALL_IN_TEXT.search(part) for part in parts if isinstance(part, str))
    parts += [Other(tag[0], unread=True) for tag in tags if tag]
    return Said(role, parts, lists_calls=not fields.keys().isdisjoint(_CALL_LISTS[:3]))


def _role(name: Any) -> str:
    """LangChain's `AIMessageChunk` is `ai`."""
    return _ROLES.get(folded(name).partition("message")[0], "") if isinstance(name, str) else ""


def _unwrapped(value: Any) -> dict[str, Any]:
    """LangChain and OpenInference put a message inside another object."""
    if isinstance(value, Mapping):
        value = {str(key).removeprefix("message."): item for key, item in value.items()}
    fields = keyed(value)
    for key in _WRAPPERS:
        if "lc" in fields and (path := listed(fields.get("id"))):
            fields.setdefault("class", path[-1])
        if key in fields and _OF_A_MESSAGE & keyed(fields.get(key)).keys():
            inner = keyed(fields.pop(key))
            fields |= {name: item for name, item in inner.items() if item is not None}
    if isinstance(fields.get("message"), str):
        fields.setdefault("content", fields["message"])
    return fields


def _with_calls(parts: list[Part], more: list[Any], is_summary: bool) -> list[Part]:
    """Some SDKs list a call both among the parts and beside them. It is one call."""
    calls = [call_in(each, "tool_calls") for each in more]
    free = [at for at, part in enumerate(parts) if isinstance(part, ToolCall)]
    # Calls that hold their results sum up a whole turn too, and were not made in one breath.
    is_summary |= any(isinstance(c, ToolCall) and (c.result is not None or c.error) for c in calls)
    for call in calls:
        twin = next((at for at in free if is_same_call(parts[at], call)), None)
        if twin is None:
            is_next = is_summary and isinstance(call, ToolCall) and call.step is None
            parts += [NEXT_STEP, call] if is_next else [call]
            continue
        free.remove(twin)
        if isinstance(old := parts[twin], ToolCall) and not old.arguments:
            parts[twin] = call
    return parts


def is_same_call(one: Any, other: Any) -> bool:
    if not (isinstance(one, ToolCall) and isinstance(other, ToolCall)) or one.name != other.name:
        return False
    return bool(one.id == other.id if one.id and other.id else one.arguments == other.arguments)


def is_parts(value: Any) -> bool:
    """Whether this is a list of a message's parts, and not a list that is itself the answer."""
    if not isinstance(value, list) or not all(isinstance(each, Mapping | str) for each in value):
        return False
    for fields in filter(None, map(_filled, value)):
        kind = _kind(fields)
        if "type" in fields:
            is_part = kind in _TEXTS or kind in _THOUGHTS or bool(_CALLS.fullmatch(kind))
        else:
            is_alone = len(fields.keys() - {"thoughtsignature"}) == 1
            is_part = fields.get("thought") is True or (is_alone and kind in _BY_KEY)
        if is_part and kind != "function":
            return True
    return False


def parts_in(content: Any) -> Iterator[Part]:
    if isinstance(content, list | tuple):
        for each in content:
            yield from _part(each)
    elif isinstance(content, Mapping):
        is_one = is_parts([content]) or _RESULTS.fullmatch(_kind(_filled(content)))
        yield from _part(content) if is_one else [as_text(dict(content))]
    elif content is not None and content == content:  # a table writes nothing as NaN
        yield as_text(content)


def _filled(value: Any) -> dict[str, Any]:
    """An SDK's dump has every key that a part could have."""
    fields = keyed(value)
    inner = {key.removeprefix("messagecontent"): item for key, item in fields.items()}
    return {key: item for key, item in keyed(inner.get("") or inner).items() if item is not None}


def _kind(fields: Mapping[str, Any]) -> str:
    """Gemini and Bedrock name a part's type by its key."""
    if fields.get("thought") is True:
        return "thought"
    if "type" in fields:
        return folded(str(fields["type"]))
    known = (k for k in fields if k in _BUILT_IN or _CALLS.fullmatch(k) or _RESULTS.fullmatch(k))
    words = (k for k in fields if k in _TEXTS or (k in _THOUGHTS and fields[k]))
    other = (k for k in fields if _NO_CALLS.fullmatch(k) and k != "thoughtsignature")
    if fields.keys() == {"content"} and isinstance(fields["content"], str):
        return "text"
    return next(known, "") or next(words, "") or next(other, "") or next(iter(fields), "")


def _part(value: Any) -> Iterator[Part]:
    if not (fields := _filled(value)):
        if value and not isinstance(value, Mapping):
            yield Other("list", unread=True) if isinstance(value, list) else as_text(value)
        return
    kind = _kind(fields)
    written = str(fields.get("type", kind))
    inner = fields | _filled(fields.get(kind))
    is_known = _CALLS.fullmatch(kind) or _RESULTS.fullmatch(kind) or _NO_CALLS.fullmatch(kind)
    if written.startswith("tool-") and ("state" in fields or not is_known):
        yield _call({**fields, "name": written.removeprefix("tool-")}, written)
    elif kind in _TEXTS:
        yield _words(first_of(fields, "text", "content", kind))
    elif kind in _THOUGHTS:
        yield Thought(_words(fields))
    elif kind in _BUILT_IN:
        own = {key: inner[key] for key in ("queries", "code") if key in inner} or None
        arguments = first_of(inner, "arguments", "action", "operation") or own
        yield _call({**inner, "name": _BUILT_IN[kind], "arguments": arguments}, written)
        yield from () if "callid" in inner else [NEXT_STEP]
    elif _CALLS.fullmatch(kind):
        yield _call(inner | _filled(inner.get("servertoolcall")), written)
        # The provider ran it before the model went on.
        yield from [NEXT_STEP] if kind == "mcpcall" else ()
    elif _RESULTS.fullmatch(kind):
        yield result_in(inner)
    elif kind == "mcpapprovalresponse" and fields.get("approve") is False:
        yield Result(fields.get("approvalrequestid"), error=DENIED, ran=False)
    elif kind == "stepstart":
        yield NEXT_STEP
    else:
        yield Other(written[:40], unread=not (is_known or written.startswith("data-")))


def _words(value: Any, depth: int = 0) -> str:
    """The text in a part, however deep its SDK puts it."""
    if depth > _DEEPEST or value is None or isinstance(value, bool):
        return ""
    if isinstance(value, list):
        return "\n".join(filter(None, (_words(each, depth + 1) for each in value)))
    if not isinstance(value, Mapping):
        return as_text(value)
    keys = ("text", "summary", "content", "value", *sorted(_THOUGHTS))
    return next(filter(None, (_words(item, depth + 1) for item in map(keyed(value).get, keys))), "")


def call_in(value: Any, kind: str) -> ToolCall | Other:
    """One entry of a list of calls, which is unread under the name `kind` if it has no name."""
    value = decoded(value)
    if isinstance(value, str) and re.fullmatch(r"[\w.:/-]+", value):
        return ToolCall(value)
    if isinstance(value, list) and len(value) == 2:  # LangChain's action, and what came of it
        action = keyed(value[0])
        value = {**keyed(action.get("kwargs") or action), "result": value[1]}
    return _call(keyed(value), kind)


def _call(fields: dict[str, Any], kind: str) -> ToolCall | Other:
    try:
        call = ToolCall.of(fields)
    except InputError:
        return Other(kind, unread=True)
    state, approval = fields.get("state"), keyed(fields.get("approval"))
    if state == "output-denied" or approval.get("approved") is False:
        return replace(call, error=DENIED, ran=False)
    if state in ("input-streaming", "approval-requested") or kind == "mcp_approval_request":
        return replace(call, ran=False)
    return replace(call, id=call_id(fields.get("approvalrequestid")) or call.id)


def _results(fields: dict[str, Any], content: Any) -> list[Part]:
    """A tool's message holds results as parts, or is one itself."""
    each = [_filled(part) for part in listed(content)]
    if any(_RESULTS.fullmatch(kind := _kind(p)) or "approval" in kind for p in each):
        return list(parts_in(listed(content)))
    # Langfuse lists the tools on offer as messages.
    is_offer = any({"function", "inputschema", "parameters"} & part.keys() for part in each)
    if is_offer and not first_of(fields, *CALL_IDS, "name"):
        return []
    return [result_in({**fields, "id": fields.get("id") if "type" not in fields else None})]


def result_in(fields: Mapping[str, Any]) -> Result:
    """From the `keyed` fields of a result."""
    value = first_of(fields, *RESULTS, *_CONTENTS)
    wrapper = keyed(value)
    kind = str(wrapper.get("type"))
    if kind == "execution-denied":
        return Result(first_of(fields, *CALL_IDS), error=DENIED, ran=False)
    if kind in ("text", "json", "content", "error-text", "error-json") and "value" in wrapper:
        value = wrapper["value"]
    if is_parts(value):
        value = _words(value) or value
    elif isinstance(value, list) and len(value) == 1:
        value = keyed(value[0]).get("json", value)
    error = failure_in({**fields, "result": value})
    if kind.startswith("error-") or kind.endswith("_error"):
        error = error or as_text(value)
    name, id_ = first_of(fields, "name", "toolname"), call_id(first_of(fields, *CALL_IDS, "id"))
    return Result(id_, name if isinstance(name, str) else None, value, error)
