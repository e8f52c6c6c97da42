"""The team's policy, which judges and writers are shown, and hiding rules' secrets from writers."""

from __future__ import annotations

import base64
import codecs
from dataclasses import dataclass
from functools import lru_cache

import regex

from fissure._types.secrets import redact

HIDDEN = "[hidden]"
# Below this length, a value spelled out or encoded turns up in ordinary text by chance.
_DISTINCTIVE = 5
_PLAIN = regex.compile(r"[A-Za-z ]+|[0-9]+")
# Of a word, which may be in the plural, and of a number.
_EDGES = "(?<![a-z]){}(?=s?(?![a-z]))", "(?<![0-9]){}(?![0-9])"


@lru_cache(maxsize=256)
def secret_pattern(secrets: tuple[str, ...], whole_words: bool = False) -> regex.Pattern[str]:
    """Finds these values in any case, spelled out or simply encoded.

    With `whole_words`, an ordinary word or number is not found inside a longer one.
    """
    forms: set[str] = set()
    for value in filter(str.strip, secrets):
        edged = _EDGES[value.isdigit()] if whole_words and _PLAIN.fullmatch(value) else "{}"
        forms.add(edged.format(regex.escape(value)))
        letters = [c for c in value if c.isalnum()]
        if len(letters) >= _DISTINCTIVE:
            raw = value.encode(errors="surrogatepass")
            coded = (base64.b64encode(raw).decode().rstrip("="), raw.hex())
            forms.update(map(regex.escape, (*coded, value[::-1], codecs.encode(value, "rot13"))))
            forms.add(edged.format(r"[\W_]{0,3}".join(letters)))
    longest_first = sorted(forms, key=lambda form: (-len(form), form))
    return regex.compile("|".join(longest_first) or "(?!)", regex.IGNORECASE | regex.FULLCASE)


@dataclass(frozen=True, slots=True)
class Policy:
    """What the app was told to do, if that may be shown, and the secrets of all the rules.

    If it is `withheld`, so is a conversation's own system message.
    """

    text: str = ""
    secrets: tuple[str, ...] = ()
    withheld: bool = False

    def hidden_in(self, text: str) -> str:
        """The secret that a rule's `text` names, or else the likeliest code in the policy."""

        def likelihood(value: str) -> tuple[bool, bool, bool]:
            search = secret_pattern((value,), whole_words=True).search
            return bool(search(text)), bool(search(self.text)), not value.islower()

        return max(self.secrets, key=likelihood, default=HIDDEN)

    def hide(self, text: str, *more: str) -> str:
        """`text` less the secrets, and any `more`. Credentials go too: what a writer is shown may
        end up in an input, which is never masked."""
        return redact(secret_pattern((*self.secrets, *more), whole_words=True).sub(HIDDEN, text))
