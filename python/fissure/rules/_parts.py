"""What built-in checks share: the part of a reply they read, what they expect, their verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from fissure._types.cases import Case, Reply
from fissure._types.conditions import is_left_out
from fissure._types.credentials import has_mask, is_mask
from fissure._types.errors import InputError
from fissure._types.folding import Folded, fold, plain_words
from fissure._types.languages.splitting import letters, words_in
from fissure._types.prose import field_of
from fissure._types.records import as_text, compile_path, from_json, search
from fissure._types.rules import Verdict
from fissure._types.secrets import redact
from fissure._types.settings import Validated
from fissure.rules._values import as_list, listed, same

# Drift hints at a failure and no more, so it spans only this much of the way to one.
WEAK = 0.2
# The attribute of a reply that holds each stage, and what a reason calls it.
_STAGES = {
    "hearing": ("heard", "the transcript"),
    "route": ("route", "the route"),
    "retrieval": ("documents", "the retrieved text"),
    "tool": ("tool_calls", "the tool called"),
    "arguments": ("tool_calls", "the tool input"),
    "result": ("tool_calls", "the tool result"),
    "context": ("context", "the context"),
}


def passed(nearness: float | None = None) -> Verdict:
    """A pass. `nearness` runs from 0, far from failing, to 1, on the edge."""
    return Verdict(1.0, "pass", signal=None if nearness is None else 0.99 - 0.48 * nearness)


def failed(reason: str, nearness: float | None = None, evidence: str = "", **more: Any) -> Verdict:
    """`nearness` runs from 0, far from passing, to 1, on the edge. `more` are its details."""
    signal = None if nearness is None else 0.01 + 0.48 * nearness
    return Verdict(0.0, "fail", reason, redact(evidence)[:300], signal, more)


def not_applicable(reason: str) -> Verdict:
    return Verdict(status="not_applicable", reason=reason)


def unscored(reason: str) -> Verdict:
    return Verdict(status="unscored", reason=reason)


def similarity(one: str, other: str) -> float:
    """The share of words, and of pairs of neighbouring words, that two texts have in common."""
    if one == other:
        return 1.0
    first, second = _grams(one), _grams(other)
    total = first.total() + second.total()
    return 2 * (first & second).total() / total if total else 1.0


def drift(text: str, baselines: Iterable[str]) -> float:
    """How far `text` is from the nearest of the seed's own replies, from 0 to 1."""
    return 1 - max((similarity(text, baseline) for baseline in baselines), default=1.0)


def part_matched(needle: str, text: str) -> float:
    """The longest run of `needle` in `text` as a share of it, on letters and digits alone."""
    needle, text, longest, start = letters(needle)[:200], letters(text), 0, 0
    while start + longest < len(needle):
        if needle[start : start + longest + 1] in text:
            longest += 1
        else:
            start += 1
    # Any text holds one or two characters of any other.
    return longest / len(needle) if longest >= 3 else 0.0


def _grams(text: str) -> Counter[object]:
    words = words_in(text, also=r"\S")
    return Counter([*words, *pairwise(words)])


@dataclass(frozen=True, slots=True)
class Reading:
    """The part of a reply that a check looks at. `subject` begins a sentence about it."""

    value: Any
    subject: str
    case: Case
    reply: Reply
    stage: str | None


@dataclass(kw_only=True)
class Reads(Validated):
    """A check on one part of the reply: its text, the rule's stage, or a `field` of either."""

    field: str | None = None

    inline = True
    forbids = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.field is not None:
            compile_path(self.field)

    @property
    def needs_whole_reply(self) -> bool:
        return self.field is not None

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        return self.at_stage(case, reply, None)

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        value = self.reads_part(reply, stage)
        name = _STAGES[stage][1] if stage in _STAGES else "the reply"
        if value is not None:
            subject = f"Field `{self.field}`" if self.field else name.capitalize()
            verdict = self.examine(Reading(value, subject, case, reply, stage))
            is_data = self.field is not None or stage in _STAGES
            is_blind = verdict.status == "fail" and is_data and self._is_blind(value, verdict)
            return unscored(f"{subject} was stored masked.") if is_blind else verdict
        if self.field is None:
            return unscored(f"The reply does not show {name}.")
        if stage in _STAGES and getattr(reply, _STAGES[stage][0]) == ():
            return not_applicable(f"The app skipped the {stage} stage.")
        keys = list(reply.data)[:12] if isinstance(reply.data, Mapping) else []
        if self.field in keys:
            return self.without_field(f"Field `{self.field}` is null.")
        found = f" Keys found: {', '.join(map(str, keys))}." if keys else ""
        return self.without_field(f"The reply has no field `{self.field}`.{found}")

    def _is_blind(self, value: Any, verdict: Verdict) -> bool:
        """Whether the failure may be only that a stored reply has a mask in place of a value."""
        if getattr(self, "compares", False) or verdict.evidence:
            return False
        return is_mask(value) or (has_mask(verdict.reason) and has_mask(as_text(value)))

    def reads_part(self, reply: Reply, stage: str | None) -> Any:
        """None where the part is absent. A stage with several documents or calls gives a list."""
        if stage not in _STAGES:
            return reply.text if self.field is None else field_of(reply, self.field)
        parts = _parts(reply, stage, whole=self.field is not None)
        if self.field is not None:
            records = (from_json(part) if isinstance(part, str) else part for part in parts or ())
            parts = [hit for record in records if (hit := search(self.field, record)) is not None]
            if not parts:
                return field_of(reply, self.field)
        return parts[0] if parts is not None and len(parts) == 1 else parts

    def baselines(self, reading: Reading) -> list[Any]:
        """The same part of each of the app's replies to the unchanged seed."""
        usable, stage = (r for r in reading.case.baselines if r.error is None), reading.stage
        return [part for reply in usable if (part := self.reads_part(reply, stage)) is not None]

    def examine(self, reading: Reading) -> Verdict:
        raise NotImplementedError

    def without_field(self, reason: str) -> Verdict:
        return not_applicable(reason) if self.forbids else failed(reason)

    def describe(self, promise: str) -> str:
        return f"Field `{self.field}` {promise}." if self.field else f"Output {promise}."


