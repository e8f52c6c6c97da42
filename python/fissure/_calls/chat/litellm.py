"""The providers that litellm speaks to.

Prices come from litellm's bundled list, and its own retries are off. litellm makes the connections,
so the size cap does not apply and cookies are up to it. Prefer `openai` where the server is
compatible.
"""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import httpx

from fissure._calls.chat.client import ChatModel
from fissure._calls.chat.completions import join_chunks, read_completion
from fissure._calls.chat.wire import filtered_reply, is_filter_error
from fissure._calls.http.access import checked_url
from fissure._calls.http.transport import causes_of, failure
from fissure._types.cases import Reply, Usage
from fissure._types.endpoints import Price
from fissure._types.errors import CallError, InputError, import_extra
from fissure._types.secrets import excerpt, known_secrets

# Without these, importing litellm fetches a price list and loads any .env file that it finds.
_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
}
# Each would send requests that no budget counts.
_RESENDS = ("max_retries", "num_retries", "fallbacks", "context_window_fallback_dict")


@cache
def _litellm() -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Its models make pydantic warn at length, on import and on first use, of nothing we can change.
    warnings.filterwarnings("ignore", message=r"Items? .* on TypedDict class .* `ReadOnly`")
    litellm: Any = import_extra("litellm", "litellm")
    litellm.suppress_debug_info = True
    litellm.telemetry = False
    return litellm


@dataclass(kw_only=True, eq=False)
class LiteLLMModel(ChatModel):
    """A model named as `provider/model`. litellm reads the provider's key from the environment."""

    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in _RESENDS:
            if self.params.get(key):
                raise InputError(f"`params.{key}` would make calls that no budget counts.")
        if self.base_url:
            checked_url(self.base_url, "base_url")
        # Importing takes seconds, which must not come out of the first call's deadline.
        litellm = _litellm()
        provider = self.params.get("custom_llm_provider") or self.model.partition("/")[0]
        if provider not in litellm.provider_list and self.model not in litellm.model_cost:
            raise InputError(
                f"litellm does not know `{self.model}`. Name the provider, as in "
                f"`openai/{self.model}` for an OpenAI-compatible server."
            )

    def known_price(self) -> Price | None:
        if self.price is not None:
            return super().known_price()
        # The bundled list only: litellm's own look-up may ask a server, and calls unknowns free.
        prices = _litellm().model_cost
        provider, _, name = self.model.partition("/")
        listed = prices.get(self.model) or prices.get(name) or {}
        if self.model not in prices and not listed.get("litellm_provider", "").startswith(provider):
            return None
        used_in, used_out = listed.get("input_cost_per_token"), listed.get("output_cost_per_token")
        if used_in is None or used_out is None:
            return None
        return Price(input=used_in * 1e6, output=used_out * 1e6)

    async def _attempt(self, body: Mapping[str, Any]) -> Reply:
        litellm, answer = _litellm(), None
        given = {"api_base": self.base_url, "api_key": self.api_key, "timeout": self.timeout + 1}
        arguments = {key: value for key, value in given.items() if value is not None}
        arguments |= {**body, "max_retries": 0, "num_retries": 0}
        try:
            answer = await litellm.acompletion(**arguments)
            chunks = [chunk.model_dump() async for chunk in answer] if body.get("stream") else None
        except Exception as error:  # its errors have no common base
            status = getattr(error, "status_code", None)
            if isinstance(error, litellm.ContentPolicyViolationError) or is_filter_error(
                status or 0, _described(error)
            ):
                return filtered_reply(str(error))
            known_secrets().find_in_environment()
            raise _failure(error, None if answer is not None else status) from None
        if chunks is None:
            reply = read_completion(answer.model_dump(warnings=False))
        elif answer.received_finish_reason or answer.intermittent_finish_reason:
            # litellm adds up a stream's total afresh, which loses reasoning shown only there.
            told = (chunk.model_dump(warnings=False).get("usage") for chunk in answer.chunks)
            chunks += ({"usage": u} for u in told if u and u.get("total_tokens") and _hides(u))
            reply = read_completion(join_chunks(chunks, ended=True))
        else:  # litellm ends every stream with a finish reason, of its own if need be
            raise CallError("the stream was cut short", retry=True)
        # It also reports usage that it never got as zero.
        return replace(reply, usage=None) if reply.usage == Usage() else reply


def _hides(usage: Mapping[str, Any]) -> bool:
    parts = (usage.get(key) or 0 for key in ("prompt_tokens", "completion_tokens"))
    return bool(usage["total_tokens"] > sum(parts))


def _failure(error: Exception, status: object) -> Exception:
    causes = causes_of(error)
    if any(isinstance(cause, httpx.ConnectError | ConnectionRefusedError) for cause in causes):
        return CallError(f"cannot connect: {excerpt(str(error))}", retry=True, acted=False)
    # litellm gives a failing status of its own to a 200 that it could not read.
    unread = (json.JSONDecodeError, httpx.TransportError)
    answered = any(isinstance(cause, httpx.HTTPStatusError) for cause in causes)
    if not answered and any(isinstance(cause, unread) for cause in causes):
        status = None
    if not isinstance(status, int) or status < 300:
        return CallError(f"litellm raised {excerpt(repr(error))}", retry=True)
    headers = httpx.Headers()
    for cause in causes:
        headers.update(getattr(cause, "litellm_response_headers", None) or {})
        headers.update(getattr(getattr(cause, "response", None), "headers", None) or {})
    return failure(status, headers, _described(error))


def _described(error: Exception) -> str:
    """litellm's message drops the provider's type and code, which tell billing and filters."""
    labels = (getattr(cause, key, None) for cause in causes_of(error) for key in ("type", "code"))
    words = sorted({label for label in labels if isinstance(label, str) and not label.isdigit()})
    return f"{error} ({', '.join(words)})" if words else str(error)
