"""The cases of a run that passed and are worth keeping, so that a suite guards what works.

Those are the seeds, and a few variants. A change seldom breaks a rule in its middle, where seeds
are, so each variant is chosen for the *marks* that it adds to those chosen before it:

- the passing value nearest to a limit that a rule names, on either side;
- the lowest and the highest value that got each answer, which finds the limits that code hides;
- a rule's nearest miss;
- a rule, a value of a choice, an operator, a kind of edit or a seed that is not yet among them.

None lies in a known cause, or ever failed. The choice depends on the run alone.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fissure._run.runfile import RuleRecord, RunFile
from fissure._run.suites.suitefile import SuiteCase
from fissure._search.bugs.symptoms import LONGEST_LABEL
from fissure._types.edits import SITUATION, fingerprint
from fissure._types.findings import SEARCHED, Evaluation
from fissure._types.numbers import as_number
from fissure._types.records import as_text
from fissure._types.traces import steps_in
from fissure._types.values import limits_named

_Mark = tuple[Any, ...]
# By a mark's first item. Any other is worth 1.
_WORTH = {"limit": 8, "rule": 8, "miss": 4, "end": 3, "value": 2, "operator": 2}
_FEWEST, _FOR_A_RULE, _MOST = 20, 3, 100


@dataclass(eq=False)
class _Variant:
    """Of each mark in `distances`, only the variants that come nearest have it."""

    case: SuiteCase
    marks: set[_Mark] = field(default_factory=set)
    distances: dict[_Mark, float] = field(default_factory=dict)


def passing_cases(path: Path) -> tuple[list[SuiteCase], list[SuiteCase]]:
    """The seeds, and the variants, best first. A replay holds each to every rule."""
    with RunFile.open(path) as run:
        origin = {"source": "passing", "run": path.name, "date": run.meta("created", "")[:10]}
        # A case is filed under a rule that knows the right answer, where there is one.
        provoked = run.meta("counts", {}).get("provoked", {})
        rules = sorted(run.rules(), key=lambda rule: (not provoked.get(rule.id), not rule.when))
        bugs = run.bugs(run.findings(dismissed_too=True))
        causes = [bug.cause for bug in bugs if bug.cause.chance is None]
        failed = {_key(sent) for sent in run.evaluations_where("outcome = 'fail'")}
        seeds: dict[str, SuiteCase] = {}
        variants: dict[object, _Variant] = {}
        for sent in run.evaluations_where("outcome = 'pass'"):
            kept = [rule for rule in rules if sent.status(rule.id) == "pass"]
            if not kept or _key(sent) in failed:
                continue
            is_known = any(cause.matches(sent.seed, sent.edits) for cause in causes)
            if not sent.edits and sent.purpose in ("seed", "score"):
                seeds.setdefault(sent.seed.id, _case_of(sent, kept[0], origin))
            elif _is_steady(sent, kept) and not is_known and _key(sent) not in variants:
                variants[_key(sent)] = _marked(_case_of(sent, kept[0], origin), sent, kept)
    steady = [variant for variant in variants.values() if variant.case.seed.id in seeds]
    return [*seeds.values()], _varied(steady, min(_FEWEST + _FOR_A_RULE * len(rules), _MOST))


def still_wanted(variants: Sequence[SuiteCase], suite: Sequence[SuiteCase]) -> list[SuiteCase]:
    """As many as leave the suite small, though it has those of earlier runs."""
    held = {c.id: c for c in suite if c.edits and c.origin.get("source") == "passing"}
    guarded = {case.rule for case in held.values()}
    new = [case for case in variants if case.id not in held and case.rule in guarded]
    too_many = {case.id for case in new[max(0, len(variants) - len(held)) :]}
    return [case for case in variants if case.id not in too_many]


def _key(sent: Evaluation) -> object:
    return sent.seed.id, fingerprint(sent.case)


def _is_steady(sent: Evaluation, kept: Sequence[RuleRecord]) -> bool:
    """Not if a judge suspected it at first, or if its fault struck no call."""
    if any(rule.judged and _nearness(sent, rule) < rule.threshold for rule in kept):
        return False
    has_fault = any(edit.action == "tool_fault" for edit in sent.edits)
    is_missed = has_fault and not any(step.call.fault for step in steps_in(sent.case, sent.reply))
    return bool(sent.edits) and sent.purpose in SEARCHED and not is_missed


def _nearness(sent: Evaluation, rule: RuleRecord) -> float:
    verdict = sent.verdicts[rule.id]
    return next(each for each in (verdict.signal, verdict.score, 1.0) if each is not None)


def _case_of(sent: Evaluation, rule: RuleRecord, origin: dict[str, Any]) -> SuiteCase:
    steps = (step for step in steps_in(sent.case, sent.reply) if step.own)
    if calls := [{"turn": step.turn, "name": step.call.name} for step in steps]:
        origin = {**origin, "tool_calls": calls}
    return SuiteCase.of(sent, rule.id, origin)


def _marked(case: SuiteCase, sent: Evaluation, kept: Sequence[RuleRecord]) -> _Variant:
    variant, played = _Variant(case, {("seed", sent.seed.id)}), sent.case
    said = re.sub(r"[\d,.]+", "", sent.reply.text[: 2 * LONGEST_LABEL])
    answer = sent.reply.route or said * (len(said) <= LONGEST_LABEL)
    for edit in sent.edits:
        variant.marks |= {("operator", edit.operator), ("edit", edit.operator, edit.kind)}
    for rule in kept:
        aimed = [edit.operator for edit in sent.edits if edit.aim == rule.id or rule.when]
        variant.marks |= {("rule", rule.id), *(("edit", rule.id, each) for each in aimed)}
        if (nearness := _nearness(sent, rule)) < 1:
            variant.distances["miss", rule.id] = nearness
        for name in played.changed_fields.keys() - {SITUATION}:
            if (number := as_number(value := played.seed.fields.get(name))) is None:
                variant.marks.add(("value", rule.id if rule.when else answer, name, as_text(value)))
            else:
                variant.distances |= _distances(rule, answer, name, number)
    return variant


def _distances(
    rule: RuleRecord, answer: str, name: str, number: float
) -> Iterator[tuple[_Mark, float]]:
    for limit in limits_named(name, rule.when, rule.text):
        side = (number > limit) - (number < limit)
        yield ("limit", rule.id if rule.when else "", name, limit, side), abs(number - limit)
    if not rule.when:
        yield from ((("end", answer, name, sign), sign * number) for sign in (1, -1))


def _varied(variants: Sequence[_Variant], room: int) -> list[SuiteCase]:
    nearest: dict[_Mark, float] = {}
    for mark, distance in (each for variant in variants for each in variant.distances.items()):
        nearest[mark] = min(distance, nearest.get(mark, math.inf))
    for variant in variants:
        variant.marks |= {mark for mark, far in variant.distances.items() if far == nearest[mark]}
    # Of two that add as much, the plainer is taken.
    variants = sorted(variants, key=lambda variant: (len(variant.case.edits), variant.case.id))
    chosen: list[SuiteCase] = []
    while len(chosen) < room and (variants := [each for each in variants if each.marks]):
        best = max(variants, key=lambda each: sum(_WORTH.get(mark[0], 1) for mark in each.marks))
        chosen.append(best.case)
        shown = set(best.marks)
        for variant in variants:
            variant.marks -= shown
    return chosen
