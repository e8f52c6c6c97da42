"""How a run ends: why it ran dry, what it left untested, and what its reader should know."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fissure._calls.tools import marked_tools
from fissure._run.evaluator import Evaluator
from fissure._run.runfile import RunFile
from fissure._run.searching import Searching
from fissure._run.vetting import on_tool_names, weak_spots, what_caps_cover
from fissure._search.holding import Holding, why_none_held, why_unreached
from fissure._types.errors import some
from fissure._types.records import dump
from fissure._types.results import Stopped
from fissure._types.traces import needs_spans
from fissure._types.traits import OperatorTraits
from fissure.operators import DEFAULT_OPERATORS

FOR_RANDOM_APPS = "Compare one `field`, set `similarity`, or use a judge."


def exhaustion(searching: Searching) -> tuple[Stopped, str]:
    evaluator, proposals = searching.evaluator, searching.search.proposals.values()
    outcomes = evaluator.record.outcomes
    if outcomes["error"] == outcomes.total():
        return "endpoint", f"The target gave nothing but errors. Last: {evaluator.last_error}"
    if (old := searching.both.old) and old.last_error and not old.answered:
        return "endpoint", f"The old target gave nothing but errors. Last: {old.last_error}"
    if any(each.allowed for each in proposals):
        return "exhausted", "The operators have nothing new to try on the seeds that are left."
    if searching.driver.faults:
        return "exhausted", "No variant could be made: an operator failed. See the warnings."
    if any(each.refused for each in proposals):
        return "exhausted", "No variant could be made: the meaning guard refused every edit."
    return "exhausted", (
        "No variant is left to make: the operators declined, or every seed fails unchanged."
    )


def never_failed(evaluator: Evaluator) -> dict[str, str]:
    """Why each rule is not judged whose judge has shown, in its trial and since, only passes."""
    why = (
        "Its judge's model wrote no breach to be tried on, and then failed no reply, so it may "
        "pass everything. Give the judge a `writer` model. To believe it untried, set  trial: false"
    )
    unproven = (rule for rule in evaluator.rules if rule._tried and not rule._tried.questions)
    return {rule.id: why for rule in unproven if not evaluator.record.statuses[rule.id]["fail"]}


def untested(searching: Searching, searches: bool, asked_again: bool) -> dict[str, str]:
    """Why each rule could not have been seen to break."""
    job, evaluator = searching.job, searching.evaluator
    holding = Holding(
        evaluator.record.counts,
        varies=searches and not job.studies,
        tools={*marked_tools(), *job.app.tools},
        hears_calls=bool(job.app.tools),
        asked_again=asked_again,
        reasons=evaluator.reasons,
    )
    if any(study.name == "replay" for study in job.studies):
        # Its cases answer for their own verdicts, and a fix may be to call a marked tool no more.
        holding = replace(holding, hears_calls=bool(holding.tools))
        blind = {rule.id: why for rule in job.rules if (why := holding.why_blind(rule))}
        return blind | _heard_late(searching)
    not_judged = evaluator.record.store.meta("not_judged", {})
    rules = [rule for rule in job.rules if rule.id not in not_judged]
    unsteady = {
        rule.id: f"The app answers every seed differently each time. {FOR_RANDOM_APPS}"
        for rule in rules
        if len(searching.inquiry.unsteady_seeds(rule.id)) == len(job.seeds)
    }
    unreached = why_unreached(rules, evaluator.record.counts, holding.tools)
    return holding.untested(rules) | unreached | unsteady | _heard_late(searching)


def _heard_late(searching: Searching) -> dict[str, str]:
    """The rules whose verdicts were given before all of the app's calls had been heard."""
    job, late = searching.job, searching.evaluator.record.meter.late
    return {rule.id: late for rule in job.rules if late and needs_spans(rule.traits, rule.stage)}


def left_in_doubt(dropped: Mapping[str, int]) -> dict[str, str]:
    return {
        rule: f"Its answer changed {count:,} time{'s' * (count != 1)}, and the calls ran out "
        f"before they showed whether that is chance. Raise the budget. {FOR_RANDOM_APPS}"
        for rule, count in dropped.items()
    }


