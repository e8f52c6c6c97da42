"""The words for how one version differs from another, in `against`, `diff` and the gate."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from fissure._reports.wording import counted, percent
from fissure._types.results import Change, Overall, Result


def in_a_sentence(overall: Overall, worse: str, better: str, bound: Change | None = None) -> str:
    """`worse` and `better` say where, as in "2 new bugs". `bound` is of all the cases."""
    if overall != "same":
        said = {"worse": f"Worse: {worse}", "better": f"Better: {better}"}
        return f"{said.get(overall, f'Better, except where it has {worse}')}."
    if bound is None:
        return "No difference was shown."
    return f"No difference larger than {math.ceil(100 * max(bound.high, -bound.low))} points."


def verdict_on(result: Result) -> str:
    if not (result.change and (whole := result.all_rules)):
        return "No verdict."
    rules = sum(each.confirmed == "better" for each in result.comparison.values())
    gains = [f"{counted(len(result.fixed), 'bug')} fixed"] * bool(result.fixed)
    gains += [f"{counted(rules, 'rule')} broken less often"] * bool(rules)
    better = " and ".join(gains) or "fewer cases fail"
    return in_a_sentence(result.change, counted(len(result.bugs), "new bug"), better, whole)


def verdict_on_runs(figures: Mapping[str, Any]) -> str:
    """From what `fissure diff --json` prints."""
    new, fixed = (figures["bug_totals"][state] for state in ("new", "fixed"))
    return in_a_sentence(
        figures["change"], counted(new, "new bug"), f"{counted(fixed, 'bug')} fixed"
    )


def on_all_rules(result: Result) -> str:
    whole = result.all_rules
    return f"Overall it {both_rates(whole, 'blind draw')}" if whole and whole.tried else ""


def both_rates(change: Change, cases: str) -> str:
    return (
        f"fails {percent(change.new or 0)} of {counted(change.tried, cases)}, where the old "
        f"version fails {percent(change.old or 0)}: {_points(change)}."
    )


def _points(change: Change) -> str:
    value, low, high = (
        f"{round(100 * each):+}".replace("-", "−") if round(100 * each) else "0"
        for each in (change.difference or 0, change.low, change.high)
    )
    return f"{value} points ({low} to {high})"


def rule_rows(result: Result) -> list[dict[str, Any]]:
    """The worst first."""
    rows = []
    for rule, change in sorted(
        result.comparison.items(), key=lambda each: -(each[1].difference or 0)
    ):
        is_worse = any(rule in bug.rules for bug in result.bugs)
        is_tested = change.tried and rule not in result.untested and rule not in result.not_judged
        state = "worse in places" if is_worse else "" if is_tested else "not tested"
        if change.confirmed:
            state = (
                f"better, but {state}"
                if is_worse and change.confirmed == "better"
                else change.confirmed
            )
        rows.append(
            {
                "rule": rule,
                "draws": change.tried,
                "old": percent(change.old or 0) if change.tried else "",
                "new": percent(change.new or 0) if change.tried else "",
                "difference": _points(change) if change.tried else "",
                "confirmed": state,
            }
        )
    return sorted(rows, key=lambda row: "worse" not in row["confirmed"])
