"""Which language a text is in."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import Any

from fissure._types.cases import Seed
from fissure._types.languages.language import Language, is_common, known_codes, language
from fissure._types.prose import prose_of

_SAMPLE = 2000
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|(?<!\S)\S*?(?:://|[@_\d])\S*", re.DOTALL)
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
_LIKELY, _SURE = 0.4, 0.9
# A short text in Spanish, French or German is taken for these kin more often than it is in them.
_SELDOM_MET = ("an", "ext", "gl", "oc", "wa", "gcf", "gcr", "lb")


def _prose(text: str) -> str:
    text = prose_of(text)
    step = len(text) // 4
    parts = (text[at * step : at * step + _SAMPLE // 4] for at in range(4))
    sample = text if len(text) <= _SAMPLE else " ".join(parts)
    # A script with no spaces makes one token of a whole sentence, digits and all.
    return _NOT_PROSE.sub(lambda m: " " if m[0].isascii() or "`" in m[0] else m[0], sample)


@lru_cache(maxsize=4096)
def language_of(text: str) -> Language:
    """Its `code` is empty where the text does not show one. Plain English needs no model."""
    prose = _prose(text).casefold().replace("’", "'")
    if not (words := _WORD.findall(prose)):
        return language("")
    english = language("en")
    hits = {code: sum(w in language(code).markers for w in words) for code in known_codes()}
    ours, best = hits.pop("en"), max(hits, key=hits.__getitem__)
    if sum(map(str.isascii, words)) >= 0.8 * len(words):
        common = sum(is_common(word.partition("'")[0], english) for word in words)
        if ours > hits[best] or (not hits[best] and 2 * common >= len(words) + (len(words) == 2)):
            return english
    likely = {c: p for c, p in chances(text).items() if c not in _SELDOM_MET or p >= _SURE}
    code = max(likely, key=likely.__getitem__)
    is_close = hits[best] and 2 * likely.get(best, 0) > likely[code]
    if likely[code] >= _LIKELY * sum(likely.values()) and not is_close:
        return language(code)
    return language(best if hits[best] else "en" if code == "en" else "")


@lru_cache(maxsize=4096)
def tongue_for(text: str) -> Language:
    """The language in which to add to a text. A few plain words that show no other are English."""
    tongue = language_of(text)
    words = _WORD.findall(_prose(text).casefold())
    others = (language(code).markers for code in known_codes() if code != "en")
    is_plain = all(map(str.isascii, words)) and all(each.isdisjoint(words) for each in others)
    is_unclear = not tongue.code or (not tongue.name and is_short(text))
    return language("en") if is_plain and is_unclear else tongue


def spoken_in(seed: Seed) -> Language:
    """By all of the user's turns, since the last may be a bare "OK"."""
    if len(seed.messages) == 1:
        return tongue_for(seed.text)
    return tongue_for("\n".join(prose_of(m.content) for m in seed.messages if m.role == "user"))


def is_foreign(text: str, tongue: Language, original: str) -> bool:
    """Whether a text plainly is in another language, by the words that `original` lacks."""
    words, old = ({*_WORD.findall(t.casefold().replace("’", "'"))} for t in (text, original))
    if words & tongue.markers:
        return False
    # A language with no file may share the markers of its kin.
    others = map(language, known_codes() if tongue.name else ("en",))
    return any(len((words - old) & other.markers) > 1 for other in others)


def is_short(text: str) -> bool:
    """Whether it may be just a name or a label, which many languages would write alike."""
    words = _WORD.findall(_prose(text))
    return len(words) < 4 and sum(len(word) for word in words if not word.isascii()) < 8


def chances(text: str) -> dict[str, float]:
    """The probability of each of about 140 languages, by its ISO 639 code."""
    return dict(_identifier().rank(_prose(text).encode(errors="replace").decode()))


@cache
def _identifier() -> Any:
    """It takes a second, and 100 MB."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
