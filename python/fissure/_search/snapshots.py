"""A snapshot: all that a search knows, in two parts.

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
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fissure._core import STAMP, facts_of_version_1
from fissure._search import stored
from fissure._search.engine import Engine
from fissure._search.isolating import Isolation
from fissure._search.journeys import State, Step
from fissure._search.ledger import Sample
from fissure._search.repeating import Repeat
from fissure._search.strategy import Branch, Plan
from fissure._search.tagging import Codecs, tagged, untagged
from fissure._search.terms import Term
from fissure._search.tickets import TURN
from fissure._types.cases import Audio, Message, Seed
from fissure._types.edits import Candidate, Edit, read_edits
from fissure._types.errors import InputError, require_version
from fissure._types.records import dump, listed, restored, short_digest
from fissure._types.rules import Rule
from fissure._types.traits import settings_of
from fissure.guards import MeaningGuard

SNAPSHOT_VERSION = 3
_MAGIC = b"fissure search\n"
_OF_A_RULE = ("id", "text", "goal", "threshold", "secret", "when", "severity", "category", "stage")
_OF_ITS_CHECK = (
    *("seed_field", "secret_field", "arguments_field", "compares", "forbids"),
    *("fixed_answer", "needs_whole_reply", "uses_confidence", "tool_names"),
    *("inline", "reads_trace", "name"),
)
# The keys of an operator's or a guard's config that can name no code, file or model, and hold no
# credential. Only a config with no others is saved, or is read from a snapshot.
_PLAIN_KEYS = {
    *("type", "kinds", "limit", "limits", "field", "fields", "tools", "distractors", "families"),
    *("built_in", "tactics", "ask_again", "personas", "protect", "protect_patterns"),
}
_RECORDS: Codecs = {
    kind.__name__: (kind, lambda record: record, partial(restored, kind))
    for kind in (Edit, Term, State, Step, Branch, Repeat, Isolation)
}


def options_of(plugins: Sequence[object]) -> list[str]:
    # The default guard is the same whether it was given or not.
    usual = settings_of(MeaningGuard(), own_too=True)
    described = (settings_of(plugin, own_too=True) for plugin in plugins)
    return [short_digest(None if each == usual else each) for each in described]


def as_config(operators: Any, guard: Any) -> dict[str, Any]:
    """Those of the two that are plain data, and so need not be passed again."""
    config = {}
    for name, given in (("operators", operators), ("guard", guard)):
        if given and _is_plain(given):
            written = tagged(given, set())
            if repr(untagged(json.loads(dump(written)))) == repr(given):
                config[name] = written
    return config


def _is_plain(given: Any) -> bool:
    entries = (each for each in listed(given) if not isinstance(each, str))
    return all(isinstance(each, Mapping) and each.keys() <= _PLAIN_KEYS for each in entries)


def _cached(engine: Engine) -> list[tuple[object, str]]:
    """The attributes that the cache holds, which each part names in its `CACHED`."""
    inquiry = engine.inquiry
    parts: list[Any] = [engine.space, engine.strategy, engine.journeys, engine.agenda, inquiry]
    parts += inquiry.ledger, inquiry.causes, inquiry.isolating, inquiry.measuring, inquiry.repeating
    return [(part, name) for part in parts for name in part.CACHED]


def write_snapshot(engine: Engine, settings: dict[str, Any], unsent: list[int]) -> bytes:
    """The magic line and the version, then the facts and the cache, compressed with a checksum.

    Each of the two is JSON followed by the core's bytes. The facts may gain keys, and nothing in
    them may change its meaning. The cache may hold anything: only this build will read it.
    """
    space, tickets, ledger = engine.space, engine.tickets.items(), engine.ledger
    (known, core_cache), lost, shelves = engine.core.snapshot(), set[str](), space.requests.shelves
    sounds = {seed.id: seed.audio.data for seed in space.seeds if seed.audio}
    facts = {
        "settings": settings,
        "fields": [tagged(seed.fields, lost) for seed in space.seeds],
        "unsent": unsent,
        **stored.results(engine, ledger.samples, every_seed=True),
        "older": [stored.evaluation(each.told) for each in ledger.older],
        "in_play": sorted(engine.drawing.in_play),
        "recurring": sorted(ledger.recurring),
        "seeds": space.seeds,
        "sounds": {id_: b64encode(data).decode() for id_, data in sounds.items() if data},
        "rules": [
            {key: getattr(rule, key) for key in _OF_A_RULE}
            | {key: getattr(rule.traits, key) for key in _OF_ITS_CHECK}
            for rule in space.rules
        ],
        "tickets": [(n, t.plan.pair, t.plan.edits, t.first.guided) for n, t in tickets],
        "turns": [(n, t.turn.case.messages) for n, t in tickets if t.turn is not t.first],
        "shelves": [(key, space.requests.rounds[key], edits) for key, edits in shelves.items()],
        "requests": space.requests.state(),
        "awaited": sorted({space.seed_numbers[shelf[0]] for shelf in space.requests.open}),
        "asked": list(engine.asked.items()),
        "nearest": list(engine.nearest.items()),
        "purposes": [(n, t.plan.purpose) for n, t in tickets if t.plan.purpose != "search"],
        "failures": stored.knowledge(engine, engine.findings.kept, engine.causes.nodes, whole=True),
        "core_bytes": len(known),
        "cache_stamp": STAMP,
    }
    work = space.rng.getstate(), [getattr(*each) for each in _cached(engine)]
    notes = [(held.plan.note, held.own) for _, held in tickets]
    cache = tagged(work, set(), _RECORDS), engine.drawing.menus.state(), notes
    if lost:
        kinds = ", ".join(sorted(lost))
        warnings.warn(f"Seed fields of these types are restored as JSON: {kinds}.", stacklevel=3)
    body = stored.join(facts, known + stored.join(cache, core_cache))
    return _MAGIC + stored.NUMBER.pack(SNAPSHOT_VERSION) + zlib.compress(body, 1)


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
            (version,) = stored.NUMBER.unpack_from(saved, len(_MAGIC))
            require_version("This snapshot", version, SNAPSHOT_VERSION)
            facts, rest = stored.split(zlib.decompress(saved[len(_MAGIC) + stored.NUMBER.size :]))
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
            fields = {key: record[key] for key in _OF_ITS_CHECK if key in record}
            object.__setattr__(rule, "traits", replace(rule.traits, **fields))
        return rules

    def arguments(self, operators: Any, rules: Any, guard: Any) -> dict[str, Any]:
        """What was passed again, and for the rest what was saved."""
        then, saved = self.facts["settings"], self.rules()
        config = {name: untagged(each) for name, each in then.get("config", {}).items()}
        config = {name: each for name, each in config.items() if _is_plain(each)}
        operators = config.get("operators") if operators is None else operators
        guard, names = config.get("guard") if guard is None else guard, then["operators"]
        if then["own_operators"] and operators is None:
            raise InputError(f"Pass `operators=` again: {', '.join(names)}. Code is not saved.")
        if then["own_guard"] and guard is None:
            raise InputError("Pass `guard=` again. Code is not saved.")
        if then.get("repeats") and any(rule.traits.compares for rule in saved) and not rules:
            raise InputError("Pass `rules=` again: confirming needs their checks, which are code.")
        operators = names if operators is None else operators
        return {"operators": operators, "rules": rules or saved, "guard": guard}

    def require_same(self, rules: Sequence[Rule], settings: Mapping[str, Any]) -> None:
        then, ids = self.facts["settings"], [record["id"] for record in self.facts["rules"]]
        names, now = then["operators"], settings["options"]
        if [rule.id for rule in rules] != ids:
            raise InputError(f"This snapshot was made with the rules {', '.join(ids)}.")
        if settings["operators"] != names:
            raise InputError(f"This snapshot was made with the operators {', '.join(names)}.")
        was = then.get("options", now), then.get("options_now", now)
        for at, (options, *known) in enumerate(zip(now, *was, strict=True)):
            if options not in known:
                what = f"operator `{names[at]}`" if at < len(names) else "guard"
                raise InputError(
                    f"This snapshot was made with other options for the {what}, and has planned by "
                    "them. Pass it as it was, or start a new search."
                )

    def fill(self, engine: Engine) -> list[Candidate]:
        """With the cache, a new engine then goes on exactly as the saved one would.

        Returns the candidates that were made and never returned by `ask`.
        """
        facts, space, tickets = self.facts, engine.space, engine.tickets
        try:
            cache, core_cache = stored.split(self.cache) if self.cache else (None, None)
            engine.core.restore(self.known, core_cache)
        except ValueError as error:
            raise InputError(f"This snapshot cannot be read: {error}") from None
        has_causes = stored.take_knowledge(engine, facts.get("failures"))
        stored.take_results(engine, facts)
        older = (stored.read_evaluation(space, each) for each in facts.get("older", ()))
        engine.ledger.older = [Sample(told, {}) for told in older]
        engine.ledger.recurring.update(facts.get("recurring", ()))
        engine.drawing.in_play.update(facts.get("in_play", ()))
        for shelf, rounds, edits in facts["shelves"]:
            space.requests.shelves[tuple(shelf)] = list(read_edits(edits))
            space.requests.rounds[tuple(shelf)] = rounds
        space.requests.load(facts["requests"])
        engine.asked, engine.nearest = Counter(dict(facts["asked"])), dict(facts["nearest"])
        purposes = dict(facts.get("purposes", ()))
        for ticket, pair, edits, guided in facts["tickets"]:
            plan = Plan(pair, pair, read_edits(edits), purpose=purposes.get(ticket, "search"))
            tickets.hold(ticket, plan, guided)
        for ticket, messages in facts.get("turns", ()):
            tickets[ticket].go_on([*map(Message.of, messages)])
        if cache:
            _take_cache(engine, *cache)
        else:
            stored.move_on(engine, has_causes)
        # Requests that were out are made again, when their pairs are next selected.
        for seed in facts["awaited"]:
            engine.wake(seed)
        return [tickets[id_ % TURN].turn for id_ in facts.get("unsent", ())]


def _take_cache(engine: Engine, work: Any, menus: Any, notes: Any) -> None:
    rng, values = untagged(work, _RECORDS)
    engine.space.rng.setstate(rng)
    for (part, name), value in zip(_cached(engine), values, strict=True):
        setattr(part, name, value)
    engine.drawing.menus.load(menus)
    for held, (note, is_own) in zip(engine.tickets.values(), notes, strict=True):
        held.plan.note, held.own = note, is_own
