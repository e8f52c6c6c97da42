"""A chat model with a system prompt, as the app under test."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fissure._types.cases import Case
from fissure._types.errors import CallError
from fissure._types.replies import Reply
from fissure.models._chat import ChatModel
from fissure.models._wire import chat_messages
from fissure.targets._requests import audio_format
from fissure.targets._templates import sound_of


@dataclass(kw_only=True, eq=False)
class ChatTarget(ChatModel):
    """Sends `system`, the case and `params`, and nothing else."""

    system: str | None = None
    setup: Callable[..., Any] | None = None
    teardown: Callable[..., Any] | None = None

    async def send(self, case: Case) -> Reply:
        reply = await self._attempt(self._body_for(case))
        unanswered = reply.finish_reason == "length" or reply.reasoning is not None
        if unanswered and not (reply.text or reply.tool_calls or reply.filtered):
            raise CallError(f"the model stopped before its answer ({reply.finish_reason})")
        return reply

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
        return self._body(messages, {})
