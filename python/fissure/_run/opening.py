"""Starting a run file for a job, and checking that a resumed job is still the same one."""

from __future__ import annotations

import os
from dataclasses import asdict
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path

from fissure._core import VERSION
from fissure._run.runfile import RuleRecord, stored
from fissure._run.store import Store
from fissure._types.errors import InputError
from fissure._types.job import Budget, Job
from fissure._types.records import dump
from fissure._types.traits import endpoints_in


def _seeds_digest(job: Job) -> str:
    digest = blake2b(digest_size=16)
    for seed in job.seeds:
        digest.update(dump(seed).encode())
    return digest.hexdigest()


def _rule_records(job: Job) -> list[RuleRecord]:
    return [
        RuleRecord(
            id=rule.id,
            text=rule.text,
            severity=rule.severity,
            category=rule.category,
            stage=rule.stage,
            threshold=rule.threshold,
            judged=rule.check is None,
            judge=dict(getattr(rule.judge, "record", None) or {}),
            digest=job.rule_digests.get(rule.id),
        )
        for rule in job.rules
    ]


def require_prices(job: Job, budget: Budget) -> None:
    if budget.dollars is None:
        return
    plugins = [job.target, [rule.judge for rule in job.rules], job.operators, job.rewrite_guard]
    endpoints = endpoints_in(plugins)
    unpriced = [endpoint for endpoint in endpoints if endpoint.known_price() is None]
    if unpriced or not endpoints:
        is_target = not unpriced or unpriced[0] is job.target  # type: ignore[comparison-overlap]
        name = "the target" if is_target else f"the model `{getattr(unpriced[0], 'model', '?')}`"
        raise InputError(
            f"budget: `dollars` is capped, but {name} has no known price. Give it  price: 0.002  "
            "(dollars a call; 0 if it is free), or  price: {input: 0.15, output: 0.6}  (dollars a "
            "million tokens)."
        )


def describe(store: Store, job: Job, operators: list[str]) -> None:
    """Writes what a report needs, and no address, header or key."""
    store.put("fissure", VERSION)
    store.put("created", datetime.now(UTC).isoformat(timespec="seconds"))
    store.put("seeds_digest", _seeds_digest(job))
    store.put("rules", _rule_records(job))
    store.put("operators", operators)
    store.put("search", asdict(job.search))
    model = getattr(job.target, "model", None)
    store.put("target", {"type": type(job.target).__name__, "model": model})
    if job.config and store.path:
        config = job.config.resolve()
        try:
            relative = Path(os.path.relpath(config, store.path.resolve().parent))
        except ValueError:  # another drive
            relative = config
        store.put("config", {"absolute": str(config), "relative": relative.as_posix()})
    for number, seed in enumerate(job.seeds):
        store.write("INSERT INTO seeds VALUES (?, ?)", number, stored(seed))


def require_same(store: Store, job: Job) -> None:
    """Results under other seeds or rules must not be added to these."""
    advice = "Put that back to resume, or start a new run."
    if store.meta("seeds_digest") != _seeds_digest(job):
        raise InputError(f"{store.path}: the seeds have changed since this run began. {advice}")
    then = [(rule.id, rule.digest, rule.threshold, rule.stage) for rule in store.rules()]
    now = [(rule.id, rule.digest, rule.threshold, rule.stage) for rule in _rule_records(job)]
    if then != now:
        names = ", ".join(sorted({rule[0] for rule in set(then) ^ set(now)})) or "their order"
        raise InputError(
            f"{store.path}: the rules have changed since this run began ({names}). {advice}"
        )
