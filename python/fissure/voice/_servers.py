"""OpenAI-compatible servers that speak and that transcribe.

Their calls count under `calls.operator`, not against `budget.calls`. Variants with the same words
share one speech call. A speech endpoint's `price.input` is for a million characters.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fissure._calls.http.access import Tls, api_at
from fissure._calls.http.transport import Response, Transport, build_request, json_bytes
from fissure._calls.meter import acting_as
from fissure._calls.pool import Pool
from fissure._types.cases import Audio, Reply, Usage
from fissure._types.endpoints import Limits
from fissure._types.errors import CallError
from fissure._types.records import as_text
from fissure._types.secrets import Secrets, excerpt, masking


@dataclass(kw_only=True, eq=False)
class _AudioEndpoint(Limits):
    base_url: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    params: Mapping[str, Any] = field(default_factory=dict)
    tls: Tls | None = None
    proxy: str | None = field(default=None, repr=False)

    _path = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._secrets = Secrets.of(self)
        self._url, self._headers = api_at(self.base_url, self._path, self.api_key, self.headers)
        self._transport = Transport(self._url, self.tls, self.proxy)
        self._pool = Pool(self)

    async def _post(
        self, read: Callable[[Response], Reply], headers: Mapping[str, str], **body: Any
    ) -> Reply:
        async def attempt() -> Reply:
            request = build_request("POST", self._url, {**headers, **self._headers}, **body)
            response = await self._transport.send(request)
            if not response.ok:
                raise response.failure()
            return read(response)

        try:
            with acting_as("operator"), masking(self._secrets):
                return await self._pool.call(attempt)
        except CallError as error:
            # Its own retries are spent, and the target is not to be called again on its account.
            raise CallError(f"{self._path}: {error}") from None


@dataclass(kw_only=True, eq=False)
class SpeechEndpoint(_AudioEndpoint):
    """`POST base_url/audio/speech`, in the server's `voice`."""

    voice: str

    _path = "/audio/speech"

    async def __call__(self, text: str) -> bytes:
        def read(response: Response) -> Reply:
            # Servers report no usage here, and most charge by the character.
            return Reply(audio=Audio(data=response.body), usage=Usage(len(text)))

        body = {"model": self.model, "voice": self.voice, "response_format": "wav", **self.params}
        content = json_bytes({**body, "input": text})
        reply = await self._post(read, {"content-type": "application/json"}, content=content)
        return (reply.audio and reply.audio.data) or b""


@dataclass(kw_only=True, eq=False)
class TranscriptionEndpoint(_AudioEndpoint):
    """`POST base_url/audio/transcriptions`."""

    _path = "/audio/transcriptions"

    async def __call__(self, wav: bytes) -> str:
        def read(response: Response) -> Reply:
            answer = response.json()
            if not isinstance(answer, dict) or not isinstance(answer.get("text"), str):
                raise CallError(f"the answer has no `text`: {excerpt(response.text)}")
            return Reply(answer["text"], usage=Usage.of(answer.get("usage")))

        fields = {"model": self.model, **self.params}
        parts = [(name, (None, text)) for pair in fields.items() for name, text in _form(*pair)]
        reply = await self._post(
            read, {}, files=[*parts, ("file", ("reply.wav", wav, "audio/wav"))]
        )
        return reply.text


def _form(name: str, value: Any) -> list[tuple[str, str]]:
    """Lists and mappings go in brackets, as OpenAI's SDK sends them."""
    if isinstance(value, Mapping):
        return [part for key, item in value.items() for part in _form(f"{name}[{key}]", item)]
    if isinstance(value, list | tuple):
        return [part for item in value for part in _form(f"{name.removesuffix('[]')}[]", item)]
    return [] if value is None else [(name, as_text(value))]
