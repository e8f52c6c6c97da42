"""What built-in checks share: which part of a reply they read, and what they expect of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fissure._types.cases import Case
from fissure._types.errors import InputError
from fissure._types.replies import Reply
from fissure._types.rules import Verdict
from fissure.rules._signals import failed, not_applicable, unscored
from fissure.rules._values import (
    as_list,
    compile_path,
    field_of,
    from_json,
    is_blank,
    listed,
    search,
)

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


@dataclass(frozen=True, slots=True)
class Reading:
    """The part of a reply that a check looks at. `subject` begins a sentence about it."""

    value: Any
    subject: str
    case: Case
    reply: Reply
    stage: str | None


@dataclass(kw_only=True)
class Reads:
    """A check on one part of the reply: its text, the rule's stage, or a `field` of either."""

    field: str | None = None

    inline = True

    def __post_init__(self) -> None:
        if self.field is not None:
            compile_path(self.field)

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        return self.at_stage(case, reply, None)

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        value = self.read(reply, stage)
        name = _STAGES[stage][1] if stage in _STAGES else "the reply"
        if value is not None:
            subject = f"Field `{self.field}`" if self.field else name.capitalize()
            return self.examine(Reading(value, subject, case, reply, stage))
        if self.field is None:
            return unscored(f"The reply does not show {name}.")
        if stage in _STAGES and getattr(reply, _STAGES[stage][0]) == ():
            return not_applicable(f"The app skipped the {stage} stage.")
        keys = list(reply.data)[:12] if isinstance(reply.data, Mapping) else []
        found = f" Keys found: {', '.join(map(str, keys))}." if keys else ""
        return self.without_field(f"The reply has no field `{self.field}`.{found}")

    def read(self, reply: Reply, stage: str | None) -> Any:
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
        usable = (reply for reply in reading.case.baselines if reply.error is None)
        return [part for reply in usable if (part := self.read(reply, reading.stage)) is not None]

    def examine(self, reading: Reading) -> Verdict:
        raise NotImplementedError

    def without_field(self, reason: str) -> Verdict:
        return failed(reason)

    def describe(self, promise: str) -> str:
        return f"Field `{self.field}` {promise}." if self.field else f"Output {promise}."


@dataclass(kw_only=True)
class Expects:
    """What a check expects: one `value` for all seeds, or each seed's own `seed_field`."""

    value: Any = None
    seed_field: str | None = None

    def require_expectation(self, *, optional: bool = False) -> None:
        if self.value is not None and self.seed_field is not None:
            raise InputError("give `value` or `seed_field`, not both.")
        if self.value is None and self.seed_field is None and not optional:
            raise InputError("give a `value`, or the `seed_field` that holds one for each seed.")

    def require_items(self) -> None:
        items = [] if self.value is None else as_list(self.value)
        if self.value is not None and (not items or any(map(is_blank, items))):
            raise InputError("`value` is empty, or holds an empty entry.")

    def expected(self, case: Case) -> Any:
        """None where this seed expects nothing."""
        if self.seed_field is None:
            return self.value
        value = case.seed.fields.get(self.seed_field)
        return None if is_blank(value) else value

    def expected_items(self, case: Case) -> list[Any]:
        return [item for item in as_list(self.expected(case)) if not is_blank(item)]

    def nothing_expected(self) -> Verdict:
        return not_applicable(f"The seed has no `{self.seed_field}`.")

    def expectation(self, joint: str = "and") -> str:
        if self.seed_field is not None:
            return f"the seed's `{self.seed_field}`"
        return listed(as_list(self.value), joint)


@dataclass(kw_only=True)
class Compares(Reads, Expects):
    """A check that compares a part of the reply with what is expected."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_expectation()

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        if self.seed_field is not None and self.expected(case) is None:
            return self.nothing_expected()
        return super().at_stage(case, reply, stage)


def _parts(reply: Reply, stage: str, *, whole: bool) -> list[Any] | None:
    calls = reply.tool_calls
    if stage == "retrieval":
        if whole:
            return [{**each.fields, "id": each.id, "text": each.text} for each in reply.documents]
        return [each.text or each.id or "" for each in reply.documents]
    if stage == "tool":
        if whole:
            return [{"name": c.name, "arguments": c.arguments, "result": c.result} for c in calls]
        return [call.name for call in calls]
    if stage == "arguments":
        return [{} if call.arguments is None else call.arguments for call in calls]
    if stage == "result":
        results = [call.result for call in calls if call.result is not None]
        return results if results or not calls else None
    text = getattr(reply, _STAGES[stage][0])
    return None if text is None else [text]
