"""Proving who is calling, with credentials that may run out mid-run."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal
from urllib.parse import quote, urlencode

import anyio
import httpx

from fissure._calls.http.access import Tls, basic_credentials, checked_headers, checked_url
from fissure._calls.http.transport import Transport, build_request
from fissure._calls.threads import call_function
from fissure._types.errors import CallError, EndpointStopped, InputError, Stop, require_known
from fissure._types.secrets import excerpt, known_secrets

# For each type, the keys that it needs and those that it may have.
_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "bearer": (("token",), ()),
    "basic": (("username", "password"), ()),
    "oauth2": (("token_url", "client_id", "client_secret"), ("scope", "params", "secret_in")),
    "python": (("call",), ()),
}
# Credentials renewed this often in a row, and refused every time, will not start to work.
_RENEWALS = 2
_RENEW_AT = 0.9
# A hook may sign each request afresh. Masking has a cost for each value, and those are single-use.
_MOST_MASKED = 500


@dataclass(frozen=True, kw_only=True)
class Auth:
    """How requests are authorised.

    `oauth2` is the client credentials grant. A `python` hook gets each finished `httpx.Request`,
    and changes it or returns headers to add.
    """

    type: Literal["bearer", "basic", "oauth2", "python"]
    token: str | None = field(default=None, repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    scope: str | None = None
    params: Mapping[str, str] | None = field(default=None, repr=False)
    secret_in: Literal["header", "body"] | None = None
    call: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        require_known("`auth`: no type", self.type, _KEYS)
        needed, optional = _KEYS[self.type]
        for key in (f.name for f in fields(self) if f.name != "type"):
            given = getattr(self, key) is not None
            if given != (key in needed) and key not in optional:
                verb = "does not take" if given else "needs"
                raise InputError(f"`auth` of type {self.type} {verb} `{key}`.")


class Signer:
    """Adds an `Auth`'s credentials to requests, and renews them when they are refused."""

    def __init__(self, auth: Auth, tls: Tls | None, proxy: str | None) -> None:
        self._auth, self._reach = auth, (tls, proxy)
        self._headers: dict[str, str] = {}
        self._expires = math.inf
        self._generation = self._refusals = 0
        self._locks: dict[asyncio.AbstractEventLoop, anyio.Lock] = {}
        self._masked: set[str] = set()
        if auth.type == "bearer":
            self._headers = _bearer(auth.token or "")
        elif auth.type == "basic":
            value = basic_credentials(auth.username or "", auth.password or "")
            self._headers = {"authorization": value}
        elif auth.type == "oauth2":
            self._token_url = checked_url(auth.token_url or "", "auth.token_url")
            self._transport = Transport(self._token_url, tls, proxy, public_too=True)
            self._expires = -math.inf

    def __reduce__(self) -> tuple[Any, ...]:
        return Signer, (self._auth, *self._reach)

    async def sign(self, request: httpx.Request) -> int:
        """Returns which credentials were used, for `refused`."""
        if self._auth.call:
            generation = self._generation
            await self._run_hook(self._auth.call, request)
            return generation
        if time.monotonic() >= self._expires:
            loop = asyncio.get_running_loop()
            lock = self._locks.get(loop) or anyio.Lock()
            self._locks = {loop: lock}
            async with lock:
                if time.monotonic() >= self._expires:
                    await self._fetch_token()
        request.headers.update(self._headers)
        known_secrets().find_in(self._headers)
        return self._generation

    def accepted(self) -> None:
        self._refusals = 0

    def refused(self, generation: int) -> bool:
        """Whether new credentials may help. Calls that failed together count once."""
        if self._auth.type in ("bearer", "basic"):
            return False
        if generation == self._generation:
            self._generation += 1
            self._refusals += 1
            self._expires = -math.inf
        return self._refusals <= _RENEWALS

    async def _run_hook(self, hook: Callable[..., Any], request: httpx.Request) -> None:
        before = dict(request.headers)
        request.read()
        try:
            added = await call_function(hook, request)
        except (Stop, CallError):
            raise
        except Exception as error:
            raise CallError(f"the auth hook raised {excerpt(repr(error))}", acted=False) from error
        if isinstance(added, Mapping):
            request.headers.update({name: str(value) for name, value in added.items()})
        elif added is not None and added is not request:
            kind = type(added).__name__
            raise EndpointStopped(f"The auth hook must return headers or None, not {kind}.")
        for name, value in request.headers.items():
            fresh = value != before.get(name) and value not in self._masked
            if fresh and len(self._masked) < _MOST_MASKED:
                self._masked.add(value)
                known_secrets().find_in(value, name)

    async def _fetch_token(self) -> None:
        auth = self._auth
        form = {"grant_type": "client_credentials", **(auth.params or {})}
        if auth.scope:
            form["scope"] = auth.scope
        client, secret = auth.client_id or "", auth.client_secret or ""
        headers = {"content-type": "application/x-www-form-urlencoded"}
        if auth.secret_in == "body":
            form |= {"client_id": client, "client_secret": secret}
        else:
            headers["authorization"] = basic_credentials(quote(client, ""), quote(secret, ""))
        request = build_request("POST", self._token_url, headers, content=urlencode(form))
        started = time.monotonic()
        try:
            response = await self._transport.send(request)
            if not response.ok:
                if isinstance(error := response.failure(), CallError) and error.retry:
                    raise error
                said = f"HTTP {response.status}: {excerpt(response.text)}"
                raise EndpointStopped(f"`auth.token_url` gives no token. {said}")
        except CallError as error:
            error.args, error.acted = (f"fetching a token: {error}",), False
            raise
        # The body is never shown from here on: it may hold a token in a form not foreseen.
        try:
            self._headers = _bearer(response.value["access_token"])
            lifetime = float(response.value.get("expires_in") or math.inf)
        except (LookupError, TypeError, ValueError, AttributeError):
            problem = "the answer of `auth.token_url` is not JSON with an `access_token`"
            raise CallError(problem, retry=True, acted=False) from None
        self._expires = started + lifetime * _RENEW_AT
        self._generation += 1


def _bearer(token: str) -> dict[str, str]:
    return checked_headers({"authorization": f"Bearer {token.strip()}"})
