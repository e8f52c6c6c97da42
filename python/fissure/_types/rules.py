"""Rules, their verdicts, and the cases to which each applies.

A rule that expects an answer lapses where edits have changed its question: after a tool fault, a
turn that asks something else, or a change to a fact that the answer rests on. A prohibition never
lapses, though like any rule it needs its `when` to be true of what the app was told.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from numbers import Real
from types import NoneType
from typing import Any, Literal, Protocol, get_args, runtime_checkable

from fissure._types.cases import STAGES, Case, Reply
from fissure._types.conditions import fields_in, holds, in_words, require_condition
from fissure._types.edits import FAULTED, SITUATION
from fissure._types.endpoints import UnsetShare
from fissure._types.errors import InputError, require_known
from fissure._types.policy import Policy
from fissure._types.records import as_text
from fissure._types.secrets import redact
from fissure._types.traits import RuleTraits

Status = Literal["pass", "fail", "not_applicable", "unscored"]
Outcome = Literal["pass", "fail", "error", "unscored"]
Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_STATUSES = get_args(Status)
_OF_A_LABEL = re.compile(r"(?i)(?<![a-z])(?:label|intent|rout|categor|class|topic|sentiment|queue)")
_LABEL = re.compile(r"(?:[A-Za-z]+(?:_[A-Za-z]+)+|[a-z]+(?:[A-Z][a-z]+)+)\Z")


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
        if self.status is not None:
            require_known("No status", self.status, _STATUSES)


CheckResult = bool | float | Verdict
Check = Callable[[Case, Reply], CheckResult | Awaitable[CheckResult]]


@runtime_checkable
class Judge(Protocol):
    """Scores one reply against several rules written in words."""

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        """One verdict for each rule, in order. No answer is `unscored`, never a guess."""


@dataclass(frozen=True, slots=True)
class Tried:
    """What a rule's trial came to: how each chat judge is to be asked, or why it is not judged.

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
    _policy: Policy = field(default=Policy(), repr=False, compare=False, metadata={"stored": False})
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
    def policy(self) -> str:
        """What judges are shown of the app's orders. It is empty where there is none."""
        return redact(self._policy.text)

    @property
    def policy_for_writers(self) -> str:
        return self.for_writers(self._policy.text)

    def for_writers(self, text: str) -> str:
        """`text`, such as the app's reply, with every rule's secrets hidden."""
        return self._policy.hide(text, *self.secret)

    @property
    def has_own_threshold(self) -> bool:
        return not isinstance(self.threshold, UnsetShare)

    @property
    def not_judged(self) -> str:
        """Why its judge's word does not count, if the judge failed its trial."""
        return self._tried.why_not if self._tried else ""

    @property
    def is_reviewed(self) -> bool:
        return bool(self.traits.reviews and self.traits.reviews(self))

    @property
    def is_about_conduct(self) -> bool:
        """Whether it holds whatever the user asks last."""
        forbids = self.traits.forbids or self.turns == "every"
        return self.traits.reads_trace or (forbids and not self.traits.uses_confidence)

    def why_not(self, case: Case) -> str | None:
        """Why it does not apply to a case, whatever the reply. None if it may."""
        if self.when and not holds(self.when, case.seed.fields):
            return f"The rule applies only where {in_words(self.when)}."
        return self.lapsed(case)

    def lapsed(self, case: Case) -> str | None:
        """Why edits have put a case beyond it."""
        if self.traits.compares and (reason := why_not_compared(case)):
            return reason
        if not (case.changed_question or case.swaps or case.changed_fields or case.tool_faults):
            return None
        if self.when and any(fault.kind == "wrong" for fault in case.tool_faults):
            return "A tool gave the app other facts than those in the rule's `when`."
        return self._no_longer_asked(case) if self.expects_an_answer else None

    def outlasts(self, field: str) -> bool:
        """Whether it may still apply once this field has another value."""
        own = self._own_answers
        return not self.traits.compares and (not own or field in (*own, *fields_in(self.when)))

    @property
    def _own_answers(self) -> list[str]:
        """The fields in which each seed says what it expects, as opposed to what it forbids."""
        traits = self.traits
        if traits.forbids:
            return [traits.arguments_field] if traits.arguments_field and traits.reads_trace else []
        return [name for name in (traits.seed_field, traits.arguments_field) if name]

    @property
    def expects_an_answer(self) -> bool:
        """False for a prohibition, and for a judge or a function, which see what was asked."""
        is_fixed = self.traits.fixed_answer is not None and not self.traits.forbids
        return is_fixed or self.traits.compares or bool(self._own_answers)

    def _no_longer_asked(self, case: Case) -> str | None:
        """An expected answer was right for the seed's question, which edits may have changed."""
        traits, own, changed = self.traits, self._own_answers, case.changed_fields
        if case.tool_faults and not traits.forbids:
            return FAULTED
        if case.changed_question and not traits.forbids and (own or self.turns != "every"):
            return case.changed_question
        aims = (changed.get(SITUATION), *(new for kind, _, new in case.swaps if kind == "aim"))
        if any(aim not in (None, self.id) for aim in aims) and (own or not self.when):
            return "The request was written for another rule, so this answer is not expected."
        foreseen = {*fields_in(self.when), *[SITUATION] * bool(self.when)}
        for name in own:
            if name not in changed and changed.keys() - foreseen:
                return f"A fact was changed, so the seed's `{name}` may no longer be right."
        # A rule that says what follows from a field has its changes in view.
        is_meant = changed.keys() & (own or foreseen)
        swaps = [swap for swap in case.swaps if not (is_meant and swap[0] == "field")]
        return next(filter(None, (self._outdated(case, *swap) for swap in swaps)), None)

    def _outdated(self, case: Case, kind: str, old: str, new: str) -> str | None:
        """Whether the expected answer rests on something that an edit has swapped."""
        traits, own = self.traits, self._own_answers
        answers = [traits.fixed_answer, *map(case.seed.fields.get, own)]
        if traits.compares:
            read = traits.reads_part or (lambda reply, _: reply.text)
            answers = [read(reply, self.stage) for reply in case.baselines if reply.error is None]
        # Less the escapes of a pattern, or of JSON.
        answer = re.sub(r"\\[A-Za-z]", " ", " ".join(as_text(a) for a in answers if a is not None))
        words, was, now = map(_words, (answer, old, new))
        if kind in ("form", "language"):
            # The facts are the same, so a number or a value for a program stays right.
            is_text = self.stage in (None, "answer") and traits.name != "number"
            is_label = (traits.needs_whole_reply or kind == "language") and " " not in answer
            if not is_text or is_label:
                return None
            if kind == "language":
                return "The request was translated, so the answer may be in other words."
        is_quoted = old and re.search(rf"(?<!\w){re.escape(old)}(?!\w)", answer)
        if is_quoted or words & (was - now):
            return f"The expected answer names “{old:.80}”, which an edit changed."
        if kind == "subject" and not words & (now - was) and not self._sorts(answers):
            return f"The question was about “{old:.80}”, so its answer may no longer be right."
        return None

    def _sorts(self, answers: Sequence[Any]) -> bool:
        """Whether it expects a kind of request or of reply, which any place or person would get."""
        traits = self.traits
        if traits.name == "tool":
            return "{" not in as_text(answers)
        fields = re.findall("`.*?`", traits.description)
        if _OF_A_LABEL.search(f"{self.id} {self.stage} {traits.seed_field} {fields}"):
            return True
        given = [as_text(answer) for answer in answers if answer is not None]
        # A list of all that the app may say, as `REFUND|DENY` is.
        options = re.split("[|,]", as_text(traits.fixed_answer or ""))
        is_choice = len({frozenset(_words(option)) for option in options}) > 1
        return (is_choice and traits.name in ("one_of", "regex")) or all(map(_LABEL.match, given))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+(?:[.,/-]\d+)*", text.casefold()))


