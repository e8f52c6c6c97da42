"""The two stored forms of a search: a snapshot of what it knows, and a journal of its events.

A run stores its search as a journal of events: opened, told, marked, and findings as they change.
A resume applies them. It never selects, and calls no operator or model, so a later release can
resume the run however it is tuned. Tickets that were open are sent again. A resumed search offers
no case twice, but may take another path than an unbroken run would have.

A snapshot has two parts.

- facts: seeds, rules and settings; each case's digest; each pair's standing; open tickets; the
  ledger; findings; causes and their tests; supplied rewrites. Read by: every later release.
- cache: the trees, learned effects, experiments under way, and random generators. Read by:
  only the build that wrote it.

`rust/build.rs` stamps each build with a hash of the engine's sources, so a new field in the engine
needs no new version. Where the stamp differs, the cache is thrown away and the effects are learned
again from the stored results. A version 1 snapshot holds no results, so it gives the other facts
only. Version 2 has no causes: they are learned from its first results and its findings, and tested
if the search goes on.
"""

from __future__ import annotations

import json
import struct
import warnings
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from sys import intern
from typing import Any

from fissure._core import STAMP, Core, facts_of_version_1
from fissure._search.agenda import Spent
from fissure._search.causes import Node
from fissure._search.counting import Counts
from fissure._search.engine import Engine
from fissure._search.field_types import tagged, untagged
from fissure._search.inquiry import Learning
from fissure._search.isolating import Isolation
from fissure._search.ledger import Sample
from fissure._search.mcts import Mcts
from fissure._search.measuring import Work
from fissure._search.repeating import Repeat, Standing
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._search.terms import read_terms
from fissure._search.unrolling import TURN, continued
from fissure._types.cases import Audio, Message, Reply, Seed
from fissure._types.edits import Candidate, read_edits
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding
from fissure._types.records import dump, plain, restored, short_digest
from fissure._types.rules import Rule, Verdict

SNAPSHOT_VERSION = 3
_MAGIC = b"fissure search\n"
_NUMBER = struct.Struct("<I")
_OF_A_RULE = ("id", "text", "goal", "threshold", "secret", "when", "severity", "category", "stage")
_OF_ITS_CHECK = (
    *("seed_field", "secret_field", "arguments_field", "compares", "forbids"),
    *("fixed_answer", "needs_whole_reply", "uses_confidence", "tool_names"),
)
_FOR_COVERAGE = ("inline", "reads_trace", "name")


def _join(header: Any, rest: bytes) -> bytes:
    text = dump(header).encode()
    return _NUMBER.pack(len(text)) + text + rest


def _split(joined: bytes) -> tuple[Any, bytes]:
    end = _NUMBER.size + _NUMBER.unpack_from(joined)[0]
    return json.loads(joined[_NUMBER.size : end]), joined[end:]


def _record(finding: Finding) -> Any:
    return {**plain(replace(finding, seed=Seed("", ()))), "seed": finding.seed_id}


def _finding(space: Space, record: Any) -> Finding:
    return restored(Finding, record, seed=space.seeds[space.seed_numbers[record["seed"]]])


def _evaluation(told: Evaluation) -> Any:
    old = [_evaluation(replace(told.old, edits=()))] if told.old else []
    return told.key, told.seed.id, told.edits, told.reply, told.verdicts, told.calls, *old


def _read_evaluation(space: Space, stored: Any) -> Evaluation:
    key, seed, edits, reply, verdicts, calls, *old = stored
    seed, reply = space.seeds[space.seed_numbers[seed]], Reply.from_record(reply)
    verdicts = {rule: Verdict(**verdict) for rule, verdict in verdicts.items()}
    told = Evaluation(key, seed, read_edits(edits), reply, verdicts, calls)
    return (
        replace(told, old=replace(_read_evaluation(space, *old), edits=told.edits)) if old else told
    )


def _knowledge(
    engine: Engine, ids: Iterable[str], causes: Iterable[Any], whole: bool = False
) -> Any:
    """These findings and causes, with None for a finding that is gone."""
    findings, known = engine.findings, engine.inquiry.causes
    records = [(id_, (kept := findings.kept.get(id_)) and _record(kept)) for id_ in ids]
    nodes = [known.nodes.get(terms) or Node(terms) for terms in causes]
    more = {
        "causes": nodes,
        "tests": known.tests,
        "sure": known.sure,
        "standing": engine.repeating.standing,
    }
    if comparing := known.comparing:
        more["compared"] = comparing.stored(comparing.pairs if whole else comparing.unwritten)
        comparing.unwritten = comparing.unwritten if whole else {}
    return records, [id_ for id_ in ids if id_ in findings.given_up], {}, more


