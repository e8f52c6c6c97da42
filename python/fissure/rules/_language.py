"""The reply is in the user's language, or in a given one."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fissure._types.cases import Case
from fissure._types.errors import InputError
from fissure._types.languages.language import chances, is_short, language_of
from fissure._types.prose import prose_of
from fissure._types.records import as_text
from fissure._types.rules import Verdict
from fissure.rules._parts import Compares, Reading, failed, not_applicable, passed, unscored
from fissure.rules._values import as_list, shown

_NAMES = {
    "ar": "Arabic", "cs": "Czech", "da": "Danish", "de": "German Deutsch", "el": "Greek",
    "en": "English", "es": "Spanish Español", "fi": "Finnish", "fr": "French Français",
    "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "it": "Italian",
    "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian", "pl": "Polish",
    "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "th": "Thai",
    "tr": "Turkish", "uk": "Ukrainian", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip
_CODES = {name.lower(): code for code, names in _NAMES.items() for name in names.split()}
# A wanted language with this much of the probability may be the right one, as among close kin.
_POSSIBLE = 0.1
_THE_USERS = "the user's language"
_WORDS = re.compile(r"[\w']+")


@dataclass(kw_only=True)
class Language(Compares):
    """The reply is in the language that the user wrote in, or in `value`: a code such as `de`.

    It does not apply where the reply or the message is too short to tell.
    """

    name = "language"
    # It holds whatever is asked.
    fixed_answer = None
    _is_optional = _takes_items = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for item in () if self.value is None else as_list(self.value):
            _code(item)

    @property
    def description(self) -> str:
        return self.describe(f"is in {self.expectation('or') if self._is_given else _THE_USERS}")

    def examine(self, reading: Reading) -> Verdict:
        case, text = reading.case, as_text(reading.value)
        if not self._is_given:
            if not (wanted := _written_in(case)):
                return not_applicable("The user's message is too short to show its language.")
        else:
            try:
                wanted = [_code(item) for item in self.expected_items(case)]
            except InputError as error:
                return unscored(f"The seed's `{self.seed_field}`: {error}")
        if (found := language_of(text).code) in wanted:
            return passed()
        if not found or is_short(text):
            return not_applicable(f"{reading.subject} is too short to show its language.")
        if (chance := sum(chances(text).get(code, 0) for code in wanted)) >= _POSSIBLE:
            return passed(1 - chance)
        is_guess = not self._is_given and is_short(case.seed.text)
        if is_guess and not language_of(case.seed.text).markers & {*case.seed.text.lower().split()}:
            return not_applicable("The user's message is too short to show its language.")
        reason = f"{reading.subject} is in {_name(found)}, not {' or '.join(map(_name, wanted))}."
        return failed(reason, evidence=text[:120])


def _written_in(case: Case) -> list[str]:
    """The user's language. Where an edit has added words of another, either is right."""
    said = [prose_of(m.content) for m in reversed(case.messages) if m.role == "user"]
    # Typos blur a short message, and an edit may also have translated it.
    seeds = language_of(case.seed.text).code
    codes = [*filter(None, (*(language_of(each).code for each in said), seeds))][:1]
    texts = (prose_of(m.content) for m in case.seed.messages if m.role == "user")
    known = {word for text in texts for word in _WORDS.findall(text.casefold())}
    words = _WORDS.findall(" ".join(said).casefold())
    if 2 * len(known.intersection(words)) > len(known):
        # The seed is still there, so it was added to and not translated.
        added = " ".join(word for word in words if word not in known)
        other = None if is_short(added) else language_of(added)
        codes += [seeds, other.code if other and other.markers.intersection(words) else ""]
    return [*dict.fromkeys(filter(None, codes))]


def _code(value: object) -> str:
    # YAML 1.1 and some spreadsheets make False of `no`.
    text = "no" if value is False else as_text(value).strip().lower()
    code = _CODES.get(text) or text.replace("_", "-").partition("-")[0]
    if code not in _NAMES and code not in chances("a"):
        raise InputError(
            f"{shown(value)} is no language that fissure can tell. Give a code, as de."
        )
    return code


def _name(code: str) -> str:
    return _NAMES.get(code, f"`{code}`").split()[0]
