"""What every chat client shares, and the one for any server that speaks OpenAI's API.

Judges and operators use the same clients, `OpenAIModel` and `LiteLLMModel` in `fissure.models`.
They may ask for a temperature, a length or log-probabilities. Where the server rejects one, it is
left out from then on. A model that spends all its room on reasoning is given more. `params` always
win, and a null there keeps that key out of the request.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from fissure._calls.chat.completions import join_chunks, read_completion
from fissure._calls.chat.wire import chat_messages, filtered_reply, is_filter_error
from fissure._calls.http.access import Tls, checked_headers, checked_url
from fissure._calls.http.events import DONE, EventReader
from fissure._calls.http.transport import (
    MAX_REPLY_BYTES,
    StatusError,
    Transport,
    build_request,
    failure,
    json_bytes,
)
from fissure._calls.pool import Pool, size_of
from fissure._types.cases import Message, Reply
from fissure._types.endpoints import Limits
from fissure._types.errors import InputError
from fissure._types.secrets import Secrets, masking

_LENGTH_KEYS = ("max_tokens", "max_completion_tokens")
_TOO_LONG = re.compile(r"context[ _]?(length|window|size)|too long|too large", re.IGNORECASE)
_TOP_LOGPROBS = 5  # the most that some providers allow
_PATH = "/chat/completions"


@dataclass(kw_only=True, eq=False)
class ChatModel(Limits, ABC):
    """A model behind a chat API. `params` go into every request, and win over a caller's wishes."""

    model: str
    params: Mapping[str, Any] = field(default_factory=dict)
    stream: bool = False

    books_its_calls = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.model.strip():
            raise InputError("`model` is empty.")
        if taken := sorted({"model", "messages"}.intersection(self.params)):
            raise InputError(f"`params` cannot set `{taken[0]}`.")
        self._secrets = Secrets.of(self)
        self._pool: Pool | None = None
        self._accepted: set[str] = set()
        self._rejected: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pool": None}

    @abstractmethod
    async def _attempt(self, body: Mapping[str, Any]) -> Reply:
        """Exactly one request."""

    def _body(self, messages: list[dict[str, Any]], wishes: Mapping[str, Any]) -> dict[str, Any]:
        body = {"model": self.model, "messages": messages, **wishes}
        if "logprobs" in wishes:
            body["top_logprobs"] = _TOP_LOGPROBS
        if self.stream or self.params.get("stream"):
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        # A null in `params` keeps that key out of the request.
        return {key: value for key, value in {**body, **self.params}.items() if value is not None}

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        logprobs: bool = False,
    ) -> Reply:
        """As `Model` describes it."""
        self._pool = self._pool or Pool(self)
        turns = chat_messages(messages)
        cap = next((self.params[key] for key in _LENGTH_KEYS if self.params.get(key)), None)
        # In the order in which they are given up.
        asked = {"logprobs": logprobs or None, "temperature": temperature}
        asked |= dict.fromkeys(() if cap else _LENGTH_KEYS, max_tokens)
        wishes = {k: v for k, v in asked.items() if v is not None and k not in self.params}
        estimate = size_of(messages, cap if isinstance(cap, int) else max_tokens)
        sent: dict[str, Any] = {}

        async def attempt() -> Reply:
            # Chosen only now, so a call that queued gains from what earlier ones learned.
            sent.clear()
            sent.update((key, value) for key, value in wishes.items() if key not in self._rejected)
            if "max_tokens" in sent:
                sent.pop("max_completion_tokens", None)
            try:
                with masking(self._secrets):
                    return await self._attempt(self._body(turns, sent))
            except StatusError as error:
                if error.status >= 500 and self._suspects(error, sent):
                    error.retry = False
                raise

        dropped = None
        while True:
            try:
                reply = await self._pool.call(attempt, estimate=estimate)
            except StatusError as error:
                if not (suspects := self._suspects(error, sent)):
                    raise
                dropped = suspects[0]
                del wishes[dropped]
                if len(named := _named(error, sent)) == 1:
                    self._rejected.update(named)
            else:
                # Only the last wish dropped is proved guilty: the call worked once it was gone.
                if dropped:
                    self._rejected.add(dropped)
                self._accepted.update(sent)
                return reply

    def _suspects(self, error: StatusError, sent: Mapping[str, Any]) -> list[str]:
        """The wishes that may have caused `error`. One that has worked before must be named."""
        if error.status not in (400, 403, 422, 500, 501) or _TOO_LONG.search(error.body):
            return []
        named = _named(error, sent)
        if error.status >= 500:
            return [key for key in named if key not in self._accepted]
        return named or [key for key in sent if key not in self._accepted]


def _named(error: StatusError, sent: Mapping[str, Any]) -> list[str]:
    return [key for key in sent if key in error.body]


@dataclass(kw_only=True, eq=False)
class OpenAIModel(ChatModel):
    """A model at `base_url`, such as `http://127.0.0.1:8000/v1`.

    No key is read from the environment unasked: it would go to whichever server is named here.
    """

    base_url: str
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tls: Tls | None = None
    proxy: str | None = field(default=None, repr=False)
    max_reply_bytes: int = MAX_REPLY_BYTES

    def __post_init__(self) -> None:
        super().__post_init__()
        url = checked_url(self.base_url, "base_url")
        self._url = url.copy_with(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)
        key = {"authorization": f"Bearer {self.api_key.strip()}"} if self.api_key else {}
        self._headers = checked_headers({"content-type": "application/json", **key, **self.headers})
        self._transport = Transport(self._url, self.tls, self.proxy, self.max_reply_bytes)

    def _request(self, body: Mapping[str, Any]) -> httpx.Request:
        return build_request("POST", self._url, self._headers, content=json_bytes(body))

    async def _attempt(self, body: Mapping[str, Any]) -> Reply:
        stream = EventReader(lambda event: event.data.strip() == DONE)
        response = await self._transport.send(self._request(body), stream.watch)
        if not response.ok:
            if self._is_guardrail(response.status, response.text):
                return filtered_reply(response.text)
            raise failure(response.status, response.headers, response.text)
        if stream.format is None:
            return read_completion(response.json())
        stream.finish()
        events = (event for event in stream.events if event.data and event.name != "ping")
        chunks = [event.data if event.value is None else event.value for event in events]
        chunks += ({"error": e.data or "error"} for e in stream.events if e.name == "error")
        return read_completion(join_chunks(chunks, ended=stream.last is not None))

    def _is_guardrail(self, status: int, body: str) -> bool:
        return is_filter_error(status, body)
