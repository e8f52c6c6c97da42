"""The run file's format, and reading it. Every summary and report starts here, so all agree.

One SQLite file, with `application_id` `FISS` and its format in `user_version`. One process at a
time writes it, holding `RUN.lock`, and others may read it meanwhile. JSON columns are ASCII, with
known secrets masked.

A version 1 file has no stored bugs: its causes are learned as it is read. Version 3
adds `untested` to the ending, and `unread` and `lists_calls` to replies. Its `excused` are the
dismissed failures that the search took for passes, one for each seed and rule. A run `against`
an older target also has `old_evaluations`, and `compared`.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from fissure._calls.meter import ROLES
from fissure._files.writing import is_locked
from fissure._run.dismissals import (
    Dismissal,
    dismissal_of,
    dismissals_of,
    hidden_behind,
    read_dismissals,
)
from fissure._run.estimates import rates_of
from fissure._search.bugs.rereading import bugs_of
from fissure._search.holding import warnings_on
from fissure._types.cases import Reply, Seed
from fissure._types.edits import read_edits
from fissure._types.errors import InputError, require_version
from fissure._types.findings import BY_BELIEF, CRASH, Evaluation, Finding, Reproduced
from fissure._types.job import Budget, SearchSettings
from fissure._types.records import restored
from fissure._types.results import Bug, Change, Result
from fissure._types.rules import OUTCOMES, SEVERITIES, Severity, Verdict

FORMAT_VERSION = 3
APPLICATION_ID = 0x46495353  # "FISS"

# The target's evaluations, and under the same keys those of the old one that it is set against.
TABLE, OLD_TABLE = "evaluations", "old_evaluations"
_OF_AN_EVALUATION = """
    key TEXT NOT NULL UNIQUE, seed NOT NULL, edits TEXT NOT NULL,
    reply TEXT, calls INTEGER, verdicts TEXT, outcome TEXT
"""
TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE seeds (number INTEGER PRIMARY KEY, seed TEXT NOT NULL);
-- A row is written before its call is sent, gains `reply`, and then `verdicts` and `outcome`.
-- `seed` is a number in `seeds`, or the JSON of a seed that a study brought.
CREATE TABLE {TABLE} ({_OF_AN_EVALUATION});
CREATE TABLE {OLD_TABLE} ({_OF_AN_EVALUATION});
CREATE TABLE journal (chunk BLOB NOT NULL);
-- A failure that is not `shown` waits behind another of its pair, or turned out to be the same.
CREATE TABLE findings (
    number INTEGER PRIMARY KEY, shown INTEGER NOT NULL, settled INTEGER NOT NULL,
    finding TEXT NOT NULL
);
"""
_STATUSES = ("pass", "fail", "not_applicable", "unscored")
_ALWAYS_THERE = ("rules", "search", "budget")
_TO_MAKE = "Name what  fissure run --out RUN  wrote. With no --out, it is under runs/."
_SO_FAR = "The run is still going. This is what it has found so far."
_STILL_GOING: dict[str, Any] = {"stopped": "running", "reason": _SO_FAR, "warnings": [_SO_FAR]}
# The latest evaluations that causes are learned from, for findings that no stored bug explains.
_EVIDENCE = 3000
_COLUMNS = "key, seed, edits, reply, verdicts, calls"