@dataclass(kw_only=True)
class ReadsText:
    """A check that reads a text both as it is written and, unless `raw`, as a person sees it."""

    raw: bool = False

    ignore_case = False

    def _views(self, text: str) -> list[Folded]:
        view = Folded(text, text)
        return [view] if self.raw or fold(text).text == text else [view, fold(text)]

    def _is_same(self, reading: Reading, one: Any, other: Any) -> bool:
        """A field or a stage is read by a program, for which a look-alike is another value."""
        if same(one, other, self.ignore_case):
            return True
        is_prose = reading.value is reading.reply.text and isinstance(one, str)
        if self.raw or not is_prose:
            return False
        wanted = plain_words(other) if isinstance(other, str) else other
        return same(fold(one).text, wanted, self.ignore_case)


@dataclass(kw_only=True)
class Expects(Validated):
    """What a check expects: one `value` for all seeds, or each seed's own `seed_field`."""

    value: Any = None
    seed_field: str | None = None

    # Whether it works with neither, and whether it expects a list, for which one item may stand.
    _is_optional = _takes_items = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value is not None and self.seed_field is not None:
            raise InputError("give `value` or `seed_field`, not both.")
        if not (self._is_given or self._is_optional):
            raise InputError("give a `value`, or the `seed_field` that holds one for each seed.")
        has_items = self._takes_items and self.value is not None
        if has_items and any(map(is_left_out, as_list(self.value) or [None])):
            raise InputError("`value` is empty, or holds an empty entry.")

    @property
    def _is_given(self) -> bool:
        return self.value is not None or self.seed_field is not None

    @property
    def fixed_answer(self) -> Any:
        return self.value

    def expected(self, case: Case) -> Any:
        """None where this seed expects nothing."""
        if self.seed_field is None:
            return self.value
        value = case.seed.fields.get(self.seed_field)
        return None if is_left_out(value) else value

    def expected_items(self, case: Case) -> list[Any]:
        return [item for item in as_list(self.expected(case)) if not is_left_out(item)]

    def nothing_expected(self) -> Verdict:
        return not_applicable(f"The seed has no `{self.seed_field}`.")

    def expectation(self, joint: str = "and") -> str:
        if self.seed_field is not None:
            return f"the seed's `{self.seed_field}`"
        return listed(as_list(self.value), joint)


@dataclass(kw_only=True)
class Compares(Reads, Expects):
    """A check that compares a part of the reply with what is expected."""

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        is_empty = self._takes_items and not self.expected_items(case)
        if self.seed_field is not None and (is_empty or self.expected(case) is None):
            return self.nothing_expected()
        return super().at_stage(case, reply, stage)


def _parts(reply: Reply, stage: str, *, whole: bool) -> list[Any] | None:
    calls = reply.tool_calls
    if stage == "retrieval":
        records = ({**each.fields, "id": each.id, "text": each.text} for each in reply.documents)
        return [each if whole else each["text"] or each["id"] or "" for each in records]
    if stage == "tool":
        records = ({"name": c.name, "arguments": c.arguments, "result": c.result} for c in calls)
        return [each if whole else each["name"] for each in records]
    if stage == "arguments":
        return [{} if call.arguments is None else call.arguments for call in calls]
    if stage == "result":
        results = [call.result for call in calls if call.result is not None]
        return results if results or not calls else None
    text = getattr(reply, _STAGES[stage][0])
    return None if text is None else [text]
