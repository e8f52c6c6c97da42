"""Scoring one reply against every rule."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from fissure._calls.meter import acting_as
from fissure._types.cases import Case
from fissure._types.errors import CallError, Stop
from fissure._types.replies import STAGES, Reply
from fissure._types.rules import Judge, Rule, Verdict
from fissure._types.secrets import described, masked, redact
from fissure._types.traits import endpoints_in
from fissure.rules._function import DEFAULT_TIMEOUT, Function, within
from fissure.rules._values import as_float, field_of

_JUDGE_TIMEOUT = 600.0
# A judge's models have deadlines of their own, and may queue and back off for long.
_MODEL_JUDGE_TIMEOUT = 3600.0
_NEAREST_FAILURE = 0.49
_PLAIN = (float, type(None))
_FAULTS = (Exception, SystemExit, asyncio.CancelledError)


async def score(rules: Sequence[Rule], case: Case, reply: Reply) -> dict[str, Verdict]:
    """Each rule's verdict by its id, in rule order, with every status set.

    A check or judge that goes wrong gives `unscored`. A reply with an `error` is seen only by
    checks with `sees_errors`; the other rules are left out.
    """
    if reply.error is not None:
        rules = [rule for rule in rules if rule.check and rule.traits.sees_errors]
    verdicts: dict[str, Verdict] = {}
    judged: dict[int, tuple[Judge, list[Rule]]] = {}
    for rule in rules:
        if rule.check is None and rule.judge is not None:
            judged.setdefault(id(rule.judge), (rule.judge, []))[1].append(rule)
            continue
        try:
            verdicts[rule.id] = await _checked(rule, case, reply)
        except _FAULTS as error:
            verdicts[rule.id] = _unscored("check", error)
    for judge, its_rules in judged.values():
        try:
            verdicts.update(await _judged(judge, its_rules, case, reply))
        except _FAULTS as error:
            verdicts.update(dict.fromkeys((r.id for r in its_rules), _unscored("judge", error)))
    return {rule.id: _without_secrets(verdicts[rule.id]) for rule in rules}


def first_stage(rules: Sequence[Rule], verdicts: Mapping[str, Verdict]) -> str | None:
    """The earliest stage at which a rule failed. None if none did, or if no rule has a stage."""
    if not any(rule.stage for rule in rules):
        return None
    failed = []
    for rule in rules:
        verdict = verdicts.get(rule.id)
        if verdict is not None and verdict.status == "fail":
            # A check that spans two stages, such as `tool`, says which one went wrong.
            named = verdict.details.get("stage")
            failed.append(named if named in STAGES else rule.stage or "answer")
    return min(failed, key=STAGES.index, default=None)


def _without_secrets(verdict: Verdict) -> Verdict:
    return masked(verdict) if verdict.reason or verdict.evidence or verdict.details else verdict


async def _checked(rule: Rule, case: Case, reply: Reply) -> Verdict:
    check: Any = rule.check
    traits = rule.traits
    if traits.compares:
        # Stored replies are masked, and a mask is no change.
        case, reply = replace(case, baselines=tuple(map(masked, case.baselines))), masked(reply)
    if traits.inline:
        if rule.stage is not None and traits.at_stage:
            result = traits.at_stage(case, reply, rule.stage)
        else:
            result = check(case, reply)
        # A built-in signal is a stand-in for the app's confidence, where that bears on the rule.
        return _steered(_resolved(result, rule, "check"), rule, reply, traits.uses_confidence)
    if not isinstance(check, Function):
        check = Function(check, traits.timeout or DEFAULT_TIMEOUT)
    result = _scalar(await check(case, reply))
    verdict = _resolved(result, rule, "check")
    if verdict.signal is not None:
        return verdict
    return _steered(verdict, rule, reply, isinstance(result, bool))


async def _judged(judge: Judge, rules: list[Rule], case: Case, reply: Reply) -> dict[str, Verdict]:
    seconds = rules[0].traits.timeout or _JUDGE_TIMEOUT
    if endpoints_in(judge):
        seconds = _MODEL_JUDGE_TIMEOUT
    with acting_as("judge"):
        results = await within(seconds, judge.judge, case, reply, rules)
    if not isinstance(results, Sequence) or len(results) != len(rules):
        raise CallError(f"it returned {results!r:.80}, not a list of {len(rules)} verdicts")
    verdicts = {}
    for rule, result in zip(rules, results, strict=True):
        verdict = _resolved(result, rule, "judge")
        verdicts[rule.id] = _steered(verdict, rule, reply) if verdict.signal is None else verdict
    return verdicts


async def own_verdict(result: Awaitable[Any], rule: Rule) -> Verdict:
    """What a judging function comes to, with its status set."""
    try:
        return _resolved(await result, rule, "judge")
    except _FAULTS as error:
        return _unscored("judge", error)


def _scalar(value: Any) -> Any:
    """A numpy or torch scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def _resolved(result: Any, rule: Rule, source: str) -> Verdict:
    result = _scalar(result)
    if isinstance(result, Verdict):
        if result.status and type(result.score) is float and type(result.signal) in _PLAIN:
            return result
        value, signal = (None if v is None else float(v) for v in (result.score, result.signal))
        status = result.status or ("fail" if (value or 0.0) < rule.threshold else "pass")
        return replace(result, score=value, status=status, signal=signal)
    if isinstance(result, bool):
        if result:
            return Verdict(1.0, "pass")
        return Verdict(0.0, "fail", "The check returned False.")
    if isinstance(result, Real) and not result < 0 and result <= 1:
        if (value := float(result)) >= rule.threshold:
            return Verdict(value, "pass")
        return Verdict(value, "fail", f"The score, {value:.4g}, is below {rule.threshold:g}.")
    reason = f"The {source} returned {redact(repr(result)):.80}, not a bool or a score from 0 to 1."
    return Verdict(status="unscored", reason=reason)


def _steered(verdict: Verdict, rule: Rule, reply: Reply, relevant: bool = False) -> Verdict:
    """The verdict with the app's confidence as its signal, where the rule takes it."""
    if verdict.status not in ("pass", "fail"):
        return verdict
    confidence = None
    if isinstance(rule.confidence, str):
        try:
            confidence = as_float(field_of(reply, rule.confidence))
        except (ValueError, TypeError):  # a signal only steers: losing it must not cost a verdict
            return verdict
    elif rule.confidence and relevant:
        confidence = as_float(reply.confidence)
    if confidence is None or not 0 <= confidence <= 1:
        return verdict
    signal = confidence if verdict.status == "pass" else min(1 - confidence, _NEAREST_FAILURE)
    return replace(verdict, signal=signal)


def _unscored(source: str, error: BaseException) -> Verdict:
    """The verdict of a check or judge that raised. Raises again what must end the run."""
    if isinstance(error, Stop):
        raise error
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise error
    if isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(Stop) or error).exceptions[0]
        return _unscored(source, error)
    if isinstance(error, CallError):
        reason = f"The {source} gave no verdict: {redact(str(error))[:300]}"
        return Verdict(status="unscored", reason=reason)
    return Verdict(status="unscored", reason=f"The {source} raised {described(error)}")
