"""The providers that litellm speaks to.

Prices come from litellm's bundled list, and its own retries are off. litellm makes the connections,
so the size cap does not apply and cookies are up to it. Prefer `openai` where the server is
compatible.
"""

from __future__ import annotations

import json
import logging
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import httpx

from fissure._calls.chat.client import ChatModel
from fissure._calls.chat.completions import (
    filtered_reply,
    is_filter_error,
    join_chunks,
    read_completion,
    refusal_in,
)
from fissure._calls.http.access import checked_url
from fissure._calls.http.transport import causes_of, failure
from fissure._calls.ways import ROOM_TO_THINK, Ways
from fissure._types.cases import Reply, Usage
from fissure._types.endpoints import Price
from fissure._types.errors import CallError, InputError, StatusError, import_extra
from fissure._types.secrets import excerpt, known_secrets

# Without these, importing litellm fetches a price list and loads any .env file that it finds.
_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
}
_WISHES: dict[str, dict[str, Any]] = {
    "logprobs": {"logprobs": True, "top_logprobs": 1},
    "temperature": {"temperature": 0.0},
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
    logging.getLogger("LiteLLM").setLevel(os.environ.get("LITELLM_LOG", "ERROR").upper())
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
        self._route = self.model
        self._ways = self._known_ways()

    def _listed(self) -> Mapping[str, Any]:
        """From the bundled list. litellm's look-up may ask a server, and calls unknowns free."""
        prices, model = _litellm().model_cost, self.model.replace("/responses/", "/")
        provider, _, name = model.partition("/")
        listed: Mapping[str, Any] = prices.get(model) or prices.get(name) or {}
        is_its = model in prices or listed.get("litellm_provider", "").startswith(provider)
        return listed if is_its else {}

    def _known_ways(self) -> Ways:
        """What litellm knows need not be learned."""
        ways, listed = Ways(), self._listed()
        ways.thinking = ROOM_TO_THINK * bool(listed.get("supports_reasoning"))
        ways.most = listed.get("max_output_tokens") or ways.most
        litellm, (provider, _, name) = _litellm(), self.model.partition("/")
        for key, wish in _WISHES.items() if listed else ():
            try:
                litellm.get_optional_params(
                    name or provider,
                    custom_llm_provider=provider if name else listed["litellm_provider"],
                    reasoning_effort=self.params.get("reasoning_effort"),
                    **wish,
                )
            except litellm.UnsupportedParamsError as error:
                ways.refused.update([key] * (key in str(error)))
        return ways

    def known_price(self) -> Price | None:
        if self.price is not None:
            return super().known_price()
        listed = self._listed()
        used_in, used_out = listed.get("input_cost_per_token"), listed.get("output_cost_per_token")
        if used_in is None or used_out is None:
            return None
        return Price(input=used_in * 1e6, output=used_out * 1e6)

    def _marked_for_caching(self, body: dict[str, Any]) -> dict[str, Any]:
        """Claude caches only up to a mark. For Gemini, a mark would make litellm send more."""
        if "claude" not in self.model or not self._listed().get("supports_prompt_caching"):
            return body
        mark = {"location": "message", "role": "system"}
        return {"cache_control_injection_points": [mark], **body}

    def _take_to_responses(self, refusal: StatusError) -> bool:
        provider, _, name = self.model.rpartition("/")
        if can := provider in ("", "openai", "azure"):
            self._route = f"{provider or 'openai'}/responses/{name}"
        return can

    async def _post(self, body: Mapping[str, Any]) -> Reply:
        litellm, answer = _litellm(), None
        # The pool keeps the deadline.
        given = {"api_base": self.base_url, "api_key": self.api_key, "timeout": self.timeout + 3600}
        arguments = {key: value for key, value in given.items() if value is not None}
        arguments |= {**body, "model": self._route, "max_retries": 0, "num_retries": 0}
        try:
            answer = await litellm.acompletion(**arguments)
            chunks = [chunk.model_dump() async for chunk in answer] if body.get("stream") else None
        except Exception as error:  # its errors have no common base
            status = getattr(error, "status_code", None)
            is_filtered = isinstance(error, litellm.ContentPolicyViolationError)
            if is_filtered or is_filter_error(status or 0, _described(error)):
                return filtered_reply(str(error))
            known_secrets().find_in_environment()
            if answer is not None and status != 429:  # amid a stream, its statuses are made up
                bodies = ({"error": getattr(cause, "body", None)} for cause in causes_of(error))
                status = next(filter(None, map(refusal_in, bodies)), None)
            raise _failure(error, status) from None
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
        if reply.usage in (None, Usage()):
            return replace(reply, usage=None)
        # Its cost allows for cached tokens, which a `Price` does not.
        cost = getattr(answer, "_hidden_params", {}).get("response_cost")
        if reply.usage and cost and self.price is None and self._listed():
            return replace(reply, usage=replace(reply.usage, dollars=reply.usage.dollars or cost))
        return reply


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
