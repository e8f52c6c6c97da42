"""Evaluations, the findings that come of them, and the result of a run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeVar

from fissure._types.cases import Case, Reply, Seed
from fissure._types.causes import Cause
from fissure._types.changes import Change, Overall, overall
from fissure._types.conditions import Condition
from fissure._types.customers import as_played
from fissure._types.edits import Edit, Mode, fingerprint, mode_of, read_edits, render
from fissure._types.records import plain, short_digest
from fissure._types.rules import Outcome, Rule, Severity, Verdict, first_stage, outcome_of
from fissure._types.traces import steps_in

_DETAILS = ("turn", "call", "fault")
T = TypeVar("T")
Probe = tuple[str, Any, bool]

FindingStatus = Literal["confirmed", "flaky", "not_reproduced", "unchecked"]
BY_BELIEF: tuple[FindingStatus, ...] = ("confirmed", "flaky", "unchecked", "not_reproduced")
Stopped = Literal["budget", "exhausted", "endpoint", "interrupted", "complete", "running"]

# The purposes of the variants that `Search` hands out.
SEARCHED = ("search", "unguided", "isolate", "spread")
# The rule that a crash breaks, whether or not the config has it.
CRASH = "responds"
# Above this share of errors and unscored evaluations, finding nothing proves nothing.
_MOST_WITHOUT_VERDICT = 0.1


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
    `vouched` for if it is the example of a
    confirmed cause whose fresh cases all failed. Only version 2 of run files has `probes`, which
    are the values tried beside it, and `where`, the condition that they left.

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

    @classmethod
    def from_record(cls, record: Mapping[str, Any], seed: Seed) -> Finding:
        """Reads back what `dump` wrote, but for the seed."""
        replies = record.keys() & {"response", "baseline", "other"}
        parts = {
            "seed": seed,
            "edits": read_edits(record["edits"]),
            "found_edits": read_edits(record.get("found_edits", ())),
            **{key: Reply.from_record(record[key]) for key in replies},
            "verdict": Verdict(**record["verdict"]),
            "reproduced": Reproduced(**record.get("reproduced", {})),
            "probes": tuple(map(tuple, record.get("probes", ()))),
        }
        return cls(**{**record, **parts})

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
        turns = [m.content for m in case.messages if m.role == "user"]
        calls = [{"turn": s.turn, **plain(s.call)} for s in steps_in(case, self.response) if s.own]
        return {
            "id": self.id,
            "rule": self.rule,
            "seed_id": self.seed_id,
            "seed_input": self.seed.text,
            "input": case.text,
            **({"turns": turns} if len(turns) > 1 else {}),
            **({"improvised": case.improvised} if case.improvised else {}),
            **({"changed_fields": plain(case.changed_fields)} if case.changed_fields else {}),
            "reply": self.reply,
            **({"new_reply" if self.fixed else "old_reply": self.other.text} if self.other else {}),
            **({"tool_calls": calls} if calls else {}),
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
            "reproduced": {"failed": self.reproduced.failed, "tried": self.reproduced.tried},
            "shrunk": self.shrunk,
            "study": self.study,
        }


@dataclass(frozen=True, slots=True)
class Rate:
    """How often a cause's fresh cases failed: those drawn for it after it was chosen.

    `low` and `high` are the 95% interval. `elsewhere` is the rate on cases with no listed cause.
    """

    failed: int
    tried: int
    low: float
    high: float
    elsewhere: float


@dataclass(frozen=True, slots=True)
class Bug:
    """The findings that share a cause, so that one fix should mend them all.

    `findings` holds their ids, and the first is that of `example`, the best. It breaks all of
    `rules`, of which `rule` is the gravest. The cause has failed on `seeds_failed`, and has been
    tried in vain on `seeds_passed`. `tested` is its status, unless its example's repeats decide.
    Where two versions are compared, `change` has both of their rates on its cases.
    """

    id: str
    rule: str
    title: str
    findings: tuple[str, ...]
    example: Finding = field(metadata={"stored": False})
    cause: Cause = field(default_factory=Cause)
    seeds_failed: tuple[str, ...] = ()
    seeds_passed: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    rate: Rate | None = None
    tested: FindingStatus | None = None
    change: Change | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", tuple(self.rules) or (self.rule,))

    @classmethod
    def from_record(cls, record: Mapping[str, Any], example: Finding) -> Bug:
        """Reads back what `dump` wrote, which leaves out the example."""
        cause, rate = Cause.from_record(record.get("cause", {})), record.get("rate")
        change = (stored := record.get("change")) and Change(**stored)
        parts = {"example": example, "cause": cause, "rate": rate and Rate(**rate)}
        return cls(**{**record, **parts, "change": change})

    @property
    def status(self) -> FindingStatus:
        return self.tested or self.example.status

    def __repr__(self) -> str:
        return f"<Bug {self.rule} ({self.status}): {self.title}: {self.example.input!r:.200}>"

    def _repr_html_(self) -> str:
        return str(_notebook().bug_html(self))

    def summary(self) -> dict[str, Any]:
        """The bug as `--json` prints it."""
        failed = len(self.seeds_failed)
        return {
            "id": self.id,
            "rule": self.rule,
            "rules": list(self.rules),
            "title": self.title,
            "status": self.status,
            "rate": self.rate and plain(self.rate),
            **({"change": asdict(self.change)} if self.change else {}),
            "severity": self.example.severity,
            "seeds": {"failed": failed, "tried": failed + len(self.seeds_passed)},
            "cause": plain(self.cause),
            "findings": list(self.findings),
        }


@dataclass(frozen=True, slots=True)
class Result:
    """What a run came to, across all of its resumes.

    `bugs` groups the findings that count by their cause, worst first.
    `rules` counts each rule's verdicts by status. `unguided` counts the honest blind draws with a
    verdict and those that failed: only they say how often a failure happens. `studies` holds each
    study's figures. `reason` says in words why the run stopped. `dollars` is None when unknown.
    `incomplete` says what was left untested, so that the run cannot be green.
    `coverage` counts the evaluations in which each rule could have been broken: None if unknown.
    `journey` counts the customers' `conversations` by how they ended, the `cooperative` ones
    apart too, and those that came to each of the `tools`, `states` and `departures`.
    `dismissed` has the reason for each finding that is left out, by its id, and `not_judged` that
    for each rule whose judge failed its trial. `untested` says, for each rule that has no finding
    and yet has not held, why fissure could not have seen it break. `rates` has, by rule and mode,
    the blind draws that put the rule in play: `failed`, `tried`, and the 95% `low` and `high`.

    In a run `against` an older target, `comparison` has each rule's two rates on blind draws, and
    `all_rules` those of breaking any. `bugs` are then where the new target is confirmed worse, and
    `fixed` where it is confirmed better.
    """

    seeds: int
    calls: Mapping[str, int]
    outcomes: Mapping[Outcome, int]
    stopped: Stopped
    findings: list[Finding]
    dollars: float | None = None
    tokens: int | None = None
    seconds: float = 0.0
    reason: str = ""
    rules: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    unguided: Reproduced = Reproduced()
    studies: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    incomplete: str | None = None
    path: Path | None = None
    bugs: list[Bug] = field(default_factory=list)
    coverage: Mapping[str, int | None] = field(default_factory=dict)
    journey: Mapping[str, Mapping[str, int]] = field(default_factory=dict, kw_only=True)
    dismissed: Mapping[str, str] = field(default_factory=dict)
    not_judged: Mapping[str, str] = field(default_factory=dict)
    untested: Mapping[str, str] = field(default_factory=dict)
    rates: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    comparison: Mapping[str, Change] = field(default_factory=dict)
    all_rules: Change | None = None
    fixed: list[Bug] = field(default_factory=list)

    @property
    def change(self) -> Overall | None:
        """A comparison's verdict. None if it has none: a run that is inconclusive shows no gain."""
        if self.all_rules is None or not (self.bugs or self.exit_status == 0):
            return None
        gains = (each.confirmed == "better" for each in (self.all_rules, *self.comparison.values()))
        is_better = bool(self.fixed) or any(gains)
        return overall(bool(self.bugs), is_better, self.all_rules)

    @property
    def evaluations(self) -> int:
        return sum(self.outcomes.values())

    @property
    def always_failing(self) -> int:
        """The seeds that fail unchanged. No variant of them is drawn, so rates leave them out."""
        bugs = (bug for bug in self.bugs if bug.cause.chance is None and not bug.example.study)
        return len({seed for bug in bugs if not bug.example.edits for seed in bug.seeds_failed})

    @property
    def exit_status(self) -> int:
        """0 no findings, 1 findings, 3 inconclusive, 130 interrupted."""
        if self.stopped == "interrupted":
            return 130
        if any(finding.counts for finding in self.findings):
            return 1
        no_verdict = self.outcomes["error"] + self.outcomes["unscored"]
        unsure = no_verdict > _MOST_WITHOUT_VERDICT * self.evaluations or not self.evaluations
        return 3 if unsure or self.stopped in ("endpoint", "running") or self.incomplete else 0

    def _repr_html_(self) -> str:
        return str(_notebook().result_html(self))

    def rows(self, kind: str = "bugs") -> list[dict[str, Any]]:
        """Flat rows for a data frame: of `bugs`, `findings`, `rules` or `evaluations`."""
        return list(_notebook().rows_of(self, kind))

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        left_out = {"seeds_left_out": self.always_failing} if self.always_failing else {}
        left_out = left_out if self.unguided.tried else {}
        return {
            "version": 1,
            "seeds": self.seeds,
            "evaluations": self.evaluations,
            "calls": dict(self.calls),
            "dollars": self.dollars,
            "tokens": self.tokens,
            "outcomes": dict(self.outcomes),
            "stopped": self.stopped,
            "reason": self.reason,
            "rules": {rule: dict(counts) for rule, counts in self.rules.items()},
            "coverage": {rule: {"provoked": count} for rule, count in self.coverage.items()},
            **({"journey": dict(self.journey)} if self.journey else {}),
            "unguided": {"failed": self.unguided.failed, "tried": self.unguided.tried, **left_out},
            "rates": dict(self.rates),
            "studies": dict(self.studies),
            "warnings": list(self.warnings),
            **({"dismissed": dict(self.dismissed)} if self.dismissed else {}),
            **({"not_judged": dict(self.not_judged)} if self.not_judged else {}),
            **({"untested": dict(self.untested)} if self.untested else {}),
            **self._compared(),
            "bugs": [bug.summary() for bug in self.bugs],
            "findings": [finding.summary() for finding in self.findings],
        }

    def _compared(self) -> dict[str, Any]:
        if self.all_rules is None:
            return {}
        return {
            "change": self.change,
            "comparison": {rule: asdict(each) for rule, each in self.comparison.items()},
            "all_rules": asdict(self.all_rules),
            "fixed": [{**bug.summary(), "example": bug.example.summary()} for bug in self.fixed],
        }


def _notebook() -> Any:
    """A notebook asks the object itself how to show it. Nothing else here may use the reports."""
    return import_module("fissure._reports.notebook")


def first_seen(bugs: Iterable[Bug], findings: Iterable[Finding]) -> list[int]:
    """The calls that had been made when each bug first showed, in rising order."""
    found_at = {finding.id: finding.found_at for finding in findings}
    return sorted(min(found_at[id_] for id_ in bug.findings) for bug in bugs)


def in_turns(items: Iterable[T], *likenesses: Callable[[T], object]) -> list[T]:
    """One of each kind before a second of any. The last likeness counts most."""
    ordered = list(items)
    for likeness in likenesses:
        counts: defaultdict[object, Iterator[int]] = defaultdict(count)
        turns = [next(counts[likeness(item)]) for item in ordered]
        ordered = [ordered[at] for at in sorted(range(len(turns)), key=turns.__getitem__)]
    return ordered
