"""Starting a run file for a job, and checking that a resumed job is still the same one.

What a resume does after:

- Ctrl-C, SIGTERM, a quota, an outage, a full disk: goes on.
- a judge's outage: also judges the replies that were left unscored, except those that held a secret
  or belong to a finished `--from` retest.
- `kill -9`: repeats only the calls in flight, which count twice.
- the same, with `side_effects: true`: records those calls as errors, and does not resend them.
- a cap: needs a higher one, such as `--calls 5000`.
- a change to the seeds or rules: is refused, and names what changed.
- a later release reads the same code of conduct better: goes on with the rules that it began with.
- a change to the target's model, system prompt, `params` or request body: is refused, unless no
  call was answered yet or you add `--allow-changed-target`.
- a change to the target's Python code: goes on, with a warning in the results.
- a change to a URL (even one that names the model), a credential or a limit: goes on.
- nothing, while the run is still going: is refused.

fissure cannot see the calls that your own judge or operator makes to your own model. A run with
both is refused under a cap on `dollars` or `tokens`, unless the model holds a built-in one as an
attribute, to pass its calls on to. Under a cap on dollars alone, a `price` of 0 will also do.
fissure finds such a model only among the plugin's attributes. Any code of yours may reach another
through a global or a closure, so the results say what the cap covered.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any

from fissure._core import VERSION
from fissure._run.dismissals import dismissals_of, read_dismissals
from fissure._run.runfile import RuleRecord, RunFile
from fissure._run.store import Store
from fissure._types.endpoints import Limits, Price
from fissure._types.errors import InputError, some
from fissure._types.job import Job
from fissure._types.records import as_text, dump
from fissure._types.rules import Rule
from fissure._types.secrets import Secrets
from fissure._types.traits import (
    books_its_calls,
    is_built_in,
    is_model,
    limits_of,
    model_name,
    parts_of,
)


def _seeds_digest(job: Job) -> str:
    digest = blake2b(digest_size=16)
    for seed in job.seeds:
        digest.update(dump(seed).encode())
    return digest.hexdigest()


def _rule_records(
    rules: Sequence[Rule], secrets: Secrets, digests: Mapping[str, str]
) -> list[RuleRecord]:
    return [
        RuleRecord(
            id=rule.id,
            text=secrets.mask(rule.text),
            severity=rule.severity,
            category=rule.category,
            stage=rule.stage,
            threshold=rule.threshold,
            judged=rule.judge is not None and rule.check is None,
            judge=dict(rule.traits.record) if rule.judge else {},
            digest=digests.get(rule.id),
            when=dict(rule.when) if rule.when else None,
            expects=secrets.mask(_expected_by(rule)) or None,
            expects_field=None if rule.traits.forbids else rule.traits.seed_field,
        )
        for rule in rules
    ]


def _expected_by(rule: Rule) -> str:
    answer = None if rule.traits.forbids else rule.traits.fixed_answer
    answers = answer if isinstance(answer, list | tuple) else [answer]
    return ", ".join(as_text(each) for each in answers if each is not None)


def about(
    rules: Sequence[Rule], secrets: Secrets, digests: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """What every run file begins with."""
    return {
        "fissure": VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "rules": _rule_records(rules, secrets, digests or {}),
    }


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
        own_model = (
            own_models and is_model(part) and part is not job.target and part is not job.against
        )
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
        own = (
            "" if isinstance(culprit, Limits) else " A class of your own inherits `fissure.Limits`."
        )
        raise InputError(
            f"budget: `dollars` is capped, but {name} has no known price. Give it  price: 0.002  "
            "(dollars a call; 0 if it is free), or  price: {input: 0.15, output: 0.6}  (dollars a "
            f"million tokens).{own}"
        )


def description(job: Job, path: Path | None) -> dict[str, Any]:
    """What a report and a resume need, and no address, header or key."""
    meta = about(job.rules, job.secrets, job.rule_digests) | {
        "seeds_digest": _seeds_digest(job),
        "operators": [operator.name for operator in job.operators],
        "search": asdict(job.search),
        "budget": asdict(job.budget),
        "target": {"type": type(job.target).__name__, "model": job.app.model},
        "target_digests": job.target_digests,
        "meters_own_models": True,
        "reads_paragraphs": True,
        "trials": {},
    }
    if old := job.of_old():
        meta["against"] = {"type": type(old.target).__name__, "model": old.app.model}
    if job.old_config:
        meta["old_config"] = _places(job.old_config, path)
    if job.config:
        # A fault in it shows before any call is paid.
        read_dismissals(dismissals_of(job.config.resolve()))
        meta["config"] = _places(job.config, path)
    return meta


def _places(config: Path, run: Path | None) -> dict[str, str]:
    config = config.resolve()
    try:
        relative = Path(os.path.relpath(config, run.resolve().parent if run else None))
    except ValueError:  # another drive
        relative = config
    return {"absolute": str(config), "relative": relative.as_posix()}


def config_of(run: RunFile) -> Path:
    """The config to resume a run with. The run file holds no copy, so that it holds no secret."""
    _refuse_harness(run)
    config = run.config()
    if config is None:
        raise InputError(
            f"{run.path} was not started from a config. Resume it from Python, with what "
            "`fissure.run` was given:  fissure.resume(path, target=..., seeds=..., rules=...)"
        )
    if not config.is_file():
        raise InputError(
            f"{run.path}: its config, {config}, is gone. Name its new place with --config."
        )
    return config


def _refuse_harness(run: RunFile) -> None:
    if run.meta("harness"):
        raise InputError(
            f"{run.path} was saved from a harness's search. Go on there, with `Search.restore`."
        )


def _with_stored_rules(store: Store, job: Job) -> Job:
    """A run from before paragraphs were read has other rules for the same code of conduct.

    A rule that is no longer read takes the judge of one that is unchanged.
    """
    stored, now = store.rules(), {rule.id: rule for rule in job.rules}
    same = [then for then in stored if job.rule_digests.get(then.id) == then.digest]
    judged = {dump(then.judge): now[then.id] for then in same if then.judged}
    added = [rule for rule in job.rules if rule.id not in {then.id for then in stored}]
    gone = [then for then in stored if then.id not in now]
    explained = all(rule.check is None for rule in added) and all(
        then.judged and dump(then.judge) in judged for then in gone
    )
    if store.meta("reads_paragraphs") or not (judged and explained and (added or gone)):
        return job
    for then in gone:
        words: dict[str, Any] = {key: getattr(then, key) for key in ("id", "text", "severity")}
        now[then.id] = replace(judged[dump(then.judge)], **words, _own_words="")
    warning = (
        "This run goes on with the rules that it began with. The config now reads differently in "
        f"{some(sorted(now.keys() - {then.id for then in same}))}. Start a new run for that."
    )
    return replace(
        job,
        rules=[now[then.id] for then in stored],
        rule_digests=job.rule_digests | {then.id: then.digest for then in gone if then.digest},
        warnings=(*job.warnings, warning),
    )


def require_same(store: Store, job: Job, allow_changed_target: bool) -> Job:
    """The job to resume. Results under other seeds or rules, or from another app, must not be added
    to these."""
    _refuse_harness(store)
    advice = "Put that back to resume, or start a new run."
    if "score" in store.meta("study_starts", ()) and not store.meta("searches"):
        raise InputError(f"{store.path} was made by `fissure score`. Run that again instead.")
    if store.compares and not job.against:
        raise InputError(f"{store.path} compares two targets, and `against` is missing. {advice}")
    if store.meta("seeds_digest") != _seeds_digest(job):
        raise InputError(f"{store.path}: the seeds have changed since this run began. {advice}")
    job = _with_stored_rules(store, job)
    then = [(rule.id, rule.digest, rule.threshold, rule.stage) for rule in store.rules()]
    now = [(r.id, job.rule_digests.get(r.id), r.threshold, r.stage) for r in job.rules]
    if then != now:
        names = ", ".join(sorted({rule[0] for rule in set(then) ^ set(now)})) or "their order"
        raise InputError(
            f"{store.path}: the rules have changed since this run began ({names}). {advice}"
        )
    # A file from before targets had digests resumes with any. So does a run with no answer yet.
    was, digests = store.meta("target_digests", job.target_digests), job.target_digests
    changed = sorted(key for key in {*was, *digests} if was.get(key) != digests.get(key))
    if changed and any(store.evaluations_where("outcome != 'error'")):
        settings = " and ".join(f"`{key}`" for key in changed if not key.endswith("code"))
        if settings and not allow_changed_target:
            raise InputError(
                f"{store.path}: the target's {settings} changed since this run began, so it would "
                f"mix the results of two apps. {advice} To go on all the same, add "
                "--allow-changed-target (in Python, allow_changed_target=True)."
            )
        calls = store.meta("spent")["calls"]["target"]
        warning = (
            f"The target's {settings or 'Python code'} changed after {calls:,} calls, so these "
            "results may come from two different apps."
        )
        store.put("changes", [*store.meta("changes", ()), warning])
    store.put("target_digests", digests)
    return job
