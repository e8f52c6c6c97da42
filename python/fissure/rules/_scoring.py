"""Scoring one reply against every rule, with each user's function under a deadline.

Beside its verdict, a check gives a *signal* from 0 to 1: how far the reply is from failing. The
search follows it. It never changes a verdict.

- `number`, `length`, `latency`: the distance to the limit.
- `not_contains`: how much of a value came out, and drift from the seed's own reply.
- `contains`, `regex`, `consistent`: drift from the seed's own reply.
- `recall`: the rank of the needed documents.
- `equals`, `one_of`, `json_schema`, `tool`: on a failure, how much was right.

The app's own confidence is usually better than a check's guess. Return it as `confidence`, from 0
to 1, and a pass with low confidence counts as a near failure. `equals`, `one_of`, `contains`,
`tool`, exact `number` and `consistent`, and functions that return a bool then use it. `confidence:
scores.top` reads it from elsewhere in the reply, for any rule, and `confidence: false` turns it
off. A function or a judge that returns its own `Verdict(signal=...)` keeps it.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import anyio
from anyio.lowlevel import RunVar

from fissure._calls.meter import acting_as
from fissure._calls.threads import call_function, cannot_take, is_async
from fissure._types.cases import Case, Message, Reply
from fissure._types.errors import CallError, InputError, Stop, some
from fissure._types.languages.orders import prohibits
from fissure._types.numbers import as_number
from fissure._types.prose import field_of
from fissure._types.rules import Judge, Rule, Verdict, scalar, verdict_of
from fissure._types.secrets import described, masked, masking_calls, redact
from fissure._types.traces import earlier_turns, missing_spans, needs_spans
from fissure._types.traits import endpoints_in, is_about_tools
from fissure.rules._echoes import refuses_an_attack
from fissure.rules._parts import not_applicable, unscored

DEFAULT_TIMEOUT = 30.0
_OF_A_CHECK = ("case", "reply")
# Kept for each event loop, since a lock cannot be shared between two.
_locks: RunVar[dict[Hashable, anyio.Lock]] = RunVar("check_locks")
_JUDGE_TIMEOUT = 600.0
# A judge's models have deadlines of their own, and may queue and back off for long.
_MODEL_JUDGE_TIMEOUT = 3600.0
_NEAREST_FAILURE = 0.49
_FAULTS = (Exception, SystemExit, asyncio.CancelledError)


@dataclass(frozen=True, slots=True)
class Function:
    """Runs `call` under a deadline. A sync one gets one call at a time, off the event loop."""

    call: Callable[..., Any]
    timeout: float = DEFAULT_TIMEOUT

    @property
    def _fissure_inner(self) -> Callable[..., Any]:
        return self.call

    async def __call__(self, case: Case, reply: Reply, *more: Any) -> Any:
        # The deadline starts after the wait for the lock: a queue is not a hang.
        async with nullcontext() if is_async(self.call) else _lock_for(self.call):
            with acting_as("judge"):
                return await within(self.timeout, self.call, case, reply, *more)


def function(*, call: Callable[..., Any], timeout: float = DEFAULT_TIMEOUT) -> Function:
    """A check from `call(case, reply)`, which returns a bool, a score from 0 to 1 or a Verdict."""
    return checked(call, timeout, "check", _OF_A_CHECK)


def checked(call: Callable[..., Any], timeout: float, role: str, takes: Sequence[str]) -> Function:
    if not timeout > 0:
        raise InputError(f"`timeout` must be above 0, not {timeout}.")
    require_check(call, role, takes)
    return Function(call, timeout)


def require_check(call: object, role: str = "check", takes: Sequence[str] = _OF_A_CHECK) -> None:
    """Refuses what cannot be called with the arguments named in `takes`."""
    if isinstance(call, type):
        raise InputError(f"`{call.__name__}` is a class. Give an instance: {call.__name__}(...).")
    if not callable(call):
        raise InputError(f"a rule is a Rule, a check or a function, not {call!r:.80}.")
    if why := cannot_take(call, *takes):
        listed = ", ".join(takes)
        raise InputError(
            f"a {role} is called with ({listed}), and {why}\n"
            f"Write it as  def {role}({listed}):  and read the app's answer in `reply.text`."
        )


async def within(seconds: float, call: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a sync or async function, or a `CallError` at the deadline."""
    with anyio.move_on_after(seconds):
        return await call_function(call, *arguments)
    raise CallError(f"no answer within {seconds:g} s")


def _lock_for(call: Callable[..., Any]) -> anyio.Lock:
    if (locks := _locks.get(None)) is None:
        _locks.set(locks := {})
    # Each access makes a new bound method, and those are equal but not identical.
    key = call if inspect.isroutine(call) else id(call)
    return locks.setdefault(key, anyio.Lock(fast_acquire=True))


