"""The run file's format, and reading it. Every summary and report starts here, so all agree."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from fissure._calls.meter import ROLES
from fissure._types.cases import Seed
from fissure._types.edits import Edit
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding, Reproduced, Result
from fissure._types.job import Budget, SearchSettings
from fissure._types.messages import Audio, Document, Message
from fissure._types.records import dump
from fissure._types.replies import Reply
from fissure._types.rules import OUTCOMES, SEVERITIES, Severity, Verdict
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
_BY_BELIEF = ("confirmed", "flaky", "unchecked", "not_reproduced")
_STATUSES = ("pass", "fail", "not_applicable", "unscored")
_COLUMNS = "key, seed, edits, reply, verdicts, calls"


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


@dataclass(frozen=True, slots=True)
class RuleRecord:
    """A rule as a run file holds it. `judge` is what its judge recorded, such as an audit."""

    id: str
    text: str = ""
    severity: Severity = "medium"
    category: str | None = None
    stage: str | None = None
    threshold: float = 0.5
    judged: bool = False
    judge: dict[str, Any] = field(default_factory=dict)
    digest: str | None = None


class RunFile:
    def __init__(self, database: sqlite3.Connection, path: Path | None) -> None:
        self._database, self.path = database, path

    @classmethod
    def open(cls, path: str | Path) -> RunFile:
        return RunFile(connect(Path(path), writable=False), Path(path))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def rows(self, query: str, *values: Any) -> Iterator[Any]:
        try:
            yield from self._database.execute(query, values)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path} is damaged: {error}.") from None

    def meta(self, name: str, default: Any = None) -> Any:
        """`created`, `fissure`, `operators` and `target` describe the run."""
        row = next(self.rows("SELECT value FROM meta WHERE name = ?", name), None)
        return json.loads(row[0]) if row else default

    @cached_property
    def seeds(self) -> list[Seed]:
        rows = self.rows("SELECT seed FROM seeds ORDER BY number")
        return [read_seed(json.loads(seed)) for (seed,) in rows]

    def rules(self) -> list[RuleRecord]:
        return [RuleRecord(**record) for record in self.meta("rules")]

    def budget(self) -> Budget:
        return Budget(**self.meta("budget"))

    def settings(self) -> SearchSettings:
        return SearchSettings(**self.meta("search"))

    def config(self) -> Path | None:
        """The config that the run came from. It may have moved together with the run file."""
        places = self.meta("config")
        if not places or self.path is None:
            return None
        beside = self.path.resolve().parent / places["relative"]
        return beside.resolve() if beside.is_file() else Path(places["absolute"])

    def evaluations(self, purpose: str | None = None) -> Iterator[Evaluation]:
        """The finished evaluations, in the order sent, without holding them all in memory."""
        query = f"SELECT {_COLUMNS} FROM evaluations WHERE outcome IS NOT NULL"
        if purpose is None:
            rows = self.rows(f"{query} ORDER BY rowid")
        else:
            within = "AND key > ? || '/' AND key < ? || '0' ORDER BY rowid"
            rows = self.rows(f"{query} {within}", purpose, purpose)
        return map(self._evaluation, rows)

    def evaluation(self, key: str) -> Evaluation | None:
        query = f"SELECT {_COLUMNS} FROM evaluations WHERE key = ? AND outcome IS NOT NULL"
        return next(map(self._evaluation, self.rows(query, key)), None)

    def _evaluation(self, row: Any) -> Evaluation:
        key, seed, edits, reply, verdicts, calls = row
        return Evaluation(
            key,
            self.seeds[seed] if isinstance(seed, int) else read_seed(json.loads(seed)),
            read_edits(json.loads(edits)),
            Reply.from_record(json.loads(reply)),
            {rule: Verdict(**verdict) for rule, verdict in json.loads(verdicts).items()},
            calls,
        )

    def findings(self) -> list[Finding]:
        """The most believable first, then the worst, then the smallest."""
        rows = self.rows("SELECT finding FROM findings WHERE shown ORDER BY number")
        return sorted(
            (read_finding(text) for (text,) in rows),
            key=lambda f: (_BY_BELIEF.index(f.status), -SEVERITIES.index(f.severity), len(f.edits)),
        )

    def result(self) -> Result:
        spent, counts = self.meta("spent", {}), self.meta("counts", {})
        ending = self.meta("ending", {})
        rules = {
            rule.id: {s: counts.get("rules", {}).get(rule.id, {}).get(s, 0) for s in _STATUSES}
            for rule in self.rules()
        }
        return Result(
            seeds=next(self.rows("SELECT count(*) FROM seeds"))[0],
            calls={role: spent.get("calls", {}).get(role, 0) for role in ROLES},
            outcomes={name: counts.get("outcomes", {}).get(name, 0) for name in OUTCOMES},
            # A run that died never wrote its ending.
            stopped=ending.get("stopped", "interrupted"),
            reason=ending.get("reason", "The run was cut off."),
            findings=self.findings(),
            dollars=round(spent["dollars"], 10) if spent.get("priced") else None,
            tokens=spent.get("tokens") or None,
            seconds=spent.get("seconds", 0.0),
            rules=rules,
            unguided=Reproduced(*counts.get("unguided", ())),
            studies=self.meta("studies", {}),
            warnings=tuple(ending.get("warnings", ())),
            incomplete=ending.get("incomplete"),
            path=self.path,
        )


def config_of(path: Path) -> Path:
    """The config to resume a run with. The run file holds no copy, so that it holds no secret."""
    with RunFile.open(path) as run:
        config = run.config()
    if config is None:
        raise InputError(
            f"{path} was not started from a config. Resume it from Python, with what `fissure.run` "
            "was given:  fissure.resume(path, target=..., seeds=..., rules=...)"
        )
    if not config.is_file():
        raise InputError(
            f"{path}: its config, {config}, is gone. Name its new place with --config."
        )
    return config