def _take_knowledge(engine: Engine, stored: Any) -> bool:
    """False if it is from before causes were stored."""
    (records, given_up, _, *more), causes = stored, engine.inquiry.causes
    for id_, record in records:
        engine.findings.put(id_, record and _finding(engine.space, record))
    engine.findings.given_up.update(given_up)
    for each in more:
        causes.sure = each["sure"]
        if causes.comparing:
            causes.comparing.take(each.get("compared", {}))
        causes.take(map(Node.from_record, each["causes"]))
        causes.tests, engine.repeating.standing = each["tests"], Standing(**each["standing"])
    return bool(more)


def _results(engine: Engine, samples: Sequence[Sample], every_seed: bool) -> dict[str, Any]:
    """What a harness has told."""
    known = engine.repeating.baselines
    seeds = known if every_seed else [s.told.seed.id for s in samples if not s.told.edits]
    return {
        "counts": engine.counts and engine.counts.stored(()),
        "samples": [(_evaluation(each.told), each.outcomes, each.whole) for each in samples],
        "replies": {seed: known[seed] for seed in seeds if seed in known},
    }


def _take_results(engine: Engine, stored: Any) -> None:
    space, baselines = engine.space, engine.repeating.baselines
    replies = {seed: [reply] for seed, reply in stored.get("baselines", {}).items()}
    for seed, its in stored.get("replies", replies).items():
        baselines[seed] = list(map(Reply.from_record, its))
    engine.counts = counts = Counts(stored.get("counts") or {})
    for told, outcomes, is_whole in stored.get("samples", ()):
        engine.ledger.put_back(Sample(_read_evaluation(space, told), outcomes, is_whole))
    for told in (_read_evaluation(space, each) for each in stored.get("logged", ())):
        engine.inquiry.take(told)
        counts.witness(told.seed, told.edits, told.reply, told.verdicts)
    if old := stored.get("standing"):
        names = old.keys() & {"noisy", "agreed", "unsteady", "unscored"}
        engine.repeating.standing = Standing(**{name: old[name] for name in names})


