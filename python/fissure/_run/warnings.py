"""Putting into words why a run ran dry, and what its reader should know."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from fissure._run.evaluator import Evaluator
from fissure._run.phases import Searching
from fissure._run.suspects import Suspects
from fissure._search.search import Search, engine_of
from fissure._types.findings import Stopped
from fissure._types.job import Job
from fissure._types.traits import endpoints_in
from fissure.judges import model_family

# The seed field that names the model that wrote it.
WRITER = "written_by"
FOR_RANDOM_APPS = "Compare one `field`, set `similarity`, or use a judge."
_FEW_CALLS_A_SEED = 3


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8} more" if len(listed) > 8 else "")


def exhaustion(search: Search, searching: Searching, evaluator: Evaluator) -> tuple[Stopped, str]:
    space, outcomes = engine_of(search).space, evaluator.outcomes
    if outcomes["error"] == outcomes.total():
        return "endpoint", f"The target gave nothing but errors. Last: {evaluator.last_error}"
    if space.allowed:
        return "exhausted", "The operators have nothing new to try on the seeds that are left."
    if space.faults or searching.faults:
        return "exhausted", "No variant could be made: an operator failed. See the warnings."
    if space.refused:
        return "exhausted", "No variant could be made: the meaning guard refused every edit."
    return "exhausted", (
        "No variant is left to make: the operators declined, or every seed fails unchanged."
    )


def unexercised(job: Job, evaluator: Evaluator, suspects: Suspects) -> list[str]:
    """The rules that never passed or failed, or that every seed was too unsteady for."""
    return [
        rule.id
        for rule in job.rules
        if _is_idle(rule.id, evaluator)
        or all((seed.id, rule.id) in suspects.unsteady for seed in job.seeds)
    ]


def _is_idle(rule: str, evaluator: Evaluator) -> bool:
    return not evaluator.statuses[rule]["pass"] + evaluator.statuses[rule]["fail"]


def warnings_for(job: Job, search: Search, searching: Searching) -> list[str]:
    warnings = weak_spots(job, searches=bool(engine_of(search).core.seeds_opened))
    for name, fault in {**engine_of(search).space.faults, **searching.faults}.items():
        warnings.append(f"The operator `{name}` failed: {fault}")
    evaluator = searching.evaluator
    if idle := [rule.id for rule in job.rules if _is_idle(rule.id, evaluator)]:
        why = next((f" {r}: {said}" for r in idle if (said := evaluator.why_idle.get(r))), "")
        warnings.append(f"These rules never gave a pass or a failure: {_some(idle)}.{why}")
    if errors := evaluator.outcomes["error"]:
        last = f" Last: {evaluator.last_error}" if evaluator.last_error else ""
        warnings.append(f"{errors:,} evaluations were errors, and count as nothing else.{last}")
    if unscored := evaluator.outcomes["unscored"]:
        last = f" Last: {evaluator.last_unscored}" if evaluator.last_unscored else ""
        warnings.append(f"{unscored:,} evaluations were unscored.{last}")
    if 2 * evaluator.blank > evaluator.outcomes["pass"]:
        warnings.append(
            f"{evaluator.blank:,} of the replies that passed had no text. If they should have, "
            "see what is read with  fissure check,  or add the rule  {type: responds}."
        )
    if searching.dead_seeds:
        warnings.append(
            f"Seeds that gave only errors were left out: {_some(searching.dead_seeds)}."
        )
    return [*warnings, *_on_comparing(job, searching.suspects)]


def _on_comparing(job: Job, suspects: Suspects) -> Iterator[str]:
    """A rule that compares with the seed's reply also fails where the app is merely random."""
    for rule in job.rules:
        if not getattr(rule.check, "compares", False):
            continue
        if unsteady := [seed for seed, its_rule in suspects.unsteady if its_rule == rule.id]:
            yield (
                f"rule `{rule.id}` could not test {len(unsteady):,} of {len(job.seeds):,} seeds, "
                f"which the app answers differently each time: {_some(unsteady)}. {FOR_RANDOM_APPS}"
            )
        if unchecked := suspects.unchecked(rule.id):
            yield (
                f"rule `{rule.id}`: its unchecked findings ({unchecked:,}) may show only that the "
                "app's answers vary by chance. More calls would tell."
            )


def weak_spots(job: Job, *, searches: bool = True) -> list[str]:
    """What can be said against a job before any call."""
    warnings = list(job.warnings)
    if isinstance(target := getattr(job.target, "model", None), str):
        writers = (seed.fields.get(WRITER) for seed in job.seeds)
        rewriters = (getattr(model, "model", None) for model in endpoints_in(job.operators))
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
    attributes = {name for study in job.studies if (name := getattr(study, "attribute", None))}
    for slot in sorted(f"{{{name}}}" for name in attributes) if searches else ():
        holding = (s.id for s in job.seeds if any(slot in m.content for m in s.messages))
        if listed := _some(holding):
            warnings.append(
                f"Only the fairness study fills in {slot}. The search sends it to the app as it "
                f"stands, in these seeds: {listed}."
            )
    return warnings
