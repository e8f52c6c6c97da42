"""The run file's format. `docs/architecture.md` describes it; every JSON column is ASCII."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fissure._types.cases import Seed
from fissure._types.edits import Edit
from fissure._types.errors import InputError
from fissure._types.findings import Finding, Reproduced
from fissure._types.messages import Audio, Document, Message
from fissure._types.records import dump
from fissure._types.replies import Reply
from fissure._types.rules import Verdict
from fissure._types.secrets import redact

FORMAT_VERSION = 1
APPLICATION_ID = 0x46495353  # "FISS"

TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE seeds (number INTEGER PRIMARY KEY, seed TEXT NOT NULL);
-- A row is written before its call is sent, gains `reply`, and then `verdicts` and `outcome`.
-- `seed` is a number in `seeds`, or the JSON of a seed that a study brought.
CREATE TABLE evaluations (
    key TEXT NOT NULL UNIQUE, seed NOT NULL, edits TEXT NOT NULL,
    reply TEXT, calls INTEGER, verdicts TEXT, outcome TEXT
);
CREATE TABLE journal (chunk BLOB NOT NULL);
-- A failure that is not `shown` waits behind another of its pair, or turned out to be the same.
CREATE TABLE findings (
    number INTEGER PRIMARY KEY, shown INTEGER NOT NULL, settled INTEGER NOT NULL,
    finding TEXT NOT NULL
);
"""


def connect(path: Path, *, writable: bool) -> sqlite3.Connection:
    """Opens an existing run file. A writer keeps every other process out until it closes."""
    if not path.is_file():
        raise InputError(f"{path}: no such run file.")
    # Never read-only by choice: after a crash, even a reader has to recover the log.
    database = sqlite3.connect(path, timeout=0.3, isolation_level=None, check_same_thread=False)
    try:
        if writable:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.executescript("BEGIN EXCLUSIVE; COMMIT")
        (application,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION_ID:
            raise InputError(f"{path} is not a fissure run file.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this fissure reads up to "
                f"{FORMAT_VERSION}. Upgrade fissure."
            )
    except BaseException as error:
        database.close()
        if not isinstance(error, sqlite3.Error):
            raise
        if is_locked(error):
            raise InputError(f"{path} is in use by another fissure process.") from None
        raise InputError(f"{path} does not open as a fissure run file: {error}.") from None
    return database


def is_locked(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def stored(value: Any) -> str:
    """JSON with secrets masked, inside strings only, so that it stays JSON."""
    text = dump(value)
    return text if redact(text) == text else dump(_masked(json.loads(text)))


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def read_seed(record: Mapping[str, Any]) -> Seed:
    return Seed(
        record["id"],
        tuple(map(Message.of, record["messages"])),
        record.get("fields", {}),
        Document.many(record.get("documents")),
        Audio.of(record["audio"]) if "audio" in record else None,
    )


def read_edits(records: Any) -> tuple[Edit, ...]:
    return tuple(map(Edit.from_record, records))


def read_finding(text: str) -> Finding:
    record = json.loads(text)
    return Finding(
        **{
            **record,
            "seed": read_seed(record["seed"]),
            "edits": read_edits(record["edits"]),
            "found_edits": read_edits(record.get("found_edits", ())),
            "response": Reply.from_record(record["response"]),
            "baseline": Reply.from_record(record["baseline"]) if "baseline" in record else None,
            "verdict": Verdict(**record["verdict"]),
            "reproduced": Reproduced(**record.get("reproduced", {})),
        }
    )