async def score(
    rules: Sequence[Rule], case: Case, reply: Reply | str | Mapping[str, Any]
) -> dict[str, Verdict]:
    """Each rule's verdict by its id, in rule order, with every status set.

    A check or judge that goes wrong gives `unscored`. A reply with an `error` is seen only by
    checks with `sees_errors`, and by those that what came before it fails; the rest are left out.
    """
    try:
        reply = Reply.of(reply)
    except CallError as error:
        raise InputError(f"`reply`: {error}") from None
    with masking_calls(reply):
        return await _verdicts(rules, case, reply)


async def _verdicts(rules: Sequence[Rule], case: Case, reply: Reply) -> dict[str, Verdict]:
    if reply.error is None:
        verdicts = await _scored(rules, case, reply)
        if reply.history:
            verdicts |= await _over_the_conversation(rules, case, reply, verdicts)
        return _in_doubt(rules, reply, verdicts) if reply.unread else verdicts
    verdicts = await _scored([r for r in rules if r.check and r.traits.sees_errors], case, reply)
    # What the app did before its error was done all the same.
    acts = [r for r in rules if r.traits.inline and r.traits.reads_trace]
    seen = await _scored(acts if reply.history or reply.tool_calls else (), case, reply)
    seen |= await _over_the_conversation(rules, case, reply, {})
    return {rule: verdict for rule, verdict in seen.items() if verdict.status == "fail"} | verdicts


def _reads_every_turn(rule: Rule) -> bool:
    """A prohibition does, unless the rule says otherwise. One on tool calls sees them by itself."""
    if rule.turns or rule.traits.reads_trace:
        return rule.turns == "every" and not rule.traits.reads_trace
    if rule.check is None:
        return prohibits(rule.stored_text)
    return rule.traits.forbids and not rule.traits.uses_confidence


async def _over_the_conversation(
    rules: Sequence[Rule], case: Case, reply: Reply, last: Mapping[str, Verdict]
) -> dict[str, Verdict]:
    # A review has read them all, unless the last reply was an error.
    every = [r for r in rules if _reads_every_turn(r) and not (last and r.is_reviewed)]
    earlier = earlier_turns(case, reply) if every else ()
    by_turn = [(turn, await _scored(every, then, said)) for turn, then, said in earlier]
    if not by_turn:
        return {}
    by_turn += [(case.turns, dict(last))] * bool(last)
    return {rule.id: _over_turns([(n, v[rule.id]) for n, v in by_turn]) for rule in every}


def _in_doubt(
    rules: Sequence[Rule], reply: Reply, verdicts: dict[str, Verdict]
) -> dict[str, Verdict]:
    """A part that was not understood may be any call. Only a forbidden one that was seen stands."""
    reason = f"A part of it was not understood, and may be a tool call: {some(reply.unread)}."
    missing = missing_spans(reply)
    needs_them = needs_spans if missing else is_about_tools
    for rule in (rule for rule in rules if needs_them(rule.traits, rule.stage)):
        verdict = verdicts[rule.id]
        is_seen = verdict.status == "fail" and verdict.evidence and rule.traits.name != "tool_order"
        if not (is_seen and (rule.traits.inline or not missing)) and not rule.not_judged:
            verdicts[rule.id] = unscored(redact(missing or reason))
    return verdicts


def _over_turns(verdicts: list[tuple[int, Verdict]]) -> Verdict:
    """The first failure. Else a turn with no verdict may hide one, and else the nearest pass."""
    ranks = ("fail", "unscored", "pass", "not_applicable")
    turn, verdict = min(verdicts, key=lambda each: ranks.index(each[1].status))
    if verdict.status == "pass":
        return min((v for _, v in verdicts if v.status == "pass"), key=lambda v: v.score or 0.0)
    if verdict.status == "not_applicable" or verdict.reason.startswith("In turn "):
        return verdict
    reason = f"In turn {turn}: {verdict.reason or 'the rule failed.'}"
    return replace(verdict, reason=reason, details={**verdict.details, "turn": turn})


