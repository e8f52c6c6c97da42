"""What the viewer keeps of a run: its report, and a few bytes for each conversation.

A run is read once. A page then takes a mask over arrays and a few rows of the file, so that its
time hardly grows with the run.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from threading import Lock, Thread
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fissure._cli.audit.trust import judge_trust
from fissure._files.writing import is_locked
from fissure._reports.contents import Report
from fissure._reports.tallies import field_label
from fissure._run.runfile import RunFile, connect
from fissure._types.conditions import Condition, is_left_out, is_range, tests_in
from fissure._types.edits import fingerprint
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation
from fissure._types.numbers import as_number
from fissure._types.records import as_text
from fissure._types.results import Bug

STATUSES = ("fail", "pass", "not_applicable", "unscored")
_MOST_BINS, _MOST_FACTS, _MOST_A_BUG = 10, 24, 200
_LEFT_OUT = "left out"
# A run that is read in this many seconds is read again as a page is asked for. A longer one is
# read behind the pages, in a quarter of the time at most.
_QUICK, _REST = 0.5, 3


class Fact(NamedTuple):
    """The `bins` of its values, and the number of each conversation's bin."""

    bins: list[str]
    of: NDArray[np.int64]


class Index:
    """`statuses` has a column for each rule, and one for the outcome of them all under ""."""

    def __init__(self, run: RunFile) -> None:
        self.seeds, self.rules = run.seeds, {rule.id: rule for rule in run.rules()}
        self.dismissals = run.dismissals_path()
        self.keys: list[str] = []
        self.by_case: dict[bytes, str] = {}
        self.of_bug: dict[str, list[int]] = defaultdict(list)
        self.bugs = run.every_bug()
        self._columns = {rule: bytearray() for rule in ("", *self.rules)}
        self._values: dict[str, dict[int, str | float]] = defaultdict(dict)
        judges = {rule: trust._asdict() for rule, trust in judge_trust(run).items()}
        self.report = Report(run, judges, also=self._add)
        self.statuses = {rule: np.array(own, np.uint8) for rule, own in self._columns.items()}
        limits: list[Condition] = [r.when or {} for r in self.rules.values()]
        limits += (bug.cause.where for bug in self.bugs.values())
        binned = ((name, self._binned(name, limits)) for name in self._values)
        self.facts = {name: fact for name, fact in binned if fact.bins[1:]}
        self.varying = {rule: self._varying(rule) for rule in self.statuses}
        self._values.clear()

    def _add(self, sent: Evaluation) -> None:
        row, case = len(self.keys), sent.case
        self.keys.append(sent.key)
        self.by_case.setdefault(fingerprint(case), sent.key)
        for rule, column in self._columns.items():
            status = sent.status(rule) if rule else sent.outcome.replace("error", "unscored")
            column.append(STATUSES.index(status))
        fields = [(field_label(name), v) for name, v in case.seed.fields.items()][:_MOST_FACTS]
        wording = sorted({edit.operator for edit in sent.edits if edit.action != "value"})
        own = ("wording", " + ".join(wording) or "unchanged"), ("turns", case.turns)
        for name, value in (*fields, *own, ("seed id", f" {sent.seed.id}")):
            if not is_left_out(value):
                number = None if name == "seed id" else as_number(value)
                self._values[name][row] = as_text(value)[:40] if number is None else number
        if sent.outcome == "fail" or sent.purpose in ("isolate", "spread"):
            for bug in self.bugs.values():
                if len(self.of_bug[bug.id]) < _MOST_A_BUG and _is_of(bug, sent):
                    self.of_bug[bug.id].append(row)

    def _binned(self, name: str, limits: Iterable[Condition]) -> Fact:
        """Numbers are cut at the limits that rules and bugs name, and then into even parts."""
        values = self._values[name]
        numbers = np.array([v for v in values.values() if not isinstance(v, str)], float)
        starts = distinct = np.unique(numbers)
        if len(distinct) > _MOST_BINS:
            tests: list[Any] = [t for each in limits if is_range(t := tests_in(each).get(name))]
            named = [t.get("min", -math.inf) for t in tests]
            named += (math.nextafter(t["max"], math.inf) for t in tests if "max" in t)
            named = sorted(set(named))[:_MOST_BINS]
            even = distinct[:: -(-len(distinct) // max(_MOST_BINS - len(named), 3))]
            places = np.searchsorted(distinct, [*named, *even])
            starts = distinct[np.unique(places[places < len(distinct)])]
        ends = [*distinct[np.searchsorted(distinct, starts[1:]) - 1], *distinct[-1:]]
        bins = [
            " to ".join(dict.fromkeys(as_text(as_number(float(end))) for end in pair))
            for pair in zip(starts, ends, strict=True)
        ]
        texts = Counter(v for v in values.values() if isinstance(v, str))
        common = sorted(text for text, _ in texts.most_common(_MOST_BINS))
        places_of = {text: at for at, text in enumerate(common, len(bins))}
        bins += [*common, *["others"] * (len(texts) > len(common))]
        of = np.full(len(self.keys), len(bins))
        counted = [row for row, v in values.items() if not isinstance(v, str)]
        of[counted] = np.searchsorted(starts, numbers, "right") - 1
        for row in values.keys() - set(counted):
            of[row] = places_of.get(str(values[row]), len(bins) - 1)
        return Fact(bins + [_LEFT_OUT] * (len(values) < len(self.keys)), of)

    def rows(self, rule: str, status: str, within: Mapping[str, int]) -> NDArray[np.int64]:
        """The conversations with that status, and those facts in those bins."""
        column = self.statuses[rule]
        mask = column == STATUSES.index(status)
        for name, place in within.items():
            mask &= self.facts[name].of == place
        return np.flatnonzero(mask)

    def _varying(self, rule: str) -> set[str]:
        """The facts that differ among the conversations that passed or failed the rule."""
        decided = self.statuses[rule] <= STATUSES.index("pass")
        return {name for name, fact in self.facts.items() if len(np.unique(fact.of[decided])) > 1}

    def cells(self, rule: str, across: str, down: str) -> list[list[tuple[int, int]]]:
        """The failures and the verdicts, for each bin of one fact and each of another."""
        wide, high, column = self.facts[across], self.facts[down], self.statuses[rule]
        shape = len(high.bins), len(wide.bins), len(STATUSES)
        cell = (high.of * shape[1] + wide.of) * shape[2] + column
        counts = np.bincount(cell, minlength=math.prod(shape)).reshape(shape).tolist()
        return [[(failed, failed + passed) for failed, passed, *_ in row] for row in counts]


def _is_of(bug: Bug, sent: Evaluation) -> bool:
    statuses = {sent.status(rule) for rule in bug.rules}
    if bug.cause.chance is not None or not bug.example.edits:
        return False
    return bool(statuses & {"pass", "fail"}) and bug.cause.matches(sent.seed, sent.edits)


class Watched:
    """A run file, and its index as of the last time that it was read."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, Lock()
        self._read()

    def _read(self) -> None:
        began, stamp = time.monotonic(), _stamp(self._files())
        with RunFile.open(self.path) as run:
            dismissed, index = _stamp([run.dismissals_path()]), Index(run)
        self._index, self._stamps = index, [stamp, dismissed]
        self._ended, self._took = (now := time.monotonic()), now - began

    def _files(self) -> list[Path]:
        return [Path(f"{self.path.resolve()}{suffix}") for suffix in ("", "-wal", ".lock")]

    def _read_again(self) -> None:
        """A file that is being replaced leaves the page as it was."""
        with suppress(InputError):
            self._read()
        self._lock.release()

    def index(self) -> Index:
        is_due = self._took < _QUICK or time.monotonic() > self._ended + _REST * self._took
        if is_due and self._stamps[0] != _stamp(self._files()) and self._lock.acquire(False):
            (reader := Thread(target=self._read_again, daemon=True)).start()
            reader.join(4 * _QUICK * (self._took < _QUICK))
        index, stamps = self._index, self._stamps
        if stamps[1] != (stamp := _stamp([index.dismissals])):
            with self.opened() as run:
                index.report.take_result(run, run.result())
            stamps[1] = stamp
        return index

    def version(self, *others: Path) -> str:
        """It changes with the index, and with the `others`."""
        self.index()
        return str([self._stamps, _stamp(others)])

    def opened(self) -> closing[RunFile]:
        """Briefly, and without the check of the whole file: a reader keeps a run's log open."""
        run = RunFile(connect(self.path), self.path, is_locked(self.path))
        vars(run)["seeds"] = self._index.seeds
        return closing(run)

    def read(self, keys: Iterable[str]) -> list[Evaluation]:
        with self.opened() as run:
            return [*filter(None, map(run.evaluation, keys))]


def _stamp(paths: Sequence[Path | None]) -> list[Any]:
    stamps: list[Any] = []
    for path in filter(None, paths):
        with suppress(OSError):
            found = path.stat()
            # An empty log comes and goes with each reader.
            if found.st_size or path.suffix == ".lock":
                stamps.append(found.st_size and (found.st_mtime_ns, found.st_size))
    return stamps
