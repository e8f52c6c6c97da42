"""A harness's search, written as an ordinary run file."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from fissure._run.opening import about
from fissure._run.runfile import OLD_TABLE, TABLE
from fissure._run.store import Store
from fissure._search.counting import Counts
from fissure._search.holding import Holding, why_none_held
from fissure._search.search import Search, engine_of, settings_in
from fissure._types.job import Budget, SearchSettings
from fissure._types.records import dump
from fissure._types.results import Result
from fissure._types.secrets import Secrets, masked, masking


def save(search: Search, path: Path, overwrite: bool) -> Result:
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
    meta = about(rules, secrets) | {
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
    with masking(secrets):
        sides = {TABLE: logged, OLD_TABLE: [each.old for each in logged if each.old]}
        rows: dict[str, Any] = {
            table: [
                (
                    *(each.key, numbers[each.seed.id], dump(each.edits), dump(masked(each.reply))),
                    *(each.calls, dump(masked(dict(each.verdicts))), each.outcome),
                )
                for each in evaluations
            ]
            for table, evaluations in sides.items()
        }
        rows["findings"] = [
            (number, True, bool(each.reproduced.tried), dump(replace(each, **masked(told))))
            for number, each in enumerate(search.findings)
            for told in [
                {key: getattr(each, key) for key in ("response", "verdict", "baseline", "other")}
            ]
        ]
        meta |= {key: masked(meta[key]) for key in meta.keys() & {"ending", "bugs", "compared"}}
    with Store.create(path, overwrite, meta, seeds, rows) as store:
        return store.result()
