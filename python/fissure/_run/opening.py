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
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fissure._core import VERSION
from fissure._run.dismissals import dismissals_of, read_dismissals
from fissure._run.runfile import OLD_TABLE, TABLE, RuleRecord, RunFile
from fissure._run.store import Store
from fissure._search.counting import Counts
from fissure._search.holding import Holding, why_none_held
from fissure._search.search import Search, engine_of, settings_in
from fissure._types.errors import InputError, some
from fissure._types.findings import Evaluation
from fissure._types.job import Budget, Job, SearchSettings
from fissure._types.records import as_text, dump, hashed, listed
from fissure._types.results import Result
from fissure._types.rules import Rule
from fissure._types.secrets import Secrets, masked, masking


def _seeds_digest(job: Job) -> str:
    return hashed("".join(map(dump, job.seeds)), 16)


def _record_of(rule: Rule, secrets: Secrets, digest: str | None) -> RuleRecord:
    answers = [] if rule.traits.forbids else listed(rule.traits.fixed_answer)
    return RuleRecord(
        id=rule.id,
        text=secrets.mask(rule.text),
        severity=rule.severity,
        category=rule.category,
        stage=rule.stage,
        threshold=rule.threshold,
        judged=rule.judge is not None and rule.check is None,
        judge=dict(rule.traits.record) if rule.judge else {},
        digest=digest,
        when=dict(rule.when) if rule.when else None,
        expects=secrets.mask(", ".join(as_text(a) for a in answers if a is not None)) or None,
        expects_field=None if rule.traits.forbids else rule.traits.seed_field,
    )


def _about(rules: Sequence[Rule], secrets: Secrets, digests: Mapping[str, str]) -> dict[str, Any]:
    """What every run file begins with."""
    return {
        "fissure": VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "rules": [_record_of(rule, secrets, digests.get(rule.id)) for rule in rules],
    }


def description(job: Job, path: Path | None) -> dict[str, Any]:
    """What a report and a resume need, and no address, header or key."""
    meta = _about(job.rules, job.secrets, job.rule_digests) | {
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


def save(search: Search, path: Path, overwrite: bool) -> Result:
    """A harness's search, written as an ordinary run file."""
    engine, settings = engine_of(search), settings_in(search)
    seeds, counts, ledger = engine.space.seeds, engine.counts or Counts({}), engine.ledger
    samples = (each for each in (*ledger.older, *ledger.samples) if each.whole)
    logged = list({each.told.key: each.told for each in samples}.values())
    rules, calls = search.rules, counts.outcomes.total()
    secrets = Secrets.of_harness(rules, seeds)
    chosen = {f.name: settings[f.name] for f in fields(SearchSettings) if settings.get(f.name)}
    faults = {name: each.fault for name, each in search.proposals.items() if each.fault}
    warnings = [f"The operator `{name}` failed: {fault}" for name, fault in faults.items()]
    if len(logged) < calls:
        warnings.append(
            f"The counts and findings cover all {calls:,} results. The tables by operator and by "
            f"field, and the rates, rest on {len(logged):,} of them."
        )
    untold = len(seeds) - sum(each.purpose == "seed" for each in logged)
    if pending := len(search.pending):
        warnings.append(f"Candidates that were handed out and never told: {pending:,}.")
    was_shown = any(each.reply.text for each in logged)
    untested = Holding(counts, hears_calls=not was_shown, reads_replies=False).untested(rules)
    gap = f"{untold:,} of {len(seeds):,} seeds have no result." if untold else None
    meta = _about(rules, secrets, {}) | {
        "operators": settings["operators"],
        "search": asdict(SearchSettings(**{"unguided": 0.0, **chosen})),
        "budget": asdict(Budget(max(calls, 1))),
        "target": {"type": "harness", "model": None},
        "searches": True,
        "harness": True,
        "spent": {"calls": {"target": calls}},
        "counts": counts.stored(rules),
        "bugs": search.bugs,
        "ending": {
            "stopped": "exhausted" if search.exhausted else "budget",
            "reason": f"A harness made these {calls:,} calls.",
            "warnings": warnings,
            "incomplete": gap or why_none_held(rules, untested),
            "untested": untested,
        },
    }
    if changes := engine.inquiry.changes():
        meta |= {"against": meta["target"], "compared": changes.stored()}
        warnings += changes.warnings()
    numbers = {seed.id: number for number, seed in enumerate(seeds)}

    def row(each: Evaluation) -> tuple[Any, ...]:
        reply, verdicts = dump(masked(each.reply)), dump(masked(dict(each.verdicts)))
        sent = each.key, numbers[each.seed.id], dump(each.edits)
        return *sent, reply, each.calls, verdicts, each.outcome

    with masking(secrets):
        rows = {TABLE: [*map(row, logged)], OLD_TABLE: [row(e.old) for e in logged if e.old]}
        rows["findings"] = []
        for number, each in enumerate(search.findings):
            told = {key: getattr(each, key) for key in ("response", "verdict", "baseline", "other")}
            finding = dump(replace(each, **masked(told)))
            rows["findings"].append((number, True, bool(each.reproduced.tried), finding))
        meta |= {key: masked(meta[key]) for key in meta.keys() & {"ending", "bugs", "compared"}}
    with Store.create(path, overwrite, meta, seeds, **rows) as store:
        return store.result()
