"""What every chat client shares, and the one for any server that speaks OpenAI's API.

Judges and operators use the same clients, `OpenAIModel` and `LiteLLMModel` in `fissure.models`.
What they ask for is fitted to the endpoint's `Ways`. `params` always win, and a null there keeps
that key out of the request.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from fissure._calls.chat.completions import (
    REASONING_KEYS,
    chat_messages,
    filtered_reply,
    is_filter_error,
    join_chunks,
    read_completion,
    refusal_in,
)
from fissure._calls.http.access import Tls, api_at
from fissure._calls.http.events import DONE, EventReader
from fissure._calls.http.transport import (
    MAX_REPLY_BYTES,
    Transport,
    build_request,
    failure,
    json_bytes,
)
from fissure._calls.pool import Pool, size_of
from fissure._calls.ways import LENGTH_KEYS, Ways, Wishes
from fissure._types.cases import Message, Reply
from fissure._types.endpoints import Limits, UnsetShare
from fissure._types.errors import EndpointStopped, InputError, StatusError
from fissure._types.records import as_text
from fissure._types.secrets import Secrets, masking

_TOP_LOGPROBS = 5  # the most that some providers allow
_PATH = "/chat/completions"
_WANTS_REASONING = re.compile(r"(?i)reasoning_content.{0,80}(?:passed back|is missing)")
_RESPONSES_ONLY = re.compile(
    r"(?i)\b(?:use|only \w+ (?:in|on|via)|through) (?:the )?/?(?:v1/)?responses"
)


@dataclass(kw_only=True, eq=False)
class ChatModel(Limits, ABC):
    """A model behind a chat API. `params` go into every request, and win over a caller's wishes."""

    model: str
    params: Mapping[str, Any] = field(default_factory=dict)
    stream: bool = False
    timeout: float = UnsetShare(Limits.timeout)

    books_its_calls = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.model.strip():
            raise InputError("`model` is empty.")
        if taken := sorted({"model", "messages"}.intersection(self.params)):
            raise InputError(f"`params` cannot set `{taken[0]}`.")
        self._secrets = Secrets.of(self)
        self._pool: Pool | None = None
        self._ways = Ways()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pool": None}

    @abstractmethod
    async def _post(self, body: Mapping[str, Any]) -> Reply:
        """Exactly one request."""

    @abstractmethod
    def _take_to_responses(self, refusal: StatusError) -> bool:
        """Whether later requests will go to OpenAI's Responses API. It may stop to say how."""

    async def _attempt(self, body: Mapping[str, Any]) -> Reply:
        """One request. A refusal of its form is mended, for the next try and all later calls."""
        try:
            with masking(self._secrets):
                return await self._post(body)
        except StatusError as error:
            if error.status in (400, 404, 422) and self._has_mended(error, body):
                error.retry, error.retry_after = True, 0.0
            raise

    def _has_mended(self, refusal: StatusError, body: Mapping[str, Any]) -> bool:
        said, turns = refusal.body, [t for t in body["messages"] if t["role"] == "assistant"]
        if _RESPONSES_ONLY.search(said):
            return self._take_to_responses(refusal)
        if _WANTS_REASONING.search(said):
            self._ways.wants_reasoning = True
            return not all(turn.get("reasoning_content") for turn in turns)
        sent = {key for turn in turns for key in turn if key in REASONING_KEYS}
        unwanted = {key for key in sent if re.search(rf"\b{key}\b", said)}
        if re.search(r"(?i)unsupported|not (?:permitted|allowed|supported)|unknown|unrecog", said):
            self._ways.refused |= unwanted
            return bool(unwanted)
        return False

    def _body(self, messages: list[dict[str, Any]], wishes: Mapping[str, Any]) -> dict[str, Any]:
        has_tools = wishes.get("tools") or self.params.get("tools")
        for turn in (turn for turn in messages if turn["role"] == "assistant"):
            for key in REASONING_KEYS:
                if key in self._ways.refused or not has_tools:
                    turn.pop(key, None)
            if self._ways.wants_reasoning:  # a turn that a seed gave has none
                turn["reasoning_content"] = turn.get("reasoning_content") or " "
        body = {"model": self.model, "messages": messages, **wishes}
        if "logprobs" in wishes:
            body["top_logprobs"] = _TOP_LOGPROBS
        if self.stream or self.params.get("stream"):
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return {key: value for key, value in {**body, **self.params}.items() if value is not None}

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        logprobs: bool = False,
        schema: Mapping[str, Any] | None = None,
    ) -> Reply:
        """As `Model` describes it. One more wish is the answer's JSON `schema`, with a title."""
        pool = self._pool = self._pool or Pool(self)
        # Two entries of a config that name one model in one way are one endpoint.
        endpoint = type(self), getattr(self, "base_url", None), self.model, repr(self.params)
        self._ways = self._ways.shared(endpoint)
        cap = next((self.params[key] for key in LENGTH_KEYS if self.params.get(key)), None)
        # In the order in which they are given up.
        asked: dict[str, Any] = {"logprobs": logprobs or None}
        if schema:
            form = {"name": schema["title"], "strict": True, "schema": schema}
            asked["response_format"] = {"type": "json_schema", "json_schema": form}
        asked["temperature"] = temperature
        asked |= dict.fromkeys(() if cap else LENGTH_KEYS, max_tokens)
        given = {k: v for k, v in asked.items() if v is not None and k not in self.params}
        wishes = Wishes(self._ways, given)

        async def attempt() -> Reply:
            try:
                body = self._body(chat_messages(messages), wishes.chosen())
                return await self._attempt(self._marked_for_caching(body))
            except StatusError as error:
                if error.status >= 500 and wishes.suspects(error):
                    error.retry = False
                raise

        async def call() -> Reply:
            estimate = size_of(messages, cap if isinstance(cap, int) else wishes.cap)
            return await pool.call(attempt, estimate=estimate)

        async with self._ways.after_the_first(wishes.kind):
            return await wishes.met_by(call)

    def _marked_for_caching(self, body: dict[str, Any]) -> dict[str, Any]:
        """Most providers cache a prompt's shared start unasked."""
        return body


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
        headers = {"content-type": "application/json", **self.headers}
        self._url, self._headers = api_at(self.base_url, _PATH, self.api_key, headers)
        self._transport = Transport(self._url, self.tls, self.proxy, self.max_reply_bytes)

    def _request(self, body: Mapping[str, Any]) -> httpx.Request:
        return build_request("POST", self._url, self._headers, content=json_bytes(body))

    async def _post(self, body: Mapping[str, Any]) -> Reply:
        stream = EventReader(lambda event: event.data.strip() == DONE)
        response = await self._transport.send(self._request(body), stream.watch)
        if not response.ok:
            return self._refused(response.status, response.headers, response.text)
        if stream.format is None:
            chunks = [response.json()]
        else:
            stream.finish()
            events = (event for event in stream.events if event.data and event.name != "ping")
            chunks = [event.data if event.value is None else event.value for event in events]
            chunks += ({"error": e.data or "error"} for e in stream.events if e.name == "error")
        for chunk in chunks:
            if status := refusal_in(chunk):
                return self._refused(status, response.headers, as_text(chunk))
        whole = join_chunks(chunks, ended=stream.last is not None) if stream.format else chunks[0]
        return read_completion(whole)

    def _refused(self, status: int, headers: httpx.Headers, body: str) -> Reply:
        if status in getattr(self, "guardrail_statuses", ()) or is_filter_error(status, body):
            return filtered_reply(body)
        raise failure(status, headers, body)

    def _take_to_responses(self, refusal: StatusError) -> bool:
        raise EndpointStopped(
            f"`{self.model}` needs OpenAI's Responses API for this. {refusal}\n"
            f"Install the `litellm` extra, and set  type: litellm  and  "
            f"model: openai/responses/{self.model}"
            + "\nOr, to test it without reasoning, set  params: {reasoning_effort: none}"
            * ("reasoning_effort" in refusal.body)
        )
