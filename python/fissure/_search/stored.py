"""A search's journal, and the records that it shares with a snapshot.

A run stores its search as a journal of events: opened, told, marked, and findings as they change.
A resume applies them. It never selects, and calls no operator or model, so a later release can
resume the run however it is tuned. Tickets that were open are sent again. A resumed search offers
no case twice, but may take another path than an unbroken run would have.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from sys import intern
from typing import Any

from fissure._search.causes import Node
from fissure._search.counting import Counts
from fissure._search.engine import Engine
from fissure._search.ledger import Sample
from fissure._search.mcts import Mcts
from fissure._search.repeating import Standing
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._search.terms import Terms
from fissure._search.tickets import TURN
from fissure._types.cases import Reply, Seed
from fissure._types.edits import Candidate, read_edits
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding
from fissure._types.records import dump, plain, restored, short_digest
from fissure._types.rules import Verdict

NUMBER = struct.Struct("<I")


def join(header: Any, rest: bytes) -> bytes:
    text = dump(header).encode()
    return NUMBER.pack(len(text)) + text + rest


def split(joined: bytes) -> tuple[Any, bytes]:
    end = NUMBER.size + NUMBER.unpack_from(joined)[0]
    return json.loads(joined[NUMBER.size : end]), joined[end:]


def evaluation(told: Evaluation) -> Any:
    old = [evaluation(replace(told.old, edits=()))] if told.old else []
    return told.key, told.seed.id, told.edits, told.reply, told.verdicts, told.calls, *old


def read_evaluation(space: Space, stored: Any) -> Evaluation:
    key, seed, edits, reply, verdicts, calls, *old = stored
    reply, verdicts = Reply.from_record(reply), restored(dict[str, Verdict], verdicts)
    told = Evaluation(key, space.seed_named(seed), read_edits(edits), reply, verdicts, calls)
    before = replace(read_evaluation(space, *old), edits=told.edits) if old else None
    return replace(told, old=before) if before else told


def _record(finding: Finding) -> Any:
    return {**plain(replace(finding, seed=Seed("", ()))), "seed": finding.seed_id}


def knowledge(engine: Engine, ids: Iterable[str], of: Iterable[Terms], whole: bool = False) -> Any:
    """These findings and causes, with None for a finding that is gone."""
    findings, causes = engine.findings, engine.causes
    records = [(id_, (kept := findings.kept.get(id_)) and _record(kept)) for id_ in ids]
    more = {
        "causes": [causes.nodes.get(terms) or Node(terms) for terms in of],
        "tests": causes.tests,
        "sure": causes.sure,
        "standing": engine.repeating.standing,
    }
    if causes.comparing:
        more["compared"] = causes.comparing.stored(whole)
    return records, [id_ for id_ in ids if id_ in findings.given_up], {}, more


def take_knowledge(engine: Engine, stored: Any) -> bool:
    """False if it is from before causes were stored."""
    (records, given_up, _, *more), causes = stored or ((), (), {}), engine.causes
    for id_, record in records:
        seed = record and engine.space.seed_named(record["seed"])
        engine.findings.put(id_, record and restored(Finding, record, seed=seed))
    engine.findings.given_up.update(given_up)
    for each in more:
        if causes.comparing:
            causes.comparing.take(each.get("compared", {}))
        causes.take(restored(list[Node], each["causes"]))
        causes.sure, causes.tests = each["sure"], each["tests"]
        engine.repeating.standing = Standing(**each["standing"])
    return bool(more)


def results(engine: Engine, samples: Sequence[Sample], every_seed: bool) -> dict[str, Any]:
    """What a harness has told."""
    known = engine.tickets.baselines
    seeds = known if every_seed else [s.told.seed.id for s in samples if not s.told.edits]
    return {
        "counts": engine.counts and engine.counts.stored(()),
        "samples": [(evaluation(each.told), each.outcomes, each.whole) for each in samples],
        "replies": {seed: known[seed] for seed in seeds if seed in known},
    }


def take_results(engine: Engine, stored: Any) -> None:
    space, baselines = engine.space, engine.tickets.baselines
    replies = {seed: [reply] for seed, reply in stored.get("baselines", {}).items()}
    baselines.update(restored(dict[str, list[Reply]], stored.get("replies", replies)))
    engine.counts = counts = Counts(stored.get("counts") or {})
    for told, outcomes, is_whole in stored.get("samples", ()):
        engine.ledger.put_back(Sample(read_evaluation(space, told), outcomes, is_whole))
    for told in (read_evaluation(space, each) for each in stored.get("logged", ())):
        engine.inquiry.take(told)
        counts.witness(told.seed, told.edits, told.reply, told.verdicts)
    if old := stored.get("standing"):
        names = old.keys() & {"noisy", "agreed", "unsteady", "unscored"}
        engine.repeating.standing = Standing(**{name: old[name] for name in names})


def move_on(engine: Engine, has_causes: bool) -> None:
    """The operators must not start over, and propose all that has been tried."""
    engine.inquiry.go_on(has_causes)
    for sample in engine.ledger.samples if engine.counts else ():
        if sample.whole and sample.told.purpose != "confirm":
            engine.note_state(sample.told)
    if engine.core.issued:
        engine.space.rng.seed(engine.space.rng.random() + engine.core.issued)


def _subject(space: Space) -> str:
    """The first piece of a journal names what it is about: its edits fit no other seeds."""
    return short_digest(([(seed.id, seed.messages) for seed in space.seeds], [*space.rule_numbers]))


def _steps(engine: Engine) -> list[str]:
    return engine.strategy.steps if isinstance(engine.strategy, Mcts) else []


def replay_journal(
    engine: Engine,
    chunks: Iterable[bytes],
    pending: Iterable[Candidate],
    recall: Callable[[], None] = lambda: None,
) -> None:
    """Catches up, and starts recording. A run keeps its samples itself, and gives them back when
    `recall` is called."""
    core, has_causes = engine.core, True
    for chunk in filter(None, chunks):
        try:
            (steps, supplies, *more), events = split(chunk)
            if more[1:] and more[1] not in (None, _subject(engine.space)):
                raise InputError("This journal is of other seeds or rules, or of another order.")
            has_causes = take_knowledge(engine, more and more[0])
            if more[2:]:
                take_results(engine, more[2])
            core.replay(events)
            _steps(engine).extend(map(intern, steps))
            for shelf, edits in supplies:
                engine.space.requests.shelve(tuple(shelf), read_edits(edits))
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, struct.error) as error:
            raise InputError(f"The search's journal is damaged: {error}") from None
    roots = len(engine.space.seeds) * len(engine.space.rules)
    if len(_steps(engine)) != core.nodes - roots:
        raise InputError("The search's journal is damaged, or is that of another search.")
    engine.steps_taken, engine.supplies = len(_steps(engine)), []
    core.take_journal()
    engine.findings.unwritten.clear()
    engine.inquiry.unwritten = [] if engine.counts else None
    recall()
    move_on(engine, has_causes)
    written = {candidate.id % TURN: candidate for candidate in pending}
    for ticket, pair, unchanged in core.open_tickets():
        if unchanged:
            engine.tickets.hold(ticket, Plan(pair, pair))
        elif known := written.get(ticket):
            plan = Plan(pair, pair, known.edits, purpose=known.purpose)
            engine.tickets.hold(ticket, plan, known.guided)
        else:
            core.tell(ticket, [])


def take_journal(engine: Engine) -> bytes:
    if engine.supplies is None:
        raise InputError("This search keeps no journal. Call `record()` before the first `ask`.")
    inquiry, events = engine.inquiry, engine.core.take_journal()
    changed, causes = engine.findings.unwritten, inquiry.causes.unwritten
    if not (events or changed or causes):
        return b""
    steps, engine.steps_taken = _steps(engine)[engine.steps_taken :], len(_steps(engine))
    supplies, engine.supplies = engine.supplies, []
    engine.findings.unwritten, inquiry.causes.unwritten = {}, {}
    more: list[Any] = [] if engine.has_journal else [_subject(engine.space)]
    if inquiry.unwritten is not None:
        more = [*(more or [None]), results(engine, inquiry.unwritten, every_seed=False)]
        inquiry.unwritten = []
    engine.has_journal = True
    return join((steps, supplies, knowledge(engine, changed, causes), *more), events)