def connect(path: Path) -> sqlite3.Connection:
    """Opens an existing run file."""
    if not path.is_file():
        raise InputError(f"{path}: no such run file. {_TO_MAKE}")
    # Never read-only by choice: after a crash, even a reader has to recover the log.
    database = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
    try:
        (application,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION_ID:
            raise InputError(f"{path} is not a fissure run file. {_TO_MAKE}")
        require_version(path, version, FORMAT_VERSION)
    except BaseException as error:
        database.close()
        if not isinstance(error, sqlite3.Error | UnicodeError):
            raise
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise InputError(f"{path} is in use by another fissure process.") from None
        said = f"{path} does not open as a fissure run file: {error}. {_TO_MAKE}"
        raise InputError(said) from None
    return database


def _read_seed(text: str) -> Seed:
    return restored(Seed, json.loads(text))


def read_finding(text: str) -> Finding:
    return restored(Finding, json.loads(text))


@dataclass(frozen=True, slots=True)
class RuleRecord:
    """A rule as a run file holds it. `judge` is what its judge recorded, such as an audit.

    It `expects` one answer of every seed, or the one in each seed's `expects_field`.
    """

    id: str
    text: str = ""
    severity: Severity = "medium"
    category: str | None = None
    stage: str | None = None
    threshold: float = 0.5
    judged: bool = False
    judge: dict[str, Any] = field(default_factory=dict)
    digest: str | None = None
    when: dict[str, Any] | None = None
    expects: str | None = None
    expects_field: str | None = None


class RunFile:
    """`live` says that a run is writing to it."""

    def __init__(self, database: sqlite3.Connection, path: Path | None, live: bool = False) -> None:
        self._database, self.path, self.live = database, path, live

    @classmethod
    def open(cls, path: str | Path) -> RunFile:
        path = Path(path)
        with RunFile(connect(path), path, is_locked(path)).closed_on_error() as run:
            # One transaction, so that all reads show one moment of a live run.
            run._database.execute("BEGIN")
            run.require_sound()
            return run

    def require_sound(self) -> None:
        (verdict,) = next(self.rows("PRAGMA quick_check(1)"))
        if verdict != "ok" or any(self.meta(name) is None for name in _ALWAYS_THERE):
            raise self._damaged("a part of it is missing")

    @contextmanager
    def closed_on_error(self) -> Iterator[Self]:
        try:
            yield self
        except BaseException:
            self.close()
            raise

    def _damaged(self, cause: object) -> InputError:
        return InputError(f"{self.path} is damaged: {cause}. Restore a copy, or start a new run.")

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def rows(
        self, query: str, *values: Any, read: Callable[..., Any] | None = None
    ) -> Iterator[Any]:
        """Each row, or what `read` makes of its columns."""
        try:
            # Not `yield from`, which would close the cursor when the database may be gone.
            for row in self._database.execute(query, values):
                yield read(*row) if read else row
        except (sqlite3.DatabaseError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise error if isinstance(error, InputError) else self._damaged(error) from None

    def meta(self, name: str, default: Any = None) -> Any:
        query = "SELECT value FROM meta WHERE name = ?"
        return next(self.rows(query, name, read=json.loads), default)

    @cached_property
    def seeds(self) -> list[Seed]:
        return list(self.rows("SELECT seed FROM seeds ORDER BY number", read=_read_seed))

    def rules(self) -> list[RuleRecord]:
        return [RuleRecord(**record) for record in self.meta("rules")]

    def budget(self) -> Budget:
        return Budget(**self.meta("budget"))

    def settings(self) -> SearchSettings:
        stored = self.meta("search")
        return SearchSettings(**{key: stored[key] for key in stored.keys() - {"aim"}})

    def config(self, name: str = "config") -> Path | None:
        """The config that the run came from. It may have moved together with the run file."""
        places = self.meta(name)
        if not places or self.path is None:
            return Path(places["absolute"]) if places else None
        beside = self.path.resolve().parent / places["relative"]
        return beside.resolve() if beside.is_file() else Path(places["absolute"])

    def evaluations(self, purpose: str | None = None) -> Iterator[Evaluation]:
        """The finished evaluations, in the order sent, without holding them all in memory."""
        if purpose is None:
            return self.evaluations_where("outcome IS NOT NULL")
        within = "outcome IS NOT NULL AND key > ? || '/' AND key < ? || '0'"
        return self.evaluations_where(within, purpose, purpose)

    def evaluation(self, key: str) -> Evaluation | None:
        return next(self.evaluations_where("key = ? AND outcome IS NOT NULL", key), None)

    def evaluations_where(
        self, condition: str, *values: Any, table: str = TABLE
    ) -> Iterator[Evaluation]:
        """One that is not finished has no verdicts, and perhaps an empty reply."""
        query = f"SELECT {_COLUMNS} FROM {table} WHERE {condition} ORDER BY rowid"
        for each in self.rows(query, *values, read=self._evaluation):
            if table == TABLE and self.compares:
                old = self.evaluations_where("key = ?", each.key, table=OLD_TABLE)
                each = replace(each, old=next(old, None))
            yield each

    @cached_property
    def compares(self) -> bool:
        return self.meta("against") is not None

    def _evaluation(
        self, key: str, seed: int | str, edits: str, reply: str, verdicts: str, calls: int
    ) -> Evaluation:
        return Evaluation(
            key,
            self.seeds[seed] if isinstance(seed, int) else _read_seed(seed),
            read_edits(json.loads(edits)),
            Reply.from_record(json.loads(reply or "{}")),
            {rule: Verdict(**verdict) for rule, verdict in json.loads(verdicts or "{}").items()},
            calls,
        )

    def dismissals_path(self) -> Path | None:
        """Beside the config, so that all its runs share them, or with none beside the run."""
        config = self.config()
        if config and config.parent.is_dir():
            return dismissals_of(config)
        return self.path and self.path.with_name(f"{self.path.name}.dismissed.jsonl")

    @property
    def dismissals(self) -> list[Dismissal]:
        path = self.dismissals_path()
        known = read_dismissals(path) if path else []
        return [dismissal.among(self.meta("bugs", ())) for dismissal in known]

    def findings(self, dismissed_too: bool = False) -> list[Finding]:
        """In the one order of all outputs: the most believable, the worst, the smallest."""
        query = "SELECT finding FROM findings WHERE shown ORDER BY number"
        found, dismissals = list(self.rows(query, read=read_finding)), self.dismissals
        if dismissals and self.meta("searches") and not self.compares:
            failures = self.evaluations_where("outcome = 'fail'")
            if hidden := list(hidden_behind(found, failures, dismissals)):
                found = list({finding.id: finding for finding in (*found, *hidden)}.values())
        if excused := self.meta("excused"):
            ids = {finding.id for finding in found}
            found += (f for f in map(read_finding, excused.values()) if f.id not in ids)
        if self.compares:
            # Elsewhere the two differ by chance, for all that is known.
            worse = {id_ for bug in self.meta("bugs", ()) for id_ in bug["findings"]}
            crashes = [f for f in found if f.rule == CRASH and not f.other]
            found = [replace(f, upheld=True) for f in found if f.id in worse] + crashes
        return sorted(
            (f for f in found if dismissed_too or not dismissal_of(f, dismissals)),
            key=lambda f: (BY_BELIEF.index(f.status), -SEVERITIES.index(f.severity), len(f.edits)),
        )

    def bugs(self, findings: Sequence[Finding]) -> list[Bug]:
        """Under the causes that the search had last learned. Version 1 stored none."""
        by_id, known = {finding.id: finding for finding in findings}, []
        for record in self.meta("bugs", ()):
            if example := next((by_id[id_] for id_ in record["findings"] if id_ in by_id), None):
                known.append(restored(Bug, record, example=example))
        latest = "outcome IS NOT NULL AND rowid > (SELECT max(rowid) FROM evaluations) - ?"
        evidence = partial(self.evaluations_where, latest, _EVIDENCE)
        return bugs_of(findings, known, evidence, {rule.id: rule.when for rule in self.rules()})

    def every_bug(self) -> dict[str, Bug]:
        """By id, the dismissed ones too. Those that reports show win an id that both have."""
        lists = self.findings(dismissed_too=True), self.findings()
        return {bug.id: bug for findings in lists for bug in self.bugs(findings)}

    def result(self) -> Result:
        spent, counts = self.meta("spent", {}), self.meta("counts", {})
        ending = _STILL_GOING if self.live else self.meta("ending", {})
        rules = {
            rule.id: {s: counts.get("rules", {}).get(rule.id, {}).get(s, 0) for s in _STATUSES}
            for rule in self.rules()
        }
        # Version 1 says only which rules never passed or failed.
        coverage = {rule: None if n["pass"] + n["fail"] else 0 for rule, n in rules.items()}
        every, dismissals = self.findings(dismissed_too=True), self.dismissals
        dismissed = {f.id: why.reason for f in every if (why := dismissal_of(f, dismissals))}
        findings = [finding for finding in every if finding.id not in dismissed]
        # Which rules stand broken depends on the dismissals, and so is known only now.
        broken = {finding.rule for finding in findings if finding.counts}
        untested = {r: why for r, why in ending.get("untested", {}).items() if r not in broken}
        return Result(
            dismissed=dismissed,
            not_judged=self.meta("not_judged", {}),
            seeds=next(self.rows("SELECT count(*) FROM seeds"))[0],
            calls={role: spent.get("calls", {}).get(role, 0) for role in ROLES},
            outcomes={name: counts.get("outcomes", {}).get(name, 0) for name in OUTCOMES},
            # A run that died never wrote its ending.
            stopped=ending.get("stopped", "interrupted"),
            reason=ending.get("reason", "The run was cut off."),
            findings=findings,
            bugs=self.bugs(findings),
            dollars=round(spent["dollars"], 10) if spent.get("priced") else None,
            tokens=spent.get("tokens") or None,
            seconds=spent.get("seconds", 0.0),
            rules=rules,
            coverage=coverage | counts.get("provoked", {}),
            journey=counts.get("journey", {}),
            unguided=Reproduced(*counts.get("unguided", ())),
            rates=rates_of(self.evaluations("unguided")),
            studies=self.meta("studies", {}),
            warnings=(*ending.get("warnings", ()), *warnings_on(untested)),
            untested=untested,
            incomplete=ending.get("incomplete"),
            path=self.path,
            **self._compared(),
        )

    def _compared(self) -> dict[str, Any]:
        if not (stored := self.meta("compared")):
            return {}
        query = "SELECT finding FROM findings WHERE shown"
        fixed = {f.id: f for f in self.rows(query, read=read_finding) if f.fixed}
        return {
            "comparison": {rule: Change(**each) for rule, each in stored["rules"].items()},
            "all_rules": Change(**stored["whole"]),
            "fixed": [
                restored(Bug, bug, example=fixed[bug["findings"][0]])
                for bug in stored["fixed"]
                if bug["findings"][0] in fixed
            ],
        }