def write_snapshot(engine: Engine, settings: dict[str, Any], unsent: list[int]) -> bytes:
    """The magic line and the version, then the facts and the cache, compressed with a checksum.

    Each of the two is JSON followed by the core's bytes. The facts may gain keys, and nothing in
    them may change its meaning. The cache may hold anything: only this build will read it.
    """
    space, tickets, known = engine.space, engine.tickets.items(), engine.core.facts()
    inquiry, ledger, lost = engine.inquiry, engine.ledger, set[str]()
    facts = {
        "settings": settings,
        "fields": [tagged(seed.fields, lost) for seed in space.seeds],
        "unsent": unsent,
        **_results(engine, ledger.samples, every_seed=True),
        "older": [_evaluation(each.told) for each in ledger.older],
        "in_play": sorted(inquiry.drawing.in_play),
        "recurring": sorted(ledger.recurring),
        "seeds": space.seeds,
        "sounds": {
            seed.id: b64encode(seed.audio.data).decode()
            for seed in space.seeds
            if seed.audio and seed.audio.data
        },
        "rules": [
            {key: getattr(rule, key) for key in _OF_A_RULE}
            | {key: getattr(rule.traits, key) for key in _OF_ITS_CHECK + _FOR_COVERAGE}
            for rule in space.rules
        ],
        "tickets": [(n, t.plan.pair, t.plan.edits, t.candidate.guided) for n, t in tickets],
        "turns": [(n, t.turn.case.messages) for n, t in tickets if t.turn],
        "shelves": [
            (shelf, space.requests.rounds[shelf], edits)
            for shelf, edits in space.requests.shelves.items()
        ],
        "requests": space.requests.state(),
        "awaited": sorted({space.seed_numbers[shelf[0]] for shelf in space.requests.open}),
        "asked": list(engine.asked.items()),
        "nearest": list(engine.nearest.items()),
        "purposes": [(n, t.plan.purpose) for n, t in tickets if t.plan.purpose != "search"],
        "failures": _knowledge(engine, engine.findings.kept, inquiry.causes.nodes, whole=True),
        "core_bytes": len(known),
        "cache_stamp": STAMP,
    }
    cache = {
        "rng": space.rng.getstate(),
        "strategy": engine.strategy.state(),
        "journeys": engine.journeys.state(),
        "plans": [(held.plan.note, held.own) for _, held in tickets],
        "menus": engine.strategy.menus.state(),
        "agenda": (
            engine.agenda.spent,
            inquiry.learning,
            [*inquiry.unexplained],
            inquiry.too_long,
            inquiry.has_news,
        ),
        "ledger": (ledger.room, ledger.full),
        "stale": list(inquiry.causes.stale),
        "isolations": [
            (id_, each.suspicion, _record(each.start), each.patience, each.answers, each.ticket)
            for id_, each in inquiry.isolating.under_way.items()
        ],
        "repeats": engine.repeating.under_way,
        "work": [[*each.items()] for each in astuple(inquiry.measuring.work)],
    }
    if lost:
        kinds = ", ".join(sorted(lost))
        warnings.warn(f"Seed fields of these types are restored as JSON: {kinds}.", stacklevel=3)
    body = _join(facts, known + _join(cache, engine.core.cache()))
    return _MAGIC + _NUMBER.pack(SNAPSHOT_VERSION) + zlib.compress(body, 1)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`cache` is None where another build wrote it."""

    facts: Any
    known: bytes
    cache: bytes | None

    @classmethod
    def read(cls, saved: bytes) -> Snapshot:
        if not isinstance(saved, bytes | bytearray) or not saved.startswith(_MAGIC):
            raise InputError("These are not the bytes of a `Search.snapshot()`.")
        try:
            (version,) = _NUMBER.unpack_from(saved, len(_MAGIC))
            if not 1 <= version <= SNAPSHOT_VERSION:
                raise InputError(
                    f"This snapshot has version {version}. Upgrade fissure to read it."
                )
            facts, rest = _split(zlib.decompress(saved[len(_MAGIC) + _NUMBER.size :]))
            if version == 1:
                facts["tickets"] = [(*ticket[:3], ticket[5]) for ticket in facts["tickets"]]
                return cls(facts, facts_of_version_1(rest), None)
            size, is_ours = facts["core_bytes"], facts["cache_stamp"] == STAMP
            return cls(facts, rest[:size], rest[size:] if is_ours else None)
        except InputError:
            raise
        except (zlib.error, struct.error, ValueError, LookupError) as error:
            raise InputError(f"This snapshot is damaged or cut short: {error}") from None

    def seeds(self) -> list[Seed]:
        """A recording given as bytes is no part of a seed's JSON, so it is put back here."""
        seeds = []
        for record in self.facts["seeds"]:
            if "audio" in record:
                sound = self.facts["sounds"].get(record["id"])
                audio = replace(Audio.of(record["audio"]), data=sound and b64decode(sound))
                record = {**record, "audio": audio}
            seeds.append(Seed.of(record))
        typed = map(untagged, self.facts.get("fields", ()))
        return [replace(s, fields=f) for s, f in zip(seeds, typed, strict=False)] or seeds

    def rules(self) -> list[Rule]:
        """As much of each as operators read."""
        rules = []
        for record in self.facts["rules"]:
            rules.append(rule := Rule(**{key: record[key] for key in _OF_A_RULE if key in record}))
            fields = {key: record[key] for key in _OF_ITS_CHECK + _FOR_COVERAGE if key in record}
            object.__setattr__(rule, "traits", replace(rule.traits, **fields))
        return rules

    def engine(self, space: Space, core: Core) -> Engine:
        """With the cache, it goes on exactly as the saved one would. `core` is a new one."""
        facts, settings, cache = self.facts, self.facts["settings"], None
        try:
            if self.cache:
                cache, cached_core = _split(self.cache)
                core = Core.restore(self.known, cached_core)
            else:
                core.adopt(self.known)
        except ValueError as error:
            raise InputError(f"This snapshot cannot be read: {error}") from None
        engine = Engine(
            core, space, settings["strategy"], settings["unguided"], "against" in settings
        )
        has_causes = _take_knowledge(engine, facts.get("failures", ((), (), {})))
        _take_results(engine, facts)
        older = (_read_evaluation(space, each) for each in facts.get("older", ()))
        engine.ledger.older = [Sample(told, {}) for told in older]
        engine.inquiry.drawing.in_play.update(facts.get("in_play", ()))
        engine.ledger.recurring.update(facts.get("recurring", ()))
        for shelf, rounds, edits in facts["shelves"]:
            space.requests.shelves[tuple(shelf)] = list(read_edits(edits))
            space.requests.rounds[tuple(shelf)] = rounds
        space.requests.load(facts["requests"])
        engine.asked, engine.nearest = Counter(dict(facts["asked"])), dict(facts["nearest"])
        if cache:
            version, state, gauss = cache["rng"]
            space.rng.setstate((version, tuple(state), gauss))
            engine.strategy.load(cache["strategy"])
            engine.journeys.load(cache["journeys"])
            engine.strategy.menus.load(cache["menus"])
            _take_work(engine, cache)
        else:
            _move_on(engine, has_causes)
        for at, (ticket, pair, edits, guided) in enumerate(facts["tickets"]):
            note, is_own = cache["plans"][at] if cache else (0, False)
            plan = Plan(pair, pair, read_edits(edits), note=note)
            plan.purpose = dict(facts.get("purposes", ())).get(ticket, "search")
            engine.hold(ticket, plan, is_own, guided)
        for ticket, messages in facts.get("turns", ()):
            held = engine.tickets[ticket]
            held.turn = continued(held.candidate, [*map(Message.of, messages)])
        # Requests that were out are made again, when their pairs are next selected.
        for seed in facts["awaited"]:
            engine.wake(seed)
        return engine


