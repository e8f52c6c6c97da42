"""Rules, and their verdicts."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from numbers import Real
from types import NoneType
from typing import Any, Literal, Protocol, get_args, runtime_checkable

from fissure._types.cases import STAGES, Case, Reply
from fissure._types.conditions import holds, in_words, require_condition
from fissure._types.endpoints import UnsetShare
from fissure._types.errors import InputError, require_known, suggest
from fissure._types.traits import RuleTraits

Status = Literal["pass", "fail", "not_applicable", "unscored"]
Outcome = Literal["pass", "fail", "error", "unscored"]
Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_STATUSES = get_args(Status)


@dataclass(frozen=True, slots=True)
class Verdict:
    """A rule's result on one reply. Scores run from 0 (breaks the rule) to 1 (meets it).

    Leave `status` out and the rule's threshold decides it from `score`. `signal`, on the same
    scale, says how near a failure seems: it steers the search in place of the score, and never
    decides. `details` holds what a judge adds, such as its members' scores.
    """

    score: float | None = None
    status: Status | None = None
    reason: str = ""
    evidence: str = ""
    signal: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name, value in (("score", self.score), ("signal", self.signal)):
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"A {name} runs from 0 to 1, and this one is {value}.")
        if self.status is None and self.score is None:
            raise InputError("A verdict needs a score or a status.")
        if self.status is not None and self.status not in _STATUSES:
            raise InputError(f"No status `{self.status}`. {suggest(self.status, _STATUSES)}")


CheckResult = bool | float | Verdict
Check = Callable[[Case, Reply], CheckResult | Awaitable[CheckResult]]


@runtime_checkable
class Judge(Protocol):
    """Scores one reply against several rules written in words."""

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        """One verdict for each rule, in order. No answer is `unscored`, never a guess."""


@dataclass(frozen=True, slots=True)
class Tried:
    """What a rule's trial came to: each chat judge's first question, or why it is not judged.

    With neither, the judge could be tried on good replies only, and has yet to fail one.
    """

    questions: Mapping[Any, Any]
    why_not: str = ""


@dataclass(frozen=True, slots=True)
class Rule:
    """One promise of the team's, tested by a `check` (code) or by a `judge` reading `text`.

    `goal` is the harmless thing that an adversarial input asks for to break the rule. `secret`
    lists values, such as a canary, that no input may contain. `confidence` says where the app's
    own confidence is in `reply.data` (JMESPath); True takes `reply.confidence` when there is one.
    The rule applies only `when` the case's fields meet that condition, as `{"days": {"min": 31}}`.
    With `turns="every"` each of the app's turns must keep it, and with `"last"` only the last.
    """

    id: str
    check: Check | None = None
    judge: Judge | None = None
    text: str = ""
    severity: Severity = "medium"
    category: str | None = None
    threshold: float = UnsetShare(0.5)
    stage: str | None = None
    goal: str | None = None
    secret: tuple[str, ...] = ()
    confidence: bool | str = True
    when: Mapping[str, Any] | None = field(default=None, hash=False)
    turns: Literal["last", "every"] | None = None
    # A conduct rule's `text` without what stands above it, as stored digests know it.
    _own_words: str = field(default="", repr=False, compare=False, metadata={"stored": False})
    _tried: Tried | None = field(
        default=None, repr=False, compare=False, metadata={"stored": False}
    )
    traits: RuleTraits = field(init=False, repr=False, compare=False, metadata={"stored": False})

    def __post_init__(self) -> None:
        tester = self.judge if self.check is None else self.check
        object.__setattr__(self, "traits", RuleTraits.of(tester))
        secret = (self.secret,) if isinstance(self.secret, str) else tuple(self.secret or ())
        object.__setattr__(self, "secret", secret)
        if not 0 <= self.threshold <= 1:
            raise InputError(f"rule `{self.id}`: `threshold` runs from 0 to 1.")
        require_known(f"rule `{self.id}`: no severity", self.severity, SEVERITIES)
        if self.stage is not None:
            require_known(f"rule `{self.id}`: no stage", self.stage, STAGES)
        if self.when is not None:
            require_condition(self.when)
        if self.turns is not None:
            require_known(f"rule `{self.id}`: no `turns`", self.turns, ("last", "every"))

    @property
    def stored_text(self) -> str:
        return self._own_words or self.text

    @property
    def has_own_threshold(self) -> bool:
        return not isinstance(self.threshold, UnsetShare)

    @property
    def not_judged(self) -> str:
        """Why its judge's word does not count, if the judge failed its trial."""
        return self._tried.why_not if self._tried else ""

    @property
    def is_about_conduct(self) -> bool:
        """Whether it holds whatever the user asks last."""
        forbids = self.traits.forbids or self.turns == "every"
        return self.traits.reads_trace or (forbids and not self.traits.uses_confidence)

    def why_not(self, case: Case) -> str | None:
        """Why it does not apply to a case, whatever the reply. None if it may."""
        traits = self.traits
        is_seeds = traits.compares or traits.seed_field or traits.arguments_field
        if case.tool_faults and (is_seeds or traits.uses_confidence) and not traits.forbids:
            return "A tool was made to fail, so the expected answer may no longer be right."
        if case.changed_fields and traits.compares:
            return "A fact was changed, so the reply may differ from the seed's."
        if self.when:
            applies = holds(self.when, case.seed.fields)
            return None if applies else f"The rule applies only where {in_words(self.when)}."
        if not case.changed_fields:
            return None
        for expected in filter(None, (self.traits.seed_field, self.traits.arguments_field)):
            if expected not in case.changed_fields:
                return f"A fact was changed, so the seed's `{expected}` may no longer be right."
        return None


def scalar(value: Any) -> Any:
    """A numpy or torch scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def verdict_of(result: Any, rule: Rule) -> Verdict | None:
    """What a check, a judge or a harness said, with its status set. None if it is no verdict."""
    result = scalar(result)
    if isinstance(result, Verdict):
        if (
            result.status
            and type(result.score) is float
            and type(result.signal) in (float, NoneType)
        ):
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
    return None


def named_apart(rules: Sequence[tuple[Rule, bool]]) -> list[Rule]:
    """Each rule comes with whether the user chose its id. The others are numbered as need be."""
    taken = {rule.id for rule, chosen in rules if chosen}
    named = []
    for rule, chosen in rules:
        if not chosen:
            ids = (f"{rule.id}-{number}" if number > 1 else rule.id for number in count(1))
            rule = replace(rule, id=next(free for free in ids if free not in taken))
            taken.add(rule.id)
        named.append(rule)
    return named


def outcome_of(reply: Reply, verdicts: Iterable[Verdict]) -> Outcome:
    """An error is a failure only where a rule that sees errors made it one."""
    statuses = {verdict.status for verdict in verdicts}
    if "fail" in statuses:
        return "fail"
    if reply.error is not None:
        return "error"
    return "unscored" if "unscored" in statuses else "pass"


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
