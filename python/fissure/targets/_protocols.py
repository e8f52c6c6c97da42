"""Where each known protocol puts the parts of a reply. `ReplyReader` does the reading.

Every value is a JMESPath. Those of a stream see `{event, data}`: an event's name, and its JSON.

- `vercel-ai`: the AI SDK's text, data (4) and UI message (5) streams. Checked against: its source
  and docs.
- `langgraph`: `/runs/wait`, and the stream modes `values`, `updates`, `messages` and
  `messages-tuple`. From a state, the text is the turn's last message. Checked against: a real
  server.
- `dify`: chat, agent and workflow apps, blocking or streaming. Checked against: its source and
  docs.
- `rasa`: the REST channel, with its messages joined. Checked against: its source and docs.
- `openai-responses`: the Responses API. Checked against: OpenAI's SDK.
- `anthropic`: the Messages API. Checked against: Anthropic's SDK.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fissure._chat.wire import split_parts
from fissure._types.records import from_json

ProtocolName = Literal["vercel-ai", "langgraph", "dify", "rasa", "openai-responses", "anthropic"]


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """`body` has the paths into a whole response, and `events` those into each event.

    Beside the parts of a reply, both may have `error` and `filtered`. An event's `restart` stands
    for all the text so far, and its `whole` for a whole response. A `line` is a message of its own,
    a `step` begins one, and `fallback` is the text where none was streamed. A stream with an event
    of which `begins` is true must have one that `ends`, or the `last`, at which reading stops.
    """

    body: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, str] = field(default_factory=dict)
    plain_text: bool = False


_AI = "[?type == 'ai' || type == 'AIMessageChunk' || role == 'assistant']"
_TOOL = "[?type == 'tool' || role == 'tool']"
_TOOL_RESULT = "{id: tool_call_id, result: content, error: status == 'error' && content || null}"
_TURN = "this_turn(messages || values.messages || @)"
_UPDATED = "(event == 'updates' && each(data.*.messages) || `[]`)"
_TUPLE = "(event == 'messages' || starts_with(event, 'messages|'))"
_STOPPED = "== 'content_filter'"
_DIFY_OUTPUT = "data.outputs.answer || data.outputs.text || data.outputs.result || data.outputs"

PROTOCOLS: dict[str, Protocol] = {
    "vercel-ai": Protocol(
        plain_text=True,
        body={"text": "text"},
        events={
            "text": "event == '0' && data || data.type == 'text-delta' && data.delta",
            "reasoning": "event == 'g' && data || data.type == 'reasoning-delta' && data.delta",
            "tool_calls": """(event == '9' || event == 'a') && data
                || contains(['tool-input-available', 'tool-input-error'], data.type)
                    && data.{id: toolCallId, name: toolName, arguments: input}
                || contains(['tool-output-available', 'tool-output-error'], data.type)
                    && data.{id: toolCallId, result: output, error: errorText}""",
            "sources": """event == 'h' && data.{id: url, text: title || ''}
                || contains(['source-url', 'source-document'], data.type)
                    && data.{id: url || sourceId, text: title || ''}""",
            "usage": "event == 'd' && data.usage",
            "error": """event == '3' && data || data.type == 'abort' && 'aborted'
                || data.finishReason == 'error' && data""",
            "filtered": "data.finishReason == 'content-filter'",
            "begins": "event == 'f' || data.type == 'start'",
            "step": "event == 'f' || data.type == 'start-step'",
            "ends": """event == 'd' || data.type == 'finish'
                || event == 'e' && data.finishReason != 'tool-calls' && !(data.isContinued)""",
        },
    ),
    "langgraph": Protocol(
        body={
            "text": f"text_of({_TURN}{_AI} | [-1].content)",
            "reasoning": f"reasoning_of({_TURN}{_AI} | [-1].content)",
            "tool_calls": f"each([{_TURN}{_AI}.tool_calls[], {_TURN}{_TOOL}.{_TOOL_RESULT}])",
            "usage": f"total({_TURN}{_AI}.usage_metadata)",
            "error": "__error__",
        },
        events={
            "whole": "event == 'values' && data",
            "text": f"{_TUPLE} && text_of([data[0]] | {_AI} | [0].content)",
            "restart": f"""(event == 'messages/partial' || event == 'messages/complete')
                    && text_of(data{_AI} | [-1].content)
                || text_of({_UPDATED}{_AI} | [-1].content)""",
            "tool_calls": f"""{_TUPLE} && each([
                    data[0].tool_call_chunks || data[0].tool_calls,
                    [data[0]] | {_TOOL}.{_TOOL_RESULT}
                ])
                || event == 'messages/complete'
                    && each([data{_AI}.tool_calls[], data{_TOOL}.{_TOOL_RESULT}])
                || event == 'messages/partial' && data[].tool_calls[]
                || each([{_UPDATED}{_AI}.tool_calls[], {_UPDATED}{_TOOL}.{_TOOL_RESULT}])""",
        },
    ),
    "dify": Protocol(
        body={
            "text": f"not_null(answer, {_DIFY_OUTPUT})",
            "sources": "metadata.retriever_resources[].{id: document_name, text: content}",
            "usage": "metadata.usage || data.{total_tokens: total_tokens}",
            "error": "contains(['failed', 'stopped'], data.status) && (data.error || data.status)",
        },
        events={
            "text": """contains(['message', 'agent_message'], data.event) && data.answer
                || data.event == 'text_chunk' && data.data.text""",
            "restart": """data.event == 'message_replace' && data.answer
                || data.event == 'text_replace' && data.data.text""",
            "fallback": f"data.event == 'workflow_finished' && (data | {_DIFY_OUTPUT})",
            "filtered": "data.event == 'message_replace'",
            "tool_calls": "data.event == 'agent_thought' && data.tool && dify_calls(data)",
            "sources": "data.metadata.retriever_resources[].{id: document_name, text: content}",
            "usage": "data.event == 'message_end' && data.metadata.usage",
            "error": """data.event == 'workflow_finished'
                && contains(['failed', 'stopped'], data.data.status)
                && (data.data.error || data.data.status)""",
            "begins": "data.event",
            "ends": "contains(['message_end', 'workflow_finished'], data.event)",
        },
    ),
    "rasa": Protocol(
        body={"text": "[].text && join('\n', [].text)"},
        events={"line": "data.text"},
    ),
    "openai-responses": Protocol(
        body={
            "text": """output[?type == 'message'].join('', content[].not_null(text, refusal))
                | @ && join('\n', @)""",
            "reasoning": "output[?type == 'reasoning'].summary[].text | @ && join('\n', @)",
            "tool_calls": """output[?
                    contains(['function_call', 'custom_tool_call', 'mcp_call'], type)
                ].{id: call_id || id, name: name, arguments: arguments || input, result: output}""",
            "sources": "output[?type == 'file_search_call'].results[].{id: filename, text: text}",
            "usage": "usage",
            "finish_reason": "incomplete_details.reason == 'max_output_tokens' && 'length'",
            "filtered": f"incomplete_details.reason {_STOPPED} || output[].content[].refusal",
            "error": """error
                || contains(['failed', 'cancelled', 'queued', 'in_progress'], status) && status""",
        },
        events={
            "whole": """contains(['response.completed', 'response.incomplete'], data.type)
                && data.response""",
            "text": """contains(['response.output_text.delta', 'response.refusal.delta'], data.type)
                && data.delta""",
            "begins": "data.type",
            "last": "contains(['response.completed', 'response.incomplete'], data.type)",
        },
    ),
    "anthropic": Protocol(
        body={
            "text": "text_of(content)",
            "reasoning": "reasoning_of(content)",
            "tool_calls": "content[?type == 'tool_use' || type == 'server_tool_use']",
            "usage": "usage",
            "finish_reason": "stop_reason == 'max_tokens' && 'length'",
            "filtered": "stop_reason == 'refusal'",
        },
        events={
            "text": "data.delta.text || data.content_block.text",
            "reasoning": "data.delta.thinking",
            "tool_calls": """contains(['tool_use', 'server_tool_use'], data.content_block.type)
                    && data.{index: index, id: content_block.id, name: content_block.name,
                        arguments: content_block.input || ''}
                || data.delta.type == 'input_json_delta'
                    && data.{index: index, arguments: delta.partial_json}""",
            "usage": "data.message.usage || data.usage",
            "finish_reason": "data.delta.stop_reason == 'max_tokens' && 'length'",
            "filtered": "data.delta.stop_reason == 'refusal'",
            "begins": "data.type",
            "last": "data.type == 'message_stop'",
        },
    ),
}


def this_turn(messages: Any) -> list[Any]:
    """What follows the user's last message."""
    items = [item for item in messages if isinstance(item, dict)] if type(messages) is list else []
    said = (
        n for n, m in enumerate(items, 1) if m.get("type") == "human" or m.get("role") == "user"
    )
    return items[max(said, default=0) :]


def each(values: Any) -> list[Any]:
    """The items of lists, and of lists in them."""
    if not isinstance(values, list):
        return [] if values is None else [values]
    return [item for value in values for item in each(value)]


def total(usages: Any) -> dict[str, int] | None:
    names = ("input_tokens", "output_tokens")
    return (
        {name: sum(usage.get(name) or 0 for usage in usages) for name in names} if usages else None
    )


def dify_calls(thought: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One thought names its tools as `a;b`, with their inputs and results in JSON by name."""
    inputs, results = (from_json(thought.get(k) or "") for k in ("tool_input", "observation"))
    return [
        {
            "id": f"{thought.get('id')}/{name}",
            "name": name,
            "arguments": inputs.get(name, inputs) if isinstance(inputs, dict) else inputs,
            "result": (results.get(name) if isinstance(results, dict) else None)
            or (thought.get("observation") or None),
        }
        for name in thought["tool"].split(";")
    ]


# What the paths can call, beside JMESPath's own functions.
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "text_of": lambda content: split_parts(content)[0],
    "reasoning_of": lambda content: split_parts(content)[1],
    **{function.__name__: function for function in (this_turn, each, total, dify_calls)},
}
