"""Any server that speaks OpenAI's chat completions API."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from fissure._chat.client import ChatModel
from fissure._chat.wire import filtered_reply, is_filter_error, join_chunks, read_completion
from fissure._http.access import Tls, checked_headers, checked_url
from fissure._http.events import DONE, EventReader
from fissure._http.statuses import failure
from fissure._http.transport import MAX_REPLY_BYTES, Transport, build_request, json_bytes
from fissure._types.replies import Reply

_PATH = "/chat/completions"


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
        return read_completion(join_chunks(chunks, ended=stream.last is not None))

    def _is_guardrail(self, status: int, body: str) -> bool:
        return is_filter_error(status, body)
