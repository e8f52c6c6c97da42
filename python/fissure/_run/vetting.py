"""What can be said against a job before any call.

fissure cannot see the calls that your own judge or operator makes to your own model. A run with
both is refused under a cap on `dollars` or `tokens`, unless the model holds a built-in one as an
attribute, to pass its calls on to. Under a cap on dollars alone, a `price` of 0 will also do.
fissure finds such a model only among the plugin's attributes. Any code of yours may reach another
through a global or a closure, so the results say what the cap covered.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from inspect import isfunction

from fissure._calls.tools import marked_tools
from fissure._search.holding import misnamed
from fissure._types.conditions import in_words, meets
from fissure._types.endpoints import Limits, Price
from fissure._types.errors import InputError, some
from fissure._types.job import Job
from fissure._types.languages.language import known_codes, language, spoken_in
from fissure._types.rules import Rule
from fissure._types.traits import (
    OperatorTraits,
    books_its_calls,
    endpoints_in,
    is_built_in,
    is_model,
    limits_of,
    model_name,
    parts_of,
)
from fissure._types.values import Domain
from fissure.judges import model_family
from fissure.operators import DEFAULT_OPERATORS

# The seed field that names the model that wrote it.
WRITER = "written_by"
_FEW_CALLS_A_SEED, _SEEDS_READ = 3, 2000


def _caps(job: Job) -> list[str]:
    return [name for name in ("dollars", "tokens") if getattr(job.budget, name)]


def what_caps_cover(job: Job) -> Iterator[str]:
    """A warning, where the user's own code could spend what a cap on money is meant to hold."""
    costly = [operator for operator in job.operators if hasattr(operator, "generate")]
    plugins = [
        *((rule.id, [rule.check, rule.judge]) for rule in job.rules),
        *((each.name, each) for each in (*costly, *job.studies)),
        ("guard", job.rewrite_guard),
    ]
    own = [
        f"`{name}`"
        for name, plugin in plugins
        if any(not is_built_in(part) and _acts(part) for _, part in parts_of(plugin))
    ]
    if own and (caps := _caps(job)):
        yield (
            f"The cap on {' and '.join(caps)} covers only the calls that fissure can see: to the "
            f"app, and to the models that it was given. If your own code in {some(own)} calls any "
            "other model, that is not counted."
        )


def _acts(part: object) -> bool:
    methods = ("__call__", "judge", "generate", "run", "same_meaning")
    return not is_model(part) and any(hasattr(part, method) for method in methods)


def require_metered(job: Job, own_models: bool = True) -> None:
    """Refuses a cap on dollars or tokens that some call would escape.

    A run that began with its `own_models` unseen cannot change them, and must still resume.
    """
    if not (caps := _caps(job)):
        return
    endpoints: list[object] = []
    for holder, part in parts_of(job.plugins):
        is_app = part is job.target or part is job.against
        own_model = own_models and is_model(part) and not is_app
        own_model = own_model and not any(books_its_calls(inner) for _, inner in parts_of(part))
        price = limits_of(part).known_price()
        if own_model and not is_built_in(holder) and (job.budget.tokens or price != Price()):
            raise InputError(
                f"budget: `{caps[0]}` is capped, but fissure cannot see the calls that your "
                f"{type(holder).__name__} makes to your own model `{model_name(part)}`. Give it "
                "one of fissure's models, or cap only `calls` or `seconds`."
            )
        if own_models and isinstance(part, Rule) and part.traits.unmetered:
            raise InputError(
                f"budget: `{caps[0]}` is capped, but rule `{part.id}` calls a model that fissure "
                "cannot see. Name the metric and give the rule a `model`, or cap only `calls` or "
                "`seconds`."
            )
        endpoints += [part] if own_model or isinstance(part, Limits) else []
    unpriced = [each for each in endpoints if limits_of(each).known_price() is None]
    if job.budget.dollars and (unpriced or not endpoints):
        culprit = unpriced[0] if unpriced else job.target
        name = "the target" if culprit is job.target else f"the model `{model_name(culprit)}`"
        name = "the old target" if culprit is job.against else name
        own = " A class of your own inherits `fissure.Limits`." * (not isinstance(culprit, Limits))
        raise InputError(
            f"budget: `dollars` is capped, but {name} has no known price. Give it  price: 0.002  "
            "(dollars a call; 0 if it is free), or  price: {input: 0.15, output: 0.6}  (dollars a "
            f"million tokens).{own}"
        )


def on_tool_names(
    rules: Iterable[Rule], job: Job, called: Iterable[str], slips_too: bool = True
) -> list[str]:
    known = [*sorted(marked_tools()), *job.app.tools, *sorted(called)]
    return [f"rule `{r.id}`: {why}" for r in rules if (why := misnamed(r, known, slips_too))]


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


def as_compared(job: Job, searches: bool) -> Job:
    """Only a search compares. A study's findings would say nothing of the old target."""
    if not (job.against and searches):
        return replace(job, against=None) if job.against else job
    warnings = [*job.warnings]
    if _alike(job.target, job.against):
        warnings.append(
            "The two targets have the same settings, so this compares an app with itself."
        )
    if job.studies:
        warnings.append("Studies do not compare two targets, so none was run.")
    return replace(job, studies=(), warnings=tuple(warnings))


def _alike(one: object, other: object) -> bool:
    """Each config imports its own copy of a file."""
    if isfunction(one) and isfunction(other) and not one.__closure__:
        places = ((f.__code__.co_filename, f.__code__, f.__defaults__) for f in (one, other))
        return next(places) == next(places)
    if is_dataclass(one) and is_built_in(one) and type(one) is type(other):
        names = (each.name for each in fields(one) if each.init)
        return all(_alike(getattr(one, name), getattr(other, name)) for name in names)
    return one is other or (
        isinstance(one, str | int | float | dict | list | tuple) and one == other
    )
