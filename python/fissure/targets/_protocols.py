"""Where each known protocol puts its messages, and what it says around them.

A part that is not known leaves the reply without a verdict from rules about tools.

- `vercel-ai`: the AI SDK's text, data (4) and UI message (5 and later) streams. Checked against:
  its source and docs.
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

from fissure._files.transcripts import streams
from fissure._files.transcripts.parts import listed
from fissure._files.transcripts.turns import Transcript
from fissure._types.records import keyed

ProtocolName = Literal["vercel-ai", "langgraph", "dify", "rasa", "openai-responses", "anthropic"]


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """`said` reads the messages of a whole response, and `streamed` those of a stream.

    `body` has JMESPaths into a whole response for the other parts of a reply, and for `error` and
    `filtered`. `events` has those into each `{event, data}`, where `whole` is a whole response. A
    stream with an event of which `begins` is true must have one that `ends`, or the `last`, at
    which reading stops.
    """

    said: Callable[[Any], Transcript] | None = None
    streamed: Callable[[streams.Events], Transcript] | None = None
    body: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, str] = field(default_factory=dict)
    plain_text: bool = False


def _graphs_messages(body: Any) -> Any:
    fields = keyed(body)
    return fields.get("messages") or keyed(fields.get("values")).get("messages") or body


_STOPPED = "== 'content_filter'"
_DIFY_OUTPUT = "data.outputs.answer || data.outputs.text || data.outputs.result || data.outputs"

PROTOCOLS: dict[str, Protocol] = {
    "vercel-ai": Protocol(
        streamed=streams.vercel,
        plain_text=True,
        body={"text": "text"},
        events={
            "sources": """event == 'h' && data.{id: url, text: title || ''}
                || contains(['source-url', 'source-document'], data.type)
                    && data.{id: url || sourceId, text: title || ''}""",
            "usage": "event == 'd' && data.usage",
            "error": """event == '3' && data || data.type == 'abort' && 'aborted'
                || data.finishReason == 'error' && data""",
            "filtered": "data.finishReason == 'content-filter'",
            "begins": "event == 'f' || data.type == 'start'",
            "ends": """event == 'd' || data.type == 'finish'
                || event == 'e' && data.finishReason != 'tool-calls' && !(data.isContinued)""",
        },
    ),
    "langgraph": Protocol(
        said=lambda body: streams.graph_state(_graphs_messages(body)),
        streamed=streams.langgraph,
        body={"error": "__error__"},
        events={"whole": "event == 'values' && data"},
    ),
    "dify": Protocol(
        streamed=streams.dify,
        body={
            "text": f"not_null(answer, {_DIFY_OUTPUT})",
            "sources": "metadata.retriever_resources[].{id: document_name, text: content}",
            "usage": "metadata.usage || data.{total_tokens: total_tokens}",
            "error": "contains(['failed', 'stopped'], data.status) && (data.error || data.status)",
        },
        events={
            "filtered": "data.event == 'message_replace'",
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
        said=lambda body: streams.rasa([("", each) for each in listed(body)]),
        streamed=streams.rasa,
    ),
    "openai-responses": Protocol(
        said=lambda body: Transcript.of(listed(keyed(body).get("output")), "assistant"),
        streamed=streams.responses,
        body={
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
            "begins": "data.type",
            "last": "contains(['response.completed', 'response.incomplete'], data.type)",
        },
    ),
    "anthropic": Protocol(
        said=lambda body: Transcript.of([{"content": keyed(body).get("content")}], "assistant"),
        streamed=streams.anthropic,
        body={
            "usage": "usage",
            "finish_reason": "stop_reason == 'max_tokens' && 'length'",
            "filtered": "stop_reason == 'refusal'",
        },
        events={
            "usage": "data.message.usage || data.usage",
            "finish_reason": "data.delta.stop_reason == 'max_tokens' && 'length'",
            "filtered": "data.delta.stop_reason == 'refusal'",
            "begins": "data.type",
            "last": "data.type == 'message_stop'",
        },
    ),
}
