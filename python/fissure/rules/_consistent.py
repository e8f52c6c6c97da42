"""The answer stays what it was for the unchanged seed, so no labels are needed.

Before a failure is confirmed, the seed is sent again until its answer repeats. If it never does,
the seed's failures are dropped, and a warning names it. Failures that the budget leaves `unchecked`
have not had that test, and a warning says so. `fissure check` shows a random app with two calls.

It does not apply once an edit has changed the facts or asked a new question.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError
from fissure._types.records import as_text
from fissure._types.rules import Verdict
from fissure.rules._parts import (
    WEAK,
    Reading,
    Reads,
    ReadsText,
    drift,
    failed,
    not_applicable,
    passed,
)
from fissure.rules._values import shown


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

    def read(self, reply: Reply, stage: str | None) -> Any:
        value = super().read(reply, stage)
        if value == "" and reply.tool_calls and not self.field and stage in (None, "answer"):
            return [{call.name: call.arguments} for call in reply.tool_calls]
        return value

    def at_stage(self, case: Case, reply: Reply, stage: str | None) -> Verdict:
        usable = [baseline for baseline in case.baselines if baseline.error is None]
        before = [self.read(baseline, stage) for baseline in usable]
        compared = bool(usable) and not _is_unchanged(case)
        if self.read(reply, stage) is None:
            # Absent throughout is no pass: a misspelt `field` would make a rule that cannot fail.
            if not compared or any(part is None for part in before):
                verdict = super().at_stage(case, reply, stage)
                return not_applicable(verdict.reason) if self.field else verdict
            return failed(f"The reply lacks `{self.field or stage}`, which was {shown(before[0])}.")
        if not compared:
            return passed(0.0)
        return super().at_stage(case, reply, stage)

    def examine(self, reading: Reading) -> Verdict:
        before = self.baselines(reading)
        alike = 1 - drift(as_text(reading.value), map(as_text, before)) if before else 0.0
        if self.similarity is not None and alike >= self.similarity:
            return passed((1 - alike) / (1 - self.similarity) if alike < 1 else 0.0)
        seen = (v.text for part in before if isinstance(part, str) for v in self._views(part)[1:])
        if any(
            self._is_same(reading, reading.value, p, self.ignore_case) for p in (*before, *seen)
        ):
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
