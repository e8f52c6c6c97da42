"""`${NAME}` in a config's values, and telling which values are secrets."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from fissure._types.errors import InputError
from fissure._types.secrets import keep_secret

REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\})?")
_SECRET_KEY = re.compile(
    r"(^|_)((api|access|secret|private|subscription|functions|app|auth)_?key|pass(word|wd|phrase)"
    r"|secret|token|authorization|auth|bearer|cookie|credentials?|signature)$"
)
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|_PASS|AUTH)(_|$)")
_IN_URL = re.compile(r"://[^/@\s:]*:([^/\s]+)@|[?&]([\w-]+)=([^&#\s]+)")
# Under these, values say where to look in a reply.
_PATHS = ("reply", "capture")


def substituted(text: str, shown: Collection[str]) -> str:
    """`text` with its variables filled in. Secret-looking ones are masked, but for the `shown`."""

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if match[0] == "$${":
            return "${"
        if name is None:
            raise InputError(
                "`${` starts a variable, as in ${NAME}. For the text itself, write $${"
            )
        value = os.environ.get(name)
        if not value and default is not None:
            return default
        if value is None:
            raise InputError(
                f"the environment variable {name} is not set. "
                f"Set it or, for the text itself, write $${{{name}}}."
            )
        if _SECRET_VARIABLE.search(name.upper()):
            value = value.strip()  # a key read from a file often brings its line end
            if name not in shown:
                keep_secret(value)
        return value

    return REFERENCE.sub(fill, text)


def is_secret_key(keys: Sequence[str | int]) -> bool:
    """Whether the value at this path is a credential, going by the name that it has."""
    names = [key for key in keys if isinstance(key, str)]
    if not names or any(name in _PATHS for name in names[:-1]):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", names[-1]).lower()
    parent = names[-2] if len(names) > 1 else ""
    if parent == "cookies" or (parent in ("headers", "query") and name.split("_")[-1] == "key"):
        return True
    return _SECRET_KEY.search(name) is not None


def keep_secrets_in(text: str, keys: Sequence[str | int]) -> None:
    """Masks a credential from now on, and any that a URL carries."""
    if is_secret_key(keys) and "{{" not in text:
        keep_secret(text.strip())
        if scheme := re.fullmatch(r"\w+ +(\S+)", text.strip()):
            keep_secret(scheme[1])
    if re.match(r"\w+://", text):
        for password, name, value in _IN_URL.findall(text):
            if password or (is_secret_key(("query", name)) and "{{" not in value):
                keep_secret(password or value)
                keep_secret(unquote(password or value))
