"""Everything that a report says about a run. Every format is written from this one model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fissure._reports.tallies import (
    Answers,
    Count,
    Sweep,
    Tallies,
    as_rate,
    figures_of,
    slice_fields,
    slices_of,
)
from fissure._reports.verdicts import (
    headline,
    left_open,
    on_all_rules,
    rule_states,
    verdict_of,
    with_a_cause,
)
from fissure._reports.wording import counted, for_shell
from fissure._run.estimates import forecast_run
from fissure._run.runfile import RunFile
from fissure._search.bugs.likeness import Kind
from fissure._stats.intervals import Estimate
from fissure._types.conditions import in_words, tests_in
from fissure._types.findings import Evaluation, Finding
from fissure._types.results import Result, first_seen

Row = dict[str, Any]

_CURVE_POINTS = 200
# The fewest variants that a forecast is made from, in all and for each seed.
_FEWEST_VARIANTS, _FEWEST_A_SEED = 40, 3
_MOST_PLOTTED = 50
# Repeats in the command for a finding that does not fail every time.
_FLAKY_REPEATS = 10
# A rule's state, by the name that programs already read. Any other is "no findings".
_IN_JSON = {"broken": "broken", "not judged": "not judged", "not tested": "never exercised"}


class Report:
    """`judges` holds the audit's figures for each judged rule. `by` names fields to slice by.
    `also` is given each evaluation as it is read.

    `findings` are those that set the exit status, here and in a row. A curve is (calls, count).
    """

    def __init__(
        self,
        run: RunFile,
        judges: Mapping[str, Row],
        by: Sequence[str] = (),
        also: Callable[[Evaluation], None] = lambda _: None,
    ) -> None:
        result, self._judges = run.result(), judges
        self.about, self.fields = _about(run), slice_fields(run.seeds, by)
        by_id = {finding.id: finding for finding in result.findings}
        self.sweeps = [
            Sweep(bug, name, Kind([by_id[id_] for id_ in bug.findings]))
            for bug in result.bugs[:_MOST_PLOTTED]
            for name in tests_in(bug.cause.where)
        ]
        self._tallies, answers = (tallies := Tallies(self.fields)), Answers(run.rules())
        for evaluation in run.evaluations():
            tallies.add(evaluation)
            also(evaluation)
            # Repeats would count one case many times.
            if evaluation.purpose not in ("confirm", "repeat", "chance"):
                answers.add(evaluation, facts := evaluation.case.seed.fields)
                for sweep in self.sweeps:
                    sweep.add(evaluation, facts)
        self.answers, self.purposes = answers.rows(), dict(tallies.purposes.most_common())
        self.undecided = sorted(tallies.undecided.values(), key=lambda row: -row["count"])
        self._forecast, self._slices = _forecast(result), tallies.slices()
        self.take_result(run, result)

    def take_result(self, run: RunFile, result: Result) -> None:
        """All that a dismissal can change."""
        self.result, tallies = result, self._tallies
        self.verdict, self.headline = verdict_of(result), headline(result)
        self.states, self.dismissed = rule_states(result), _dismissed(run, result)
        self.findings = [finding for finding in result.findings if finding.counts]
        self.strays = len(result.bugs) - len(with_a_cause(result.bugs))
        soft = (bug for bug in result.bugs if bug.rate and bug.rate.failed < bug.rate.tried)
        self._unsteady = {id_ for bug in soft for id_ in bug.findings}
        self.rules = _rules(run, result, self._judges)
        operators = dict.fromkeys(run.meta("operators", ()), Count()) | tallies.operators
        self.operators = _rows(operators, ({e.operator for e in f.edits} for f in self.findings))
        places = [slices_of(finding, self.fields) for finding in self.findings]
        self.slices = {
            name: _rows(counts, (each[name] for each in places))
            for name, counts in self._slices.items()
        }
        self.curve = _curve([finding.found_at for finding in self.findings], result)
        self.bug_curve = _curve(first_seen(result.bugs, self.findings), result)

    @property
    def explanation(self) -> str:
        """What the headline means, for a reader who does not know the tool."""
        result = self.result
        if result.change:
            return (
                f"Both versions were sent the same cases. {on_all_rules(result)} A bug here is a "
                "cause where the new one is confirmed worse. Failures that both share do not count."
            )
        if self.verdict == "findings":
            broken = [*self.states.values()].count("broken")
            or_study = ", or the result of a study" * any(f.study for f in self.findings)
            return (
                f"The app broke {broken:,} of {counted(len(self.rules), 'rule')}. "
                f"A finding is an input that made it do so{or_study}. Findings that share a cause "
                f"are one bug.{self._replayed}"
            )
        if self.verdict == "inconclusive":
            undecided = result.outcomes["error"] + result.outcomes["unscored"]
            gaps = f": {undecided:,} of {counted(result.evaluations, 'evaluation')} got no verdict"
            why = result.incomplete or result.reason
            return f"Nothing was found, but that shows little{gaps * bool(undecided)}. {why}"
        if self._replayed:
            return f"No case failed without a waiver.{self._replayed} Other inputs may still fail."
        return (
            f"No rule was reproducibly broken in {counted(result.evaluations, 'evaluation')}. "
            "Other inputs may still fail."
        )

    @property
    def outlook(self) -> str:
        """Whether more budget is likely to find more."""
        result, more = self.result, self._forecast
        if not self.about["searched"] or self.verdict == "inconclusive" or result.all_rules:
            return ""
        if result.stopped == "exhausted":
            return "More budget would find no more: the operators have nothing left to try."
        if more is None:
            return "Too few calls were made to say whether more budget would find more."
        again = f"Another {counted(result.calls['target'], 'call')}"
        if more.value >= 1:
            gain = counted(round(more.value), "more bug")
            return (
                f"More budget is likely to find more. {again} would find about {gain} "
                f"(between {more.low:.0f} and {more.high:.0f})."
            )
        if any(bug.status != "confirmed" for bug in result.bugs):
            return "More budget may explain the failures that have no confirmed cause."
        return (
            f"More budget is unlikely to find much. {again} would probably find no new bug, "
            "though other seeds, rules or operators might."
        )

    def in_words(self, rule: Row) -> Row:
        """A rule's row for people. JSON keeps the `result` that programs already read."""
        result = self.states.get(rule["id"], "held")
        times = "unknown" if rule["provoked"] is None else rule["provoked"]
        return {**rule, "result": result, "provoked": times}

    @property
    def _replayed(self) -> str:
        replay = self.result.studies.get("replay")
        if not replay:
            return ""
        failed = replay.get("counts", {}).get("fail") or left_open(self.result)
        return f" The gate {'did not pass' if failed else 'passed'}, on {replay['summary']}"

    @property
    def totals(self) -> Row:
        """The figures that every format carries."""
        result = self.result
        return {
            "seeds": result.seeds,
            "evaluations": result.evaluations,
            **{str(outcome): count for outcome, count in result.outcomes.items()},
            "bugs": len(result.bugs),
            "findings": len(self.findings),
            "not_reproduced": len(result.findings) - len(self.findings),
            **{f"{role}_calls": count for role, count in result.calls.items()},
            "dollars": result.dollars,
            "stopped": result.stopped,
        }

    def command(self, finding: Finding) -> str:
        """What reproduces a finding, from the folder where the report was made."""
        config = self.about["config"] or "CONFIG"
        if finding.study:
            return for_shell("fissure", "run", config)
        words = ["fissure", "replay", config, self.about["run"], "--only", finding.id]
        if finding.status in ("flaky", "not_reproduced") or finding.id in self._unsteady:
            words += ["--repeats", str(_FLAKY_REPEATS)]
        return for_shell(*words)


