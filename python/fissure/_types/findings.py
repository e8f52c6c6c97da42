"""Evaluations, and the findings that come of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from typing import Any, Literal, TypeVar

from fissure._types.cases import Case, Reply, Seed
from fissure._types.conditions import Condition
from fissure._types.customers import as_played
from fissure._types.edits import Edit, Mode, fingerprint, mode_of, render
from fissure._types.records import if_any, plain, short_digest
from fissure._types.rules import Outcome, Rule, Severity, Verdict, first_stage, outcome_of
from fissure._types.traces import steps_in

_DETAILS = ("turn", "call", "fault")
T = TypeVar("T")
Probe = tuple[str, Any, bool]

FindingStatus = Literal["confirmed", "flaky", "not_reproduced", "unchecked"]
BY_BELIEF: tuple[FindingStatus, ...] = ("confirmed", "flaky", "unchecked", "not_reproduced")

# The purposes of the variants that `Search` hands out.
SEARCHED = ("search", "unguided", "isolate", "spread")
# The rule that a crash breaks, whether or not the config has it.
CRASH = "responds"


@dataclass(frozen=True, slots=True)
class Evaluation:
    """One case sent and scored. `verdicts` is keyed by rule id.

    `key` is unique in its run and begins with the purpose: `seed`, `search`, `unguided`,
    `isolate`, `spread` (a cause's fresh case), `confirm` (a repeat), `shrink`, `crash`, or a
    study's name. `calls` is the run's count of target calls at the time. Where two versions are
    compared, `old` is what came of the same case on the older.
    """

    key: str
    seed: Seed
    edits: tuple[Edit, ...]
    reply: Reply
    verdicts: Mapping[str, Verdict] = field(hash=False)
    calls: int = 0
    old: Evaluation | None = None

    @property
    def purpose(self) -> str:
        return self.key.partition("/")[0]

    @property
    def is_honest_draw(self) -> bool:
        """Drawn blind, with fuzz edits alone. A rate over both modes would describe nobody."""
        return self.purpose == "unguided" and mode_of(self.edits) == "fuzz"

    @property
    def case(self) -> Case:
        return render(self.seed, self.edits)

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.reply, self.verdicts.values())

    def status(self, rule: str) -> str:
        """The rule's status, or `unscored` where it never saw the reply."""
        verdict = self.verdicts.get(rule)
        return (verdict and verdict.status) or "unscored"

    def compared(self) -> Evaluation:
        """With two versions, a rule fails here if just one of them broke it."""
        if (old := self.old) is None:
            return self
        verdicts = dict(self.verdicts)
        for rule in self.verdicts:
            statuses = self.status(rule), old.status(rule)
            if "unscored" in statuses:
                verdicts[rule] = Verdict(status="unscored")
            elif statuses == ("fail", "fail"):
                verdicts[rule] = Verdict(1.0, "pass")
            elif statuses[1] == "fail" or statuses[0] == "not_applicable":
                verdicts[rule] = old.verdicts[rule]
        return replace(self, verdicts=verdicts)

    def is_fixed(self, rule: str) -> bool:
        """Whether the old version broke the rule, and the new did not."""
        return bool(self.old and self.old.status(rule) == "fail" != self.status(rule))


@dataclass(frozen=True, slots=True)
class Reproduced:
    """Fresh repeats of a finding that got a verdict, and how many of them failed."""

    failed: int = 0
    tried: int = 0

    @property
    def status(self) -> FindingStatus:
        if not self.tried:
            return "unchecked"
        if self.failed == self.tried:
            return "confirmed"
        return "flaky" if self.failed else "not_reproduced"


def finding_id(rule: str, case: Case) -> str:
    return short_digest((rule, case.seed.id, fingerprint(case).hex()))


@dataclass(frozen=True, slots=True)
class Finding:
    """A failure, with how often it reproduces and its smallest known edit list.

    `response` is the whole failing reply, and `baseline` the reply to the unchanged seed.
    `found_edits` are the edits as the search found them, `found_at` target calls into the run.
    `stage` is the first stage that went wrong. `study` names the study that established it, where
    no single case shows the failure: such a finding cannot be exported or replayed.

    It is `upheld` if code saw it, or a judge's second question agreed, so that it counts even if it
    never comes again. It is `forbidden` if code saw something that must never be there. It is
    `vouched` for if it is the example of a confirmed cause whose fresh cases all failed. Only
    version 2 of run files has `probes`, the values tried beside it, and `where`, what they left.

    Where two versions are compared, `other` is the reply of the one that kept the rule. That is the
    old one, unless the failure is `fixed`.
    """

    id: str
    rule: str
    seed: Seed
    edits: tuple[Edit, ...]
    response: Reply
    verdict: Verdict
    baseline: Reply | None = None
    severity: Severity = "medium"
    category: str | None = None
    stage: str | None = None
    reproduced: Reproduced = Reproduced()
    shrunk: bool = False
    found_edits: tuple[Edit, ...] = ()
    found_at: int = 0
    study: str | None = None
    probes: tuple[Probe, ...] = field(default=(), hash=False)
    where: Condition = field(default_factory=dict, hash=False)
    forbidden: bool = False
    upheld: bool = False
    vouched: bool = False
    other: Reply | None = None
    fixed: bool = False

    @classmethod
    def of(
        cls,
        failure: Evaluation,
        rule: Rule,
        *,
        rules: Sequence[Rule] = (),
        baseline: Reply | None = None,
        **more: Any,
    ) -> Finding:
        """A failure as it was found. Its id follows from the rule, the seed and the case.

        Given all the `rules`, it names the first stage that failed, and only a variant keeps its
        seed's reply as the `baseline`.
        """
        if failure.old and failure.is_fixed(rule.id):
            more |= {"other": failure.reply, "fixed": True}
            failure = replace(failure, reply=failure.old.reply, verdicts=failure.old.verdicts)
        elif failure.old:
            more["other"] = failure.old.reply
        if rules:
            more["stage"] = first_stage(rules, failure.verdicts)
        # A reply that differs from the seed's by chance breaks no promise.
        is_code = rule.check is not None and rule.judge is None and not rule.traits.compares
        is_upheld = is_code or failure.verdicts[rule.id].details.get("upheld") is True
        return cls(
            baseline=baseline if failure.edits or not rules else None,
            id=finding_id(rule.id, failure.case),
            rule=rule.id,
            seed=failure.seed,
            edits=failure.edits,
            response=failure.reply,
            verdict=failure.verdicts[rule.id],
            severity=rule.severity,
            category=rule.category,
            found_edits=failure.edits,
            found_at=failure.calls,
            forbidden=rule.traits.forbids and bool(failure.verdicts[rule.id].evidence),
            upheld=is_upheld and failure.reply.error is None,
            **more,
        )

    def _found_as(self, first: Finding) -> Finding:
        """This smaller form of `first`, with how and when that was found."""
        return replace(self, found_edits=first.found_edits, found_at=first.found_at)

    @property
    def case(self) -> Case:
        return as_played(self.seed, self.edits, self.response)

    @property
    def seed_id(self) -> str:
        return self.seed.id

    @property
    def input(self) -> str:
        return self.case.text

    @property
    def reply(self) -> str:
        return self.response.text

    @property
    def mode(self) -> Mode:
        return mode_of(self.edits)

    @property
    def status(self) -> FindingStatus:
        if self.vouched and not self.reproduced.tried:
            return "confirmed"
        return "flaky" if self.forbidden and self.is_fluke else self.reproduced.status

    @property
    def is_fluke(self) -> bool:
        """Whether it failed on none of its repeats."""
        return self.reproduced.status == "not_reproduced"

    @property
    def counts(self) -> bool:
        """Whether it sets the exit status."""
        return self.upheld or self.status != "not_reproduced"

    def __repr__(self) -> str:
        return f"<Finding {self.rule} ({self.status}): {self.input!r} -> {self.reply!r:.200}>"

    def summary(self) -> dict[str, Any]:
        """The finding as `--json` prints it."""
        case = self.case
        changed = plain(case.changed_fields)
        turns = [m.content for m in case.messages if m.role == "user"] if case.turns > 1 else []
        calls = [{"turn": s.turn, **plain(s.call)} for s in steps_in(case, self.response) if s.own]
        return {
            "id": self.id,
            "rule": self.rule,
            "seed_id": self.seed_id,
            "seed_input": self.seed.text,
            "input": case.text,
            **if_any(turns=turns, improvised=case.improvised, changed_fields=changed),
            "reply": self.reply,
            **({"new_reply" if self.fixed else "old_reply": self.other.text} if self.other else {}),
            **if_any(tool_calls=calls),
            **{key: self.verdict.details[key] for key in _DETAILS if key in self.verdict.details},
            "seed_reply": self.baseline.text if self.baseline else None,
            "reason": self.verdict.reason,
            "evidence": self.verdict.evidence,
            "edits": plain(self.edits),
            "mode": self.mode,
            "stage": self.stage,
            "severity": self.severity,
            "category": self.category,
            "status": self.status,
            "reproduced": asdict(self.reproduced),
            "shrunk": self.shrunk,
            "study": self.study,
        }


def in_turns(items: Iterable[T], *likenesses: Callable[[T], object]) -> list[T]:
    """One of each kind before a second of any. The last likeness counts most."""
    ordered = list(items)
    for likeness in likenesses:
        counts: defaultdict[object, Iterator[int]] = defaultdict(count)
        turns = [next(counts[likeness(item)]) for item in ordered]
        ordered = [ordered[at] for at in sorted(range(len(turns)), key=turns.__getitem__)]
    return ordered
