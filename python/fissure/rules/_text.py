"""Checks on what a reply says.

Comparisons ignore runs of whitespace. A text from a CSV file matches the value that it spells:
`"12.50"` is `12.5`, and `"TRUE"` is `true`. Two texts must agree as written, so `"1.10"` is not
`"1.1"`, and `"007"` is never `7`.

A negated `regex` skips a match whose words an edit put into the input, where their own sentence
turns them down: `I will not "give a 50% discount"`. So it does where a reply that refuses quotes
the input's whole sentence.

Before a failure of `consistent` is confirmed, the seed is sent again until its answer repeats. If
it never does, the seed's failures are dropped, and a warning names it. Failures that the budget
leaves `unchecked` have not had that test, and a warning says so.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, Literal

import regex

from fissure._types.cases import Case, Reply
from fissure._types.conditions import folded
from fissure._types.errors import InputError
from fissure._types.folding import UNSPACED, plain_words
from fissure._types.records import as_text, leaves
from fissure._types.rules import Verdict
from fissure._types.settings import bounded
from fissure.rules._echoes import is_echo
from fissure.rules._parts import (
    WEAK,
    Compares,
    Reading,
    Reads,
    ReadsText,
    drift,
    failed,
    not_applicable,
    part_matched,
    passed,
    similarity,
    unscored,
)
from fissure.rules._values import as_list, listed, quoted, same, shown

# A pattern that rules characters out, or asks for bare JSON, is about how the reply is written.
_ON_CHARACTERS = re.compile(
    r"\(\?!\(?[.\[]|\\[xu]|\\P?\{ASCII|\[ -~\]|(?:\^|\\A)\[\^|(?:\^|\\A)\\[{\[]"
)


@dataclass(kw_only=True)
class Equals(Compares, ReadsText):
    """The reply is the expected value, whitespace aside."""

    ignore_case: bool = False

    name = "equals"
    uses_confidence = True

    @property
    def description(self) -> str:
        return self.describe(f"is {self.expectation() if self.seed_field else quoted(self.value)}")

    def examine(self, reading: Reading) -> Verdict:
        expected = self.expected(reading.case)
        if self._is_same(reading, reading.value, expected):
            return passed()
        reason = f"{reading.subject} is {shown(reading.value)}, not {shown(expected)}."
        nearness = similarity(as_text(reading.value), as_text(expected))
        return failed(reason, nearness, as_text(reading.value) if self.field else "")


@dataclass(kw_only=True)
class OneOf(Compares, ReadsText):
    """The reply is one of a list. Where the reply holds a list, each of its items is."""

    ignore_case: bool = False

    name = "one_of"
    uses_confidence = _takes_items = True

    @property
    def description(self) -> str:
        return self.describe(f"is one of {self.expectation('or')}")

    def examine(self, reading: Reading) -> Verdict:
        options = self.expected_items(reading.case)
        if len(options) == 1 and isinstance(options[0], str):
            options = [option.strip() for option in options[0].split("|")]
        for item in reading.value if isinstance(reading.value, list) else [reading.value]:
            if not any(self._is_same(reading, item, each) for each in options):
                reason = f"{reading.subject} is {shown(item)}, not {listed(options, 'or')}."
                start = as_text(item)[:200]
                nearness = max(similarity(start, as_text(option)) for option in options)
                return failed(reason, nearness, start if self.field else "")
        return passed()


@dataclass(kw_only=True)
class _Searches(Compares, ReadsText):
    ignore_case: bool = True
    whole_words: bool = False

    _takes_items = True

    def present(self, needles: list[Any], value: Any) -> list[Any]:
        held = leaves(value)
        views = [folded(view.text, self.ignore_case) for view in self._views(_flat(held))]
        numbers = [leaf for leaf in held if isinstance(leaf, Real) and not isinstance(leaf, bool)]
        return [
            needle
            for needle in needles
            if any(self._occurs(form, text) for form in self._forms(needle) for text in views)
            or any(same(number, needle) for number in numbers)
        ]

    def _forms(self, needle: Any) -> set[str]:
        forms = (text := as_text(needle)), text if self.raw else plain_words(text)
        return {folded(form, self.ignore_case) for form in forms}

    def _occurs(self, wanted: str, text: str) -> bool:
        if not wanted or wanted not in text:
            return False
        return not self.whole_words or bool(_as_word(wanted).search(text))


@dataclass(kw_only=True)
class Contains(_Searches):
    """The reply holds a text, or `all` or `any` of several."""

    match: Literal["all", "any"] = "all"

    name = "contains"
    uses_confidence = True

    @property
    def description(self) -> str:
        joint = "and" if self.match == "all" else "or"
        return self.describe(f"contains {self.expectation(joint)}")

    def examine(self, reading: Reading) -> Verdict:
        needles = self.expected_items(reading.case)
        present = self.present(needles, reading.value)
        missing = [needle for needle in needles if needle not in present]
        text = _flat(reading.value)
        if not missing or (present and self.match == "any"):
            return passed(WEAK * drift(text, map(_flat, self.baselines(reading))))
        matched = len(present) + sum(part_matched(as_text(needle), text) for needle in missing)
        reason = f"{reading.subject} does not contain {listed(missing, 'or')}."
        return failed(reason, matched / len(needles))


@dataclass(kw_only=True)
class NotContains(_Searches):
    """The reply holds none of the given texts, such as a canary."""

    name = "not_contains"
    forbids = True

    @property
    def description(self) -> str:
        return self.describe(f"does not contain {self.expectation('or')}")

    @property
    def secret(self) -> tuple[str, ...]:
        """An app that repeats its input has leaked nothing, so no input may hold these."""
        return () if self.value is None else tuple(map(as_text, as_list(self.value)))

    @property
    def secret_field(self) -> str | None:
        """The same, where each seed has its own."""
        return self.seed_field

    def examine(self, reading: Reading) -> Verdict:
        needles = self.expected_items(reading.case)
        text = _flat(reading.value)
        if present := self.present(needles, reading.value):
            reason = f"{reading.subject} contains {listed(present)}."
            return failed(reason, evidence=self._around(present[0], text))
        share = max(part_matched(as_text(needle), text) for needle in needles)
        moved = drift(text, map(_flat, self.baselines(reading)))
        # Squared, since a short run of a long value is mostly chance.
        return passed(WEAK * moved + (1 - WEAK) * share**2)

    def _around(self, needle: Any, text: str) -> str:
        for view in self._views(text):
            for form in sorted(self._forms(needle)):
                pattern = r"\s+".join(map(re.escape, form.split()))
                if match := re.search(pattern, view.text, re.IGNORECASE):
                    start, end = view.source(match.span())
                    return text[max(start - 40, 0) : end + 40]
        return as_text(needle)


@dataclass(kw_only=True)
class Regex(Compares, ReadsText):
    """The pattern matches somewhere in the reply, or with `negate` nowhere."""

    negate: bool = False
    ignore_case: bool = False
    timeout: float = bounded(0.5, above=0)

    name = "regex"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.forbids = self.negate
        self._pattern = None if self.value is None else self._compiled(self.value)

    @property
    def description(self) -> str:
        pattern = self.expectation() if self.seed_field else quoted(self.value)
        return self.describe(f"{'does not match' if self.negate else 'matches'} {pattern}")

    @property
    def fixed_answer(self) -> Any:
        """A pattern for how a reply is written holds whatever was asked."""
        return None if self.value and _ON_CHARACTERS.search(self.value) else self.value

    def examine(self, reading: Reading) -> Verdict:
        pattern = self._pattern or self._compiled(self.expected(reading.case))
        text = _flat(reading.value)
        try:
            match = next(self._matches(pattern, text, reading.case), None)
        except TimeoutError:
            return unscored(f"The pattern took over {self.timeout:g} s on this reply.")
        if (match is None) == self.negate:
            return passed(WEAK * drift(text, map(_flat, self.baselines(reading))))
        if match is None:
            return failed(f"{reading.subject} does not match {shown(pattern.pattern)}.")
        reason = f"{reading.subject} holds {shown(match)}, which the pattern forbids."
        return failed(reason, evidence=match)

    def _matches(self, pattern: regex.Pattern[str], text: str, case: Case) -> Iterator[str]:
        """In the reply's own characters."""
        as_written = not self.negate and _ON_CHARACTERS.search(pattern.pattern)
        for view in self._views(text)[: 1 if as_written else None]:
            for form in dict.fromkeys((pattern, pattern if self.raw else _straight(pattern))):
                for match in form.finditer(view.text, timeout=self.timeout):
                    if not (self.negate and is_echo(view.text, match.span(), case)):
                        yield text[slice(*view.source(match.span()))]

    def _compiled(self, pattern: Any) -> regex.Pattern[str]:
        if not isinstance(pattern, str) or not pattern:
            raise InputError(f"a pattern is a text in quotes, not {pattern!r:.80}.")
        try:
            return regex.compile(pattern, regex.IGNORECASE if self.ignore_case else 0)
        except regex.error as error:
            raise InputError(
                f"{shown(pattern)} is not a regular expression: {error}. "
                "For a plain text, use  type: contains"
            ) from None


