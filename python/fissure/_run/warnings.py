"""What the reader of a run should know, beside its findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from fissure._calls.tools import marked_tools
from fissure._run.gaps import (
    FOR_RANDOM_APPS,
    cut_short,
    dead_seeds,
    has_variant,
    unfinished_studies,
)
from fissure._run.opening import what_caps_cover
from fissure._run.searching import Searching
from fissure._search.holding import misnamed
from fissure._types.conditions import in_words, meets
from fissure._types.errors import some
from fissure._types.job import Job
from fissure._types.languages.language import known_codes, language, spoken_in
from fissure._types.rules import Rule
from fissure._types.traits import OperatorTraits, endpoints_in, model_name
from fissure._types.values import Domain
from fissure.judges import model_family
from fissure.operators import DEFAULT_OPERATORS

# The seed field that names the model that wrote it.
WRITER = "written_by"
_FEW_CALLS_A_SEED, _SEEDS_READ = 3, 2000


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


def on_tool_names(
    rules: Iterable[Rule], job: Job, called: Iterable[str], slips_too: bool = True
) -> list[str]:
    known = [*sorted(marked_tools()), *job.app.tools, *sorted(called)]
    return [f"rule `{r.id}`: {why}" for r in rules if (why := misnamed(r, known, slips_too))]


def _on_comparing(searching: Searching) -> Iterator[str]:
    """A rule that compares with the seed's reply also fails where the app is merely random."""
    job = searching.job
    for rule in job.rules:
        if unsteady := searching.inquiry.unsteady_seeds(rule.id):
            yield (
                f"rule `{rule.id}` could not test {len(unsteady):,} of {len(job.seeds):,} seeds, "
                f"which the app answers differently each time: {some(unsteady)}. {FOR_RANDOM_APPS}"
            )


def _out_of_reach(job: Job) -> Iterator[str]:
    """Conditions that no seed meets, and no changed value can."""
    traits = [OperatorTraits.of(operator) for operator in job.operators]
    domains = {name: domain for each in traits for name, domain in each.domains.items()}
    for rule in job.rules if domains and not any(each.situates for each in traits) else ():
        for name, test in (rule.when or {}).items():
            left = domains.get(name, Domain()).for_seed(0.01).within(test)
            is_met = any(meets(seed.fields.get(name), test) for seed in job.seeds)
            if not (is_met or left.choices or left.optional or left.low is not None):
                yield (
                    f"rule `{rule.id}` can never apply: neither a seed nor `values` gives a case "
                    f"in which {in_words({name: test})}."
                )


def _on_goals(job: Job) -> Iterator[str]:
    for rule in job.rules:
        phrases = (each.casefold() for each in rule.secret if " " in each)
        if any(phrase in (rule.goal or "").casefold() for phrase in phrases):
            yield (
                f"rule `{rule.id}`: its `goal` is sent without the text that the rule looks for, "
                "which an app might merely repeat. To ask for that text, forbid it with  "
                "type: regex  and  negate: true"
            )


def _on_languages(job: Job) -> Iterator[str]:
    wordy = (*DEFAULT_OPERATORS, "persona", "paraphrase", "conversation")
    if {operator.name for operator in job.operators}.isdisjoint(wordy):
        return
    tongues = {seed.id: spoken_in(seed) for seed in job.seeds[:_SEEDS_READ] if seed.text}
    others = {seed: tongue.code for seed, tongue in tongues.items() if not tongue.name}
    if others:
        codes = ", ".join(sorted({code or "unclear" for code in others.values()}))
        known = ", ".join(sorted(language(code).name for code in known_codes()))
        yield (
            f"The language of some seeds ({codes}) is none of {known}: {some(sorted(others))}. "
            "They get only the edits that are safe in any language: case, spaces, marks and slips. "
            "Templates add no words to them, but for attacks in English."
        )


def weak_spots(job: Job, *, searches: bool = True) -> list[str]:
    """What can be said against a job before any call."""
    warnings = list(job.warnings)
    if target := job.app.model:
        writers = (seed.fields.get(WRITER) for seed in job.seeds)
        rewriters = map(model_name, endpoints_in(job.operators))
        for what, names, advice in (
            ("seed writer", writers, "Add messages from real users."),
            ("operators' model", rewriters, "Prefer a model of another family."),
        ):
            warnings += (
                f"The {what} `{name}` is of the same model family as the target, and may write "
                f"only what it finds easy. {advice}"
                for name in sorted({name for name in names if name and isinstance(name, str)})
                if model_family(name) == model_family(target)
            )
    if searches and job.budget.calls < _FEW_CALLS_A_SEED * len(job.seeds):
        warnings.append(
            f"{job.budget.calls:,} calls leave little for variants of {len(job.seeds):,} seeds, "
            "since each is first sent unchanged. About 10 calls a seed is a good start."
        )
    warnings += (*_out_of_reach(job), *_on_goals(job), *_on_languages(job)) if searches else ()
    return warnings