def _take_work(engine: Engine, cache: Any) -> None:
    inquiry, (out, probes, sent, dry) = engine.inquiry, cache["work"]
    spent, learning, unexplained, inquiry.too_long, inquiry.has_news = cache["agenda"]
    engine.agenda.spent, inquiry.learning = Spent(**spent), Learning(**learning)
    inquiry.unexplained, inquiry.causes.stale = map(dict.fromkeys, (unexplained, cache["stale"]))
    engine.ledger.room, engine.ledger.full = cache["ledger"]
    for id_, suspicion, start, *progress in cache["isolations"]:
        isolation = Isolation(suspicion, _finding(engine.space, start), *progress)
        inquiry.isolating.under_way[id_] = isolation
    repeats = (each | {"edits": read_edits(each["edits"])} for each in cache["repeats"])
    engine.repeating.under_way = [Repeat(**each) for each in repeats]
    inquiry.measuring.work = Work(
        {ticket: (read_terms(terms), probe, rule) for ticket, (terms, probe, rule) in out},
        {read_terms(terms): list(map(read_terms, wanted)) for terms, wanted in probes},
        {read_terms(terms): count for terms, count in sent},
        {read_terms(terms): None for terms, _ in dry},
    )


def _move_on(engine: Engine, has_causes: bool) -> None:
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
    """Applies recorded paths, digests, features and results, and starts recording.

    It never selects and calls no operator, so a later release can do it however it is tuned.
    A run keeps its samples itself, and gives them back when `recall` is called.
    """
    core, has_causes = engine.core, True
    for chunk in filter(None, chunks):
        try:
            (steps, supplies, *more), events = _split(chunk)
            if more[1:] and more[1] not in (None, _subject(engine.space)):
                raise InputError("This journal is of other seeds or rules, or of another order.")
            has_causes = _take_knowledge(engine, more[0] if more else ((), (), {}))
            if more[2:]:
                _take_results(engine, more[2])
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
    _move_on(engine, has_causes)
    written = {candidate.id % TURN: candidate for candidate in pending}
    for ticket, pair, unchanged in core.open_tickets():
        if unchanged:
            engine.hold(ticket, Plan(pair, pair), own=False)
        elif known := written.get(ticket):
            plan = Plan(pair, pair, known.edits, purpose=known.purpose)
            engine.hold(ticket, plan, own=False, guided=known.guided)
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
        more = [*(more or [None]), _results(engine, inquiry.unwritten, every_seed=False)]
        inquiry.unwritten = []
    engine.has_journal = True
    return _join((steps, supplies, _knowledge(engine, changed, causes), *more), events)
