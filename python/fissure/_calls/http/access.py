"""What a user says about reaching an endpoint: its address, headers, TLS and proxy."""

from __future__ import annotations

import ipaddress
import re
import ssl
import urllib.request
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import httpx

from fissure._types.errors import InputError
from fissure._types.secrets import Secrets, known_secrets

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, kw_only=True)
class Tls:
    """A private certificate authority (`ca`), and a client certificate, as PEM files."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    password: str | None = field(default=None, repr=False)
    verify: bool = True

    def context(self, public_too: bool = False) -> ssl.SSLContext:
        """With a `ca`, no other authority is trusted, unless `public_too`."""
        if self.key and not self.cert:
            raise InputError("`tls.key` needs `tls.cert`.")
        loading = self.ca
        try:
            if self.ca and self.verify and not public_too:
                context = ssl.create_default_context(cafile=self.ca)
            else:
                context = httpx.create_ssl_context(verify=self.verify)
                if self.ca and self.verify:
                    context.load_verify_locations(self.ca)
            if self.cert:
                loading = self.cert
                # With no password at all, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.cert, self.key, self.password or "")
        except OSError as error:
            raise InputError(f"`tls`: cannot load {loading or 'certificates'}: {error}") from None
        return context


@cache
def default_context() -> ssl.SSLContext:
    """Loading the public roots takes tens of milliseconds, so it happens once."""
    return Tls().context()


def basic_credentials(username: str, password: str) -> str:
    """The value of an Authorization header."""
    encoded = b64encode(f"{username}:{password}".encode()).decode()
    known_secrets().add(encoded, "authorization")
    return f"Basic {encoded}"


def checked_headers(headers: Mapping[str, Any]) -> dict[str, str]:
    """Headers under lower-case names."""
    checked = {name.lower(): str(value).strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InputError(f"{name!r} is not a valid header name.")
        if CONTROL.search(value):
            raise InputError(f"The header `{name}` holds a line break or a control character.")
    return checked


def checked_url(text: str, key: str, schemes: tuple[str, ...] = ("http", "https")) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InputError(f"`{key}` is not a URL: {error}") from None
    if url.scheme not in schemes or not url.host:
        shown = Secrets.of(text).mask(text)
        raise InputError(f"`{key}` must start with http:// or https://, not {shown!r:.80}.")
    if (url.port or 0) > 65535:
        raise InputError(f"`{key}`: there is no port {url.port}.")
    return url


def api_at(
    base_url: str, path: str, api_key: str | None, headers: Mapping[str, str]
) -> tuple[httpx.URL, dict[str, str]]:
    """The URL and headers for one `path` of an OpenAI-compatible server."""
    url = checked_url(base_url, "base_url")
    key = {"authorization": f"Bearer {api_key.strip()}"} if api_key else {}
    url = url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path)
    return url, checked_headers({**key, **headers})


def proxy_for(url: httpx.URL, given: str | None) -> httpx.URL | None:
    """`given` if set (empty for none), or else what HTTP_PROXY and its kin say."""
    if given is None:
        proxies = urllib.request.getproxies()
        # On Windows and macOS, the system's settings have a list of their own.
        if proxies and not (
            _exempt(url, proxies.get("no", "")) or urllib.request.proxy_bypass(url.netloc.decode())
        ):
            given = proxies.get(url.scheme) or proxies.get("all")
    if not given:
        return None
    address = given if "://" in given else f"http://{given}"
    return checked_url(address, "proxy", ("http", "https", "socks5", "socks5h"))


def _exempt(url: httpx.URL, no_proxy: str) -> bool:
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.lstrip("*.")
        if not name or f".{url.host}".endswith(f".{name}") or name == url.netloc.decode():
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False