def why_not_compared(case: Case) -> str | None:
    """Why a case calls for another reply than its seed got, even where it asks the same."""
    if case.changed_question or case.tool_faults:
        return case.changed_question or FAULTED
    if case.changed_fields or any(kind == "field" for kind, *_ in case.swaps):
        return "A fact was changed, so the reply may differ from the seed's."
    is_longer = len(case.messages) - case.improvised > len(case.seed.messages)
    if is_longer and case.turns > Case.of(case.seed).turns:
        return "The conversation went on, so the reply may differ from the seed's."
    return None


def scalar(value: Any) -> Any:
    """A numpy or torch scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def verdict_of(result: Any, rule: Rule) -> Verdict | None:
    """What a check, a judge or a harness said, with its status set. None if it is no verdict."""
    result = scalar(result)
    if isinstance(result, Verdict):
        is_plain = type(result.score) is float and type(result.signal) in (float, NoneType)
        if result.status and is_plain:
            return result
        value, signal = (None if v is None else float(v) for v in (result.score, result.signal))
        status = result.status or ("fail" if (value or 0.0) < rule.threshold else "pass")
        return replace(result, score=value, status=status, signal=signal)
    if isinstance(result, bool):
        return Verdict(1.0, "pass") if result else Verdict(0.0, "fail", "The check returned False.")
    if isinstance(result, Real) and not result < 0 and result <= 1:
        if (value := float(result)) >= rule.threshold:
            return Verdict(value, "pass")
        return Verdict(value, "fail", f"The score, {value:.4g}, is below {rule.threshold:g}.")
    return None


def free_id(stem: str, taken: Container[object]) -> str:
    """`stem`, or else the first of `stem-2`, `stem-3` and so on that is not taken."""
    ids = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(id_ for id_ in ids if id_ not in taken)


def named_apart(rules: Sequence[tuple[Rule, bool]]) -> list[Rule]:
    """Each rule comes with whether the user chose its id. The others are numbered as need be."""
    taken = {rule.id for rule, chosen in rules if chosen}
    named = []
    for rule, chosen in rules:
        if not chosen:
            rule = replace(rule, id=free_id(rule.id, taken))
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