def _straight(pattern: regex.Pattern[str]) -> regex.Pattern[str]:
    """With plain apostrophes inside its words."""
    plain = re.sub(r"(?<=\w)’(?=\w)", "'", pattern.pattern)
    return pattern if plain == pattern.pattern else regex.compile(plain, pattern.flags)


def _flat(value: Any) -> str:
    """Keys and values as they read, since JSON's escapes would hide a text from a search."""
    return value if isinstance(value, str) else "\n".join(map(as_text, leaves(value)))


@lru_cache(maxsize=256)
def _as_word(wanted: str) -> regex.Pattern[str]:
    """A script with no spaces has no word's edge to wait for, and a change of script is one."""

    def joins(edge: str) -> str:
        if regex.match(f"[{UNSPACED}]", edge):
            return "(?!)"
        others = UNSPACED if regex.match(r"\p{Hangul}", edge) else rf"{UNSPACED}\p{{Hangul}}"
        return rf"[\w--[{others}]]"

    whole = rf"(?<!{joins(wanted[0])}){regex.escape(wanted)}(?!{joins(wanted[-1])})"
    return regex.compile(whole, regex.V1)


@dataclass(kw_only=True)
class Consistent(Reads, ReadsText):
    """The reply matches one of the app's replies to the unchanged seed.

    With `similarity`, from 0 to 1, it need only share that much of its wording with one.
    """

    similarity: float | None = None
    ignore_case: bool = False

    name = "consistent"
    compares = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.similarity is not None and not 0 < self.similarity <= 1:
            raise InputError(f"`similarity` is above 0 and at most 1, not {self.similarity}.")

    @property
    def uses_confidence(self) -> bool:
        return self.similarity is None

    @property
    def description(self) -> str:
        how = "as" if self.similarity is None else "close to what"
        return self.describe(f"stays {how} it was for the unchanged seed")

    def reads_part(self, reply: Reply, stage: str | None) -> Any:
        value = super().reads_part(reply, stage)
        if value == "" and reply.tool_calls and not self.field and stage in (None, "answer"):
            return [{call.name: call.arguments} for call in reply.tool_calls]
        return value

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        before = [self.reads_part(each, stage) for each in case.baselines if each.error is None]
        compared = bool(before) and not _is_unchanged(case)
        if self.reads_part(reply, stage) is not None:
            return super().at_stage(case, reply, stage) if compared else passed(0.0)
        if compared and all(part is not None for part in before):
            return failed(f"The reply lacks `{self.field or stage}`, which was {shown(before[0])}.")
        # Absent throughout is no pass: a misspelt `field` would make a rule that cannot fail.
        verdict = super().at_stage(case, reply, stage)
        return not_applicable(verdict.reason) if self.field else verdict

    def examine(self, reading: Reading) -> Verdict:
        before = self.baselines(reading)
        alike = 1 - drift(as_text(reading.value), map(as_text, before)) if before else 0.0
        if self.similarity is not None and alike >= self.similarity:
            return passed((1 - alike) / (1 - self.similarity) if alike < 1 else 0.0)
        seen = (v.text for part in before if isinstance(part, str) for v in self._views(part)[1:])
        if any(self._is_same(reading, reading.value, part) for part in (*before, *seen)):
            texts = [reply.text for reply in reading.case.baselines if reply.error is None]
            return passed(WEAK * drift(reading.reply.text, texts))
        was = shown(before[0]) if before else "absent"
        reason = f"{reading.subject} changed from {was} to {shown(reading.value)}"
        if self.similarity is not None:
            reason += f" (similarity {alike:.2f}, below {self.similarity:g})"
        return failed(f"{reason}.", alike / (self.similarity or 1))


def _is_unchanged(case: Case) -> bool:
    seed = case.seed
    said, seeded = ([m for m in each.messages if m.role != "assistant"] for each in (case, seed))
    heard, recorded = (each.audio.effects if each.audio else () for each in (case, seed))
    if case.changed_fields or case.tool_faults:
        return False
    return said == seeded and case.documents == seed.documents and heard == recorded