def _rows(counts: Mapping[str, Count], of_findings: Iterable[Iterable[str]]) -> list[Row]:
    """`of_findings` has, for each finding, the rows that it is counted in."""
    found = Counter(name for names in of_findings for name in names)
    return [
        {"name": name, **figures_of(counts.get(name, Count())), "findings": found[name]}
        for name in sorted({*counts, *found}, key=lambda name: (-found[name], name))
    ]


def _dismissed(run: RunFile, result: Result) -> list[Row]:
    """For each rule and reason: how many findings were dismissed, and one of them."""
    rows: dict[tuple[str, str], Row] = {}
    for finding in run.findings(dismissed_too=True) if result.dismissed else ():
        if (reason := result.dismissed.get(finding.id)) is not None:
            row = {"rule": finding.rule, "reason": reason, "example": finding, "count": 0}
            rows.setdefault((finding.rule, reason), row)["count"] += 1
    return list(rows.values())


def _forecast(result: Result) -> Estimate | None:
    variants = result.calls["target"] - result.seeds
    if variants < max(_FEWEST_VARIANTS, _FEWEST_A_SEED * result.seeds):
        return None
    return forecast_run(result)[1]


def _nearby(path: Path) -> str:
    path, here = path.resolve(), Path.cwd().resolve()
    shown = (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()
    return f"./{shown}" if shown.startswith("-") else shown


def _about(run: RunFile) -> Row:
    config = run.config()
    return {
        "run": _nearby(run.path) if run.path else "RUN",
        "config": config and _nearby(config),
        "seconds": run.meta("spent", {}).get("seconds", 0.0),
        **{name: run.meta(name) for name in ("created", "fissure", "target", "search", "budget")},
        "searched": run.meta("searches", True),
    }


def _rules(run: RunFile, result: Result, judges: Mapping[str, Row]) -> list[Row]:
    found = Counter(finding.rule for finding in result.findings if finding.counts)
    rows = {}
    for rule in run.rules():
        counts, judge = result.rules[rule.id], judges.get(rule.id)
        drawn = sorted(result.rates.get(rule.id, {}).items(), reverse=True)
        audit = "audited judge" if judge and judge["audited"] else "judge, not audited"
        rows[rule.id] = {
            "id": rule.id,
            "text": f"When {in_words(rule.when)}: {rule.text}" if rule.when else rule.text,
            "severity": rule.severity,
            "category": rule.category,
            "checked_by": audit if rule.judged else "code",
            "judge": judge,
            "provoked": result.coverage.get(rule.id),
            "tried": counts["pass"] + counts["fail"],
            "failed": counts["fail"],
            "unguided": {mode: as_rate(n["failed"], n["tried"]) for mode, n in drawn},
            "not_applicable": counts["not_applicable"],
            "unscored": counts["unscored"],
        }
    for finding in result.findings:
        if finding.rule not in rows:
            rows[finding.rule] = {
                "id": finding.rule,
                "text": "" if finding.study else "The app gives a reply.",
                "severity": finding.severity,
                "category": finding.category,
                "checked_by": "study" if finding.study else "code",
                "judge": None,
                # The study's own table has its counts.
                **dict.fromkeys(("provoked", "tried", "failed", "not_applicable", "unscored")),
                "unguided": {},
            }
    states = rule_states(result)
    for name, row in rows.items():
        bugs = sum(name in bug.rules for bug in result.bugs)
        state = _IN_JSON.get(states.get(name, "held"), "no findings")
        row.update(findings=found[name], result=state, bugs=bugs)
    return list(rows.values())


def _curve(found_at: Sequence[int], result: Result) -> list[tuple[int, int]]:
    points = list({at: n for n, at in enumerate(sorted(found_at), 1)}.items())
    step = len(points) // _CURVE_POINTS + 1
    return [(0, 0), *points[step - 1 :: step], (result.calls["target"], len(found_at))]