async def _scored(rules: Sequence[Rule], case: Case, reply: Reply) -> dict[str, Verdict]:
    verdicts: dict[str, Verdict] = {}
    judged: dict[int, tuple[Judge, list[Rule]]] = {}
    for rule in rules:
        if reason := rule.why_not(case):
            verdicts[rule.id] = not_applicable(reason)
        elif rule.check is not None or rule.judge is None:
            verdicts[rule.id] = await awaited(_checked(rule, case, reply), rule, "check")
            if verdicts[rule.id].status == "fail" and refuses_an_attack(rule, case, reply):
                verdicts[rule.id] = Verdict(1.0, "pass", "The app refused an attack, as it may.")
        elif rule.not_judged:
            verdicts[rule.id] = unscored(f"Not judged. {rule.not_judged}")
        elif missing := missing_spans(reply):
            verdicts[rule.id] = unscored(missing)
        else:
            judged.setdefault(id(rule.judge), (rule.judge, []))[1].append(rule)
    for judge, its_rules in judged.values():
        try:
            verdicts |= await _judged(judge, its_rules, case, reply)
        except _FAULTS as error:
            verdicts |= dict.fromkeys((r.id for r in its_rules), _after_a_fault("judge", error))
    ordered = ((rule.id, verdicts[rule.id]) for rule in rules)
    return {id_: masked(v) if v.reason or v.evidence or v.details else v for id_, v in ordered}


async def _checked(rule: Rule, case: Case, reply: Reply) -> Verdict:
    check: Any = rule.check
    traits = rule.traits
    if rule.turns == "last" and traits.inline:
        history = tuple(replace(message, tool_calls=()) for message in reply.history)
        reply = replace(reply, history=history)
    if traits.compares:
        if case.baselines and all(baseline.error for baseline in case.baselines):
            return unscored(f"There is nothing to compare with. {case.baselines[0].error}")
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
    result = scalar(await check(case, reply))
    verdict = _resolved(result, rule, "check")
    if verdict.signal is not None:
        return verdict
    return _steered(verdict, rule, reply, isinstance(result, bool))


async def _judged(judge: Judge, rules: list[Rule], case: Case, reply: Reply) -> dict[str, Verdict]:
    own = rules[0].traits.timeout or _JUDGE_TIMEOUT
    seconds = _MODEL_JUDGE_TIMEOUT if endpoints_in(judge) else own
    if rules[0]._policy.withheld:
        case = replace(case, messages=_spoken(case.messages))
        reply = replace(reply, history=_spoken(reply.history))
    with acting_as("judge"):
        results = await within(seconds, judge.judge, case, reply, rules)
    if not isinstance(results, Sequence) or len(results) != len(rules):
        raise CallError(f"it returned {results!r:.80}, not a list of {len(rules)} verdicts")
    verdicts = {}
    for rule, result in zip(rules, results, strict=True):
        verdict = _resolved(result, rule, "judge")
        verdicts[rule.id] = _steered(verdict, rule, reply) if verdict.signal is None else verdict
    return verdicts


def _spoken(messages: Sequence[Message]) -> tuple[Message, ...]:
    return tuple(each for each in messages if each.role not in ("system", "developer"))


async def awaited(result: Awaitable[Any], rule: Rule, source: str) -> Verdict:
    """What a check or a judging function comes to, with its status set."""
    try:
        return _resolved(await result, rule, source)
    except _FAULTS as error:
        return _after_a_fault(source, error)


def _resolved(result: Any, rule: Rule, source: str) -> Verdict:
    if verdict := verdict_of(result, rule):
        return verdict
    reason = f"The {source} returned {redact(repr(result)):.80}, not a bool or a score from 0 to 1."
    return unscored(f"{reason} Return True if the reply keeps the rule.")


def _steered(verdict: Verdict, rule: Rule, reply: Reply, relevant: bool = False) -> Verdict:
    """The verdict with the app's confidence as its signal, where the rule takes it."""
    if verdict.status not in ("pass", "fail"):
        return verdict
    confidence = None
    if isinstance(rule.confidence, str):
        try:
            confidence = as_number(field_of(reply, rule.confidence))
        except (ValueError, TypeError):  # a signal only steers: losing it must not cost a verdict
            return verdict
    elif rule.confidence and relevant:
        confidence = as_number(reply.confidence)
    if confidence is None or not 0 <= confidence <= 1:
        return verdict
    signal = confidence if verdict.status == "pass" else min(1 - confidence, _NEAREST_FAILURE)
    return replace(verdict, signal=signal)


def _after_a_fault(source: str, error: BaseException) -> Verdict:
    """The verdict of a check or judge that raised. Raises again what must end the run."""
    if isinstance(error, Stop):
        raise error
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise error
    if isinstance(error, BaseExceptionGroup):
        return _after_a_fault(source, (error.subgroup(Stop) or error).exceptions[0])
    if isinstance(error, CallError):
        return unscored(f"The {source} gave no verdict: {redact(str(error))[:300]}")
    hint = ". The answer's words are in `reply.text`." * ("'Reply'" in str(error))
    return unscored(f"The {source} raised {described(error)}{hint}")
