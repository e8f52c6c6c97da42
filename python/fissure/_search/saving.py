"""The two stored forms of a search: a snapshot of its state, and a journal of its events."""

from __future__ import annotations

import json
import struct
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from fissure._search.engine import Engine
from fissure._search.mcts import Mcts
from fissure._search.space import Edits
from fissure._search.strategy import Plan
from fissure._types.cases import Seed
from fissure._types.edits import Edit
from fissure._types.errors import InputError
from fissure._types.messages import Audio
from fissure._types.records import dump

SNAPSHOT_VERSION = 1
_MAGIC = b"fissure search\n"
_NUMBER = struct.Struct("<I")


def _join(header: Any, core: bytes) -> bytes:
    text = dump(header).encode()
    return _NUMBER.pack(len(text)) + text + core


def _split(joined: bytes) -> tuple[Any, bytes]:
    end = _NUMBER.size + _NUMBER.unpack_from(joined)[0]
    return json.loads(joined[_NUMBER.size : end]), joined[end:]


def _edits(records: Iterable[Any]) -> Edits:
    return tuple(map(Edit.from_record, records))


def write_snapshot(engine: Engine, settings: dict[str, Any]) -> bytes:
    """The magic line, the version, then JSON and the core's bytes, compressed with a checksum."""
    space = engine.space
    header = {
        "settings": settings,
        "seeds": space.seeds,
        "sounds": {
            seed.id: b64encode(seed.audio.data).decode()
            for seed in space.seeds
            if seed.audio and seed.audio.data
        },
        "rules": [
            {key: getattr(rule, key) for key in ("id", "text", "goal", "threshold", "secret")}
            for rule in space.rules
        ],
        "rng": space.rng.getstate(),
        "strategy": engine.strategy.state(),
        "tickets": [
            (
                ticket,
                held.plan.pair,
                held.plan.edits,
                held.plan.note,
                held.own,
                held.candidate.guided,
            )
            for ticket, held in engine.tickets.items()
        ],
        "shelves": [
            (shelf, space.requests.rounds[shelf], edits)
            for shelf, edits in space.requests.shelves.items()
        ],
        "requests": space.requests.state(),
        "awaited": sorted({engine.seed_numbers[shelf[0]] for shelf in space.requests.open}),
        "asked": list(engine.asked.items()),
        "nearest": list(engine.nearest.items()),
    }
    body = zlib.compress(_join(header, engine.core.snapshot()), 1)
    return _MAGIC + _NUMBER.pack(SNAPSHOT_VERSION) + body


def read_snapshot(saved: bytes) -> tuple[Any, bytes]:
    if not isinstance(saved, bytes | bytearray) or not saved.startswith(_MAGIC):
        raise InputError("These are not the bytes of a `Search.snapshot()`.")
    try:
        (version,) = _NUMBER.unpack_from(saved, len(_MAGIC))
        if version != SNAPSHOT_VERSION:
            raise InputError(f"This snapshot has version {version}. Upgrade fissure to read it.")
        return _split(zlib.decompress(saved[len(_MAGIC) + _NUMBER.size :]))
    except (zlib.error, struct.error) as error:
        raise InputError(f"This snapshot is damaged or cut short: {error}") from None


def seeds_in(header: Any) -> list[Seed]:
    """A recording given as bytes is no part of a seed's JSON, so it is put back here."""
    seeds = []
    for record in header["seeds"]:
        if "audio" in record:
            sound = header["sounds"].get(record["id"])
            record["audio"] = replace(Audio.of(record["audio"]), data=sound and b64decode(sound))
        seeds.append(Seed.of(record))
    return seeds


def load_snapshot(engine: Engine, header: Any) -> None:
    space = engine.space
    version, state, gauss = header["rng"]
    space.rng.setstate((version, tuple(state), gauss))
    for shelf, rounds, edits in header["shelves"]:
        space.requests.shelves[tuple(shelf)] = list(_edits(edits))
        space.requests.rounds[tuple(shelf)] = rounds
    space.requests.load(header["requests"])
    engine.strategy.load(header["strategy"])
    for ticket, pair, edits, note, own, guided in header["tickets"]:
        engine.hold(ticket, Plan(pair, pair, _edits(edits), note=note), own, guided)
    engine.asked, engine.nearest = Counter(dict(header["asked"])), dict(header["nearest"])
    # Requests that were out are made again, when their pairs are next selected.
    for seed in header["awaited"]:
        for rule in range(len(space.rules)):
            engine.core.mark(seed * len(space.rules) + rule, "wake")


class Journal:
    """A search's events, in chunks, for a run file.

    Replaying applies recorded paths, digests, features and results. It never selects and calls
    no operator, so a later release can resume the run however it is tuned.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._written = 0

    def replay(
        self, chunks: Iterable[bytes], recall: Callable[[int], tuple[Edits, bool] | None]
    ) -> None:
        """Applies earlier chunks, if any, and starts recording.

        `recall` gives an open ticket's edits and whether it was guided, or None if it was never
        written down. Then it was never sent either, and is cancelled.
        """
        engine, core = self._engine, self._engine.core
        for chunk in chunks:
            try:
                (steps, supplies), events = _split(chunk)
                core.replay(events)
            except (ValueError, struct.error) as error:
                raise InputError(f"The run file's journal is damaged: {error}") from None
            self._steps().extend(steps)
            for shelf, edits in supplies:
                engine.space.requests.shelve(tuple(shelf), _edits(edits))
        self._written, engine.supplies = len(self._steps()), []
        core.take_journal()
        if core.issued:
            # The operators must not start over, and propose all that has been tried.
            engine.space.rng.seed(engine.space.rng.random() + core.issued)
        for ticket, pair, unchanged in core.open_tickets():
            if known := ((), True) if unchanged else recall(ticket):
                engine.hold(ticket, Plan(pair, pair, known[0]), own=False, guided=known[1])
            else:
                core.tell(ticket, [])

    def take(self) -> bytes | None:
        """What has happened since the last chunk."""
        engine = self._engine
        events = engine.core.take_journal()
        if not events:
            return None
        steps, self._written = self._steps()[self._written :], len(self._steps())
        supplies, engine.supplies = engine.supplies, []
        return _join((steps, supplies), events)

    def _steps(self) -> list[str]:
        strategy = self._engine.strategy
        return strategy.steps if isinstance(strategy, Mcts) else []
