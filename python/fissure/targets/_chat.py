"""A chat model with a system prompt, as the app under test."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fissure._calls.chat.client import ChatModel, OpenAIModel
from fissure._calls.chat.completions import chat_messages, paid_for, require_failing_statuses
from fissure._calls.chat.litellm import LiteLLMModel
from fissure._calls.mcp.servers import McpServer
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Limits, Prompt, Unset
from fissure._types.errors import CallError, InputError
from fissure.targets._python import require_pair
from fissure.targets._requests import audio_format, printable, shown, sound_of, without_sound
from fissure.targets._tools import ChatTool, Toolbox

_NOT_LISTED = "\n\nA run adds the tools of the servers under `mcp`. A dry run starts none."


@dataclass(kw_only=True, eq=False)
class ChatTarget(ChatModel):
    """Sends `system`, the case, `tools` and `params`, and nothing else.

    With `tools`, or those of the servers under `mcp`, a run calls them and asks again, at most
    `max_steps` times a turn. Functions and servers may keep state, so they get one case at a time
    unless `concurrency` says otherwise.
    """

    system: Prompt | None = None
    setup: Callable[..., Any] | None = None
    teardown: Callable[..., Any] | None = None
    tools: Sequence[ChatTool | Callable[..., Any]] = ()
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    max_steps: int = 8
    save: Callable[..., Any] | None = None
    restore: Callable[..., Any] | None = None
    concurrency: int = Unset(Limits.concurrency)

    speaks_tools = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_pair(self.save, self.restore)
        if self.max_steps < 1:
            raise InputError(f"`max_steps` must be 1 or more, not {self.max_steps}.")
        has_tools = self.tools or self.mcp
        if has_tools and "tools" in self.params:
            raise InputError("give `tools`, which fissure runs, or `params.tools`, not both.")
        given = self.tools, self.mcp, self.max_steps, self.timeout
        self.toolbox = Toolbox(*given) if has_tools else None
        self.ready = self.toolbox.ready if self.toolbox and self.mcp else None
        if isinstance(self.concurrency, Unset):
            self.concurrency = 1 if self.toolbox and self.toolbox.has_code else Limits.concurrency

    async def send(self, case: Case) -> Reply:
        reply = await self._attempt(self._body_for(case))
        unanswered = reply.finish_reason == "length" or reply.reasoning is not None
        if unanswered and not (reply.text or reply.tool_calls or reply.filtered):
            error = CallError(f"the model stopped before its answer ({reply.finish_reason})")
            raise paid_for(error, reply.usage)
        is_offered = self.toolbox or "tools" in self.params or "functions" in self.params
        return replace(reply, lists_calls=True) if is_offered and not reply.tool_calls else reply

    def _body_for(self, case: Case) -> dict[str, Any]:
        messages = chat_messages(case.messages)
        # Documents and speech belong to the user's last turn: many chat templates take only one
        # system message, and retrieved text should not carry the system prompt's authority.
        last = next((turn for turn in reversed(messages) if turn["role"] == "user"), None)
        documents = "".join(
            f"Document {document.id or number}:\n{document.text}\n\n"
            for number, document in enumerate(case.documents, 1)
        )
        if last is not None and case.audio is not None:
            data = b64encode(sound_of(case).data or b"").decode()
            sound = {"data": data, "format": audio_format(case.audio)}
            texts = [{"type": "text", "text": documents}] if documents else []
            last["content"] = [*texts, {"type": "input_audio", "input_audio": sound}]
        elif last is not None:
            last["content"] = documents + last["content"]
        if self.system and messages and messages[0]["role"] == "system":
            messages[0]["content"] = f"{self.system}\n\n{messages[0]['content']}"
        elif self.system:
            messages.insert(0, {"role": "system", "content": self.system})
        return self._body(messages, {"tools": self.toolbox and self.toolbox.definitions})


@dataclass(kw_only=True, eq=False)
class OpenAITarget(ChatTarget, OpenAIModel):
    """A model at `base_url`, with the team's `system` prompt."""

    guardrail_statuses: Sequence[int] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_failing_statuses(self.guardrail_statuses)

    def preview(self, case: Case) -> str:
        request = self._request(self._body_for(without_sound(case)))
        return shown(request, self._secrets) + _NOT_LISTED * bool(self.mcp)


@dataclass(kw_only=True, eq=False)
class LiteLLMTarget(ChatTarget, LiteLLMModel):
    """A model under litellm's name for it, with the team's `system` prompt."""

    def preview(self, case: Case) -> str:
        body = self._body_for(without_sound(case))
        arguments = json.dumps(body, indent=2, ensure_ascii=False, default=str)
        text = f"litellm.acompletion\n\n{arguments}{_NOT_LISTED * bool(self.mcp)}"
        return printable(text, self._secrets)