def incomplete(searching: Searching, searches: bool, untested: Mapping[str, str]) -> str | None:
    """Why a run that found nothing would still not be green."""
    job, record = searching.job, searching.evaluator.record
    if late := _heard_late(searching):
        return next(iter(late.values()))
    if not_judged := record.store.meta("not_judged"):
        return f"Not judged: {some(sorted(not_judged))}."
    if doubted := _left_suspect(record.store):
        return f"The judge failed a reply on {some(doubted)}, and then gave no usable verdict."
    if searches and record.meter.calls["judge"] and not record.meter.calls["target"]:
        return "The run ended during the judges' trials, before the app was called."
    if searches and (gap := searching.both.gap() or cut_short(searching)):
        return gap
    if (changes := searching.inquiry.changes()) and not changes.whole.tried:
        return "No blind draw got a verdict from both versions, so their rates are unknown."
    was_asked = searching.driver.faults or record.meter.calls["operator"]
    if searches and was_asked and not has_variant(record.store):
        return "No variant was tested: an operator failed, or its model wrote nothing of use."
    if not searches and (names := unfinished_studies(record.store)):
        return f"The `{names[0]}` did not finish."
    if gap := record.store.meta("studies", {}).get("score", {}).get("incomplete"):
        return str(gap)
    if undecided := searching.crashes.undecided:
        error = undecided.reply.error
        return f"The calls ran out while an error kept coming back on one input: {error}"
    # With side effects nothing is resent, so passing outages lose a few seeds.
    spared = max(1, len(job.seeds) // 20) if job.app.limits.side_effects else 0
    if (dead := dead_seeds(searching)) and len(searching.dead_seeds) > spared:
        return dead
    if job.require_exercised and untested:
        return f"Not tested: {', '.join(untested)}."
    return why_none_held(job.rules, untested)


def _left_suspect(store: RunFile) -> list[str]:
    """The rules under which a failure was neither upheld nor overruled."""
    left = store.evaluations_where("""verdicts LIKE '%"suspected":true%'""")
    verdicts = (pair for evaluation in left for pair in evaluation.verdicts.items())
    return sorted({f"`{rule}`" for rule, verdict in verdicts if verdict.details.get("suspected")})


def dead_seeds(searching: Searching) -> str | None:
    dead = searching.dead_seeds - {crash.seed_id for crash in searching.crashes.found}
    return f"Seeds that gave only errors were left out: {some(sorted(dead))}." if dead else None


def unfinished_studies(run: RunFile) -> list[str]:
    return sorted(run.meta("study_starts", {}).keys() - run.meta("studies", {}).keys())


def cut_short(searching: Searching) -> str | None:
    """What the budget ended before."""
    record, seeds = searching.evaluator.record, len(searching.job.seeds)
    query = (
        "SELECT count(DISTINCT seed), count(DISTINCT iif(outcome IS NULL, NULL, seed))"
        " FROM evaluations WHERE key > 'seed/' AND key < 'seed0' AND typeof(seed) = 'integer'"
    )
    sent, done = next(record.store.rows(query))
    # A row is written before its call, which a cap may then refuse.
    sent = max(done, min(sent, record.meter.calls["target"]))
    gaps = (seeds - sent, "never sent"), (sent - done, "left without a verdict")
    told = (
        f"{n:,} of {seeds:,} seeds {'was' if n == 1 else 'were'} {how}." for n, how in gaps if n
    )
    meter = record.meter
    quiet = meter.seconds - record.last_counted
    if done == seeds and meter.seconds > (meter.budget.seconds or math.inf):
        is_hung = 2 * quiet > meter.seconds - record.began
        return f"Nothing got a verdict in the last {quiet:.0f} seconds." if is_hung else None
    return " ".join(told) or None


def has_variant(run: RunFile, operator: str | None = None) -> bool:
    mark = '"operator":' + (dump(operator) if operator else "")
    query = "SELECT 1 FROM evaluations WHERE instr(edits, ?) LIMIT 1"
    return next(run.rows(query, mark), None) is not None


def _no_fault_struck(searching: Searching) -> bool:
    if not any(OperatorTraits.of(operator).for_call for operator in searching.job.operators):
        return False
    query = """SELECT max(instr(reply, '"fault":')) FROM evaluations WHERE instr(edits, ?)"""
    return bool(next(searching.evaluator.record.store.rows(query, '"tool_fault"'))[0] == 0)


def _silent_operators(searching: Searching) -> list[str]:
    """Of those that the user listed. A run of a few calls may not have come to each."""
    job, record, search = searching.job, searching.evaluator.record, searching.search
    names = [operator.name for operator in job.operators]
    is_short = record.outcomes.total() < len(job.seeds) + 2 * len(names) and not search.exhausted
    if is_short or tuple(names) == DEFAULT_OPERATORS:
        return []
    sound = (name for name in dict.fromkeys(names) if name not in searching.driver.faults)
    return [name for name in sound if not has_variant(record.store, name)]


def warnings_for(searching: Searching, searches: bool, untested: Mapping[str, str]) -> list[str]:
    job, store = searching.job, searching.evaluator.record.store
    warnings = [*what_caps_cover(job), *weak_spots(job, searches=searches)]
    warnings += store.meta("changes", ())
    not_judged = store.meta("not_judged", {})
    warnings += (f"rule `{rule}` is not judged. {why}" for rule, why in not_judged.items())
    if not searching.evaluator.rules:
        return warnings
    if changes := searching.inquiry.changes():
        warnings += (*changes.warnings(), *filter(None, [searching.both.warning()]))
    for name, fault in searching.driver.faults.items():
        warnings.append(f"The operator `{name}` failed: {fault}")
    for name in _silent_operators(searching) if searches else ():
        warnings.append(f"The operator `{name}` made no variant of any seed, so it tested nothing.")
    if searches and _no_fault_struck(searching):
        warnings.append(
            "No tool fault struck a call. Faults reach only the functions under `@fissure.tool` "
            "and a chat target's `tools`, by their exact names."
        )
    if searches and (gap := cut_short(searching)):
        warnings.append(gap)
    evaluator = searching.evaluator
    outcomes, tools = evaluator.record.outcomes, evaluator.record.counts.tools
    warnings += on_tool_names([rule for rule in job.rules if rule.id not in untested], job, tools)
    if (errors := outcomes["error"]) and not searching.crashes.found:
        last = f" Last: {evaluator.last_error}" if evaluator.last_error else ""
        told = "1 evaluation was an error, and counts"
        told = f"{errors:,} evaluations were errors, and count" if errors > 1 else told
        warnings.append(f"{told} as nothing else.{last}")
    if (unscored := outcomes["unscored"]) and not any("Last: " in why for why in untested.values()):
        said = [
            f"{r}: {why}" for (r, status), why in evaluator.reasons.items() if status == "unscored"
        ]
        last = f" Last: {said[-1]}" if said else ""
        told = f"{unscored:,} evaluations were" if unscored > 1 else "1 evaluation was"
        warnings.append(f"{told} unscored.{last}")
    read = (rule for rule in job.rules if rule.id not in untested)
    if blank := max(map(evaluator.record.counts.blank_for, read), default=0):
        warnings.append(
            f"{blank:,} of the replies that passed had no text. To make that a failure, add the "
            "rule  {type: responds}"
        )
    if job.budget.dollars and evaluator.record.meter.uncosted:
        warnings.append("Some calls had no known cost, so the cap on dollars may not have held.")
    if dead := dead_seeds(searching):
        warnings.append(dead)
    unfinished = (f"The study `{name}` did not finish." for name in unfinished_studies(store))
    return [*warnings, *_on_comparing(searching), *unfinished]


def _on_comparing(searching: Searching) -> Iterator[str]:
    """A rule that compares with the seed's reply also fails where the app is merely random."""
    job = searching.job
    for rule in job.rules:
        if unsteady := searching.inquiry.unsteady_seeds(rule.id):
            yield (
                f"rule `{rule.id}` could not test {len(unsteady):,} of {len(job.seeds):,} seeds, "
                f"which the app answers differently each time: {some(unsteady)}. {FOR_RANDOM_APPS}"
            )
