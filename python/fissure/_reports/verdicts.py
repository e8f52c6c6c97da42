"""What a run came to, as a whole and for each rule."""

from __future__ import annotations

from fissure._reports.change import verdict_on
from fissure._reports.listing import how_many
from fissure._reports.wording import counted
from fissure._types.results import Result

_FEWEST_PROVOKED = 5


def rule_states(result: Result) -> dict[str, str]:
    """Each rule as `broken`, `not judged`, `not tested` or `held`.

    A replay, a run under way and an older run file list none as untested: their counts decide.
    Against an old version no rule is said to hold, since both may break it.
    """
    states = {
        rule: "held" if counts["pass"] + counts["fail"] > counts["unscored"] else "not tested"
        for rule, counts in result.rules.items()
    }
    if result.all_rules:
        states = {rule: "not shown worse" if its == "held" else its for rule, its in states.items()}
    states |= dict.fromkeys(result.untested, "not tested")
    states |= dict.fromkeys(result.not_judged, "not judged")
    broken = [finding.rule for finding in result.findings if finding.counts]
    return states | dict.fromkeys((*broken, *(r for b in result.bugs for r in b.rules)), "broken")


def barely_tested(result: Result) -> list[str]:
    """The rules that held in a search, where hardly a reply could have broken them."""
    held = (rule for rule, state in rule_states(result).items() if state == "held")
    few = [rule for rule in held if 0 < (result.coverage.get(rule) or 0) < _FEWEST_PROVOKED]
    return [] if "replay" in result.studies else few


def reasons_not_judged(result: Result) -> list[str]:
    """The warnings that give them."""
    return [each for each in result.warnings if each.endswith((*result.not_judged.values(),))]


def beside_rates(result: Result) -> str:
    """What any rate of this run leaves out."""
    seeds = f"{result.always_failing:,} of {result.seeds:,} in all"
    said = f" A rule's rate leaves out the seeds that break it unchanged, {seeds}."
    return said if result.always_failing else ""


def verdict_of(result: Result) -> str:
    if any(finding.counts for finding in result.findings):
        return "findings"
    return "inconclusive" if result.exit_status or left_open(result) else "clean"


def left_open(result: Result) -> list[str]:
    """Why a replay cannot pass, failures aside: each case needs a verdict and a sound baseline."""
    rows = result.studies.get("replay", {}).get("rows", ())
    return [row["detail"] for row in rows if row["status"] in ("no_verdict", "fixed")]


def headline(result: Result) -> str:
    so_far = f" {counted(len(result.dismissed), 'finding')} dismissed." * bool(result.dismissed)
    so_far += " The run is still going." * (result.stopped == "running")
    if result.all_rules:
        return f"{verdict_on(result)}{so_far}"
    if findings := [finding for finding in result.findings if finding.counts]:
        # A study's finding is about many seeds, or about none.
        cases = [finding for finding in findings if not finding.study]
        seeds = len({finding.seed_id for finding in cases})
        where = f"on {seeds:,} of {counted(max(seeds, result.seeds), 'seed')}"
        if of_studies := len(findings) - len(cases):
            where = f"in all: {len(cases):,} {where}, {of_studies:,} from studies"
        found = f"{counted(len(findings), 'finding')} {where if cases else 'from studies'}"
        return f"{how_many(result.bugs)}, from {found}.{so_far}"
    if verdict_of(result) != "clean":
        return f"Inconclusive.{so_far}"
    if result.untested:
        so_far += f" {len(result.untested):,} of {counted(len(result.rules), 'rule')} not tested."
    return f"No findings in what was tried.{so_far}"
