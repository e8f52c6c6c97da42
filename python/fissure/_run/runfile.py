"""Reading a run file. Every summary and report starts here, so all of them agree."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from fissure._calls.metering import ROLES
from fissure._run.schema import connect, read_edits, read_finding, read_seed
from fissure._types.cases import Seed
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding, Reproduced, Result
from fissure._types.job import Budget, SearchSettings
from fissure._types.replies import Reply
from fissure._types.rules import OUTCOMES, SEVERITIES, Severity, Verdict

_BY_BELIEF = ("confirmed", "flaky", "unchecked", "not_reproduced")
_STATUSES = ("pass", "fail", "not_applicable", "unscored")
_COLUMNS = "key, seed, edits, reply, verdicts, calls"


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
