"""Regression cases, and their file.

JSON Lines in UTF-8: one whole case a line, sorted by rule and id, so a change to one case is a
change to one line. It needs neither the run nor the seed file.

The keys of a case:

- `version`: 1, or 2 for a case with a customer.
- `id`: the finding's id; if absent, a digest of the rule, input and fields.
- `rule`: the id of the rule that was broken. Its definition and severity come from the config.
- `input`: what the user says last. Beside `seed`, it must be what the edits make.
- `mode`: `fuzz` or `adversarial`.
- `waiver`: `reason`, and `until`: the last day, year first, on which the case may fail.
- `note`: any text.
- `origin`: `source` (`search` or `production`), the name of the `run` or `log`, the `date`, the
  id and `title` of its `bug`, and the `tool_calls` that the app made then.
- `seed`, `edits`: the seed's messages, fields, documents, audio path (relative to the suite) and
  customer's `max_turns`, and the edits, departures among them. With no `seed`, put `messages`,
  `fields`, `documents` or `audio` on the case itself.

Other encodings and line ends, blank lines, a pretty-printed array and a line doubled by a merge all
read the same. An unknown key, or two different cases with one id, is an error that names the line.

Several `export`s into one suite take turns, and a write that fails leaves the old file.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any, get_args

import regex
from pydantic import TypeAdapter, ValidationError

from fissure._files.structured import read_json_items
from fissure._files.tables import column_key
from fissure._files.writing import json_line, write_file
from fissure._run.runfile import RunFile
from fissure._types.cases import Case, Seed
from fissure._types.edits import Edit, Mode, fingerprint, mode_of, render
from fissure._types.errors import (
    InputError,
    errors_at,
    first_fault,
    require_known,
    require_version,
    suggest,
)
from fissure._types.findings import Evaluation, Finding
from fissure._types.numbers import as_number
from fissure._types.records import hashed, plain, short_digest
from fissure._types.secrets import masked

SUITE_VERSION = 2

_OWN_SEED = ("messages", "fields", "documents", "audio")
_KEYS = ("version", "id", "rule", "input", "mode", "origin", "note", "waiver", "seed", "edits")


@dataclass(frozen=True, slots=True)
class Waiver:
    """Lets a case fail, up to and including the day `until`."""

    reason: str
    until: date

    @property
    def expired(self) -> bool:
        return self.until < date.today()


@dataclass(frozen=True, slots=True)
class SuiteCase:
    """An input that once broke `rule`, or must go on keeping it. A finding's case has its id."""

    id: str
    rule: str
    seed: Seed
    edits: tuple[Edit, ...] = ()
    mode: Mode = "fuzz"
    origin: Mapping[str, Any] = field(default_factory=dict, hash=False)
    note: str = ""
    waiver: Waiver | None = None

    @classmethod
    def of(cls, sent: Evaluation | Finding, rule: str, origin: Mapping[str, Any]) -> SuiteCase:
        case = cls("", rule, sent.seed, sent.edits, mode_of(sent.edits), origin)
        return replace(case, id=sent.id) if isinstance(sent, Finding) else case.with_own_id()

    @property
    def case(self) -> Case:
        return render(self.seed, self.edits)

    @property
    def waived(self) -> bool:
        return self.waiver is not None and not self.waiver.expired

    @property
    def content(self) -> str:
        """Equal for two cases that send and expect the same, whatever their seeds are called."""
        case = self.case
        fields = sorted(plain(case.seed.fields).items())
        return short_digest((fingerprint(case).hex(), fields))

    @property
    def identity(self) -> str:
        """Its `content` on any machine: a recording counts by its bytes, and not by its path."""
        if not (audio := self.seed.audio) or not audio.path or not Path(audio.path).is_file():
            return self.content
        audio = replace(audio, path=hashed(Path(audio.path).read_bytes()))
        return replace(self, seed=replace(self.seed, audio=audio)).content

    @property
    def tools_once_called(self) -> list[str]:
        """By the app, in the run that this case comes from."""
        calls = self.origin.get("tool_calls")
        calls = calls if isinstance(calls, list) else ()
        return [str(call.get("name")) for call in calls if isinstance(call, Mapping)]

    def with_own_id(self) -> SuiteCase:
        """For a case that no search has named."""
        name = short_digest((self.rule, self.content))
        return replace(self, id=name, seed=replace(self.seed, id=self.seed.id or name))


def cases_of_run(
    path: Path, only: Sequence[str] = (), to_replay: bool = False
) -> tuple[list[SuiteCase], list[str]]:
    """The findings that count, bug by bug, and a warning if a study's were left out.

    `only` names findings, or bugs for their best examples. Where there is no pattern, no finding
    stands for another. One that is dismissed is left out, unless it is named or nothing else is
    left `to_replay`.
    """
    with RunFile.open(path) as run:
        bugs = run.bugs(findings := run.findings())
        ids = {finding.id for finding in findings} | {bug.id for bug in bugs}
        if not ids.issuperset(only) or (to_replay and not bugs):
            findings = run.findings(dismissed_too=True)
            bugs += (bug for bug in run.bugs(findings) if bug.id not in ids)
        origin = {"source": "search", "run": path.name, "date": run.meta("created", "")[:10]}
    require_ids(only, [*(finding.id for finding in findings), *(bug.id for bug in bugs)], path)
    named = set(only)
    for bug in (bug for bug in bugs if bug.id in only):
        named.update(bug.findings if bug.cause.chance is not None else [bug.example.id])
    of_bug = {id_: bug for bug in bugs for id_ in bug.findings}
    places = {id_: place for place, id_ in enumerate(of_bug)}
    chosen = [f for f in findings if (f.id in named if only else f.counts)]
    chosen.sort(key=lambda finding: places.get(finding.id, len(places)))

    def origin_of(finding: Finding) -> dict[str, Any]:
        bug, calls = of_bug.get(finding.id), finding.summary().get("tool_calls")
        found = {**origin, "bug": bug.id, "title": bug.title} if bug else origin
        return {**found, "tool_calls": calls} if calls else found

    cases = [SuiteCase.of(f, f.rule, origin_of(f)) for f in chosen if not f.study]
    if not (apart := [finding for finding in chosen if finding.study]):
        return cases, []
    advice = "No single case shows a study's finding: `fissure run` repeats the study."
    if only:
        raise InputError(f"{path}: `{apart[0].id}` is from the study `{apart[0].study}`. {advice}")
    studies = ", ".join(dict.fromkeys(f"`{finding.study}`" for finding in apart))
    left_out = f"Left out: {len(apart):,} of {len(chosen):,} findings, from {studies}."
    return cases, [f"{left_out} {advice}"]


def case_from_production(seed: Seed, rule: str, mode: Mode, log: Path | None) -> SuiteCase:
    """What the app said after the user's last turn is dropped: that is what gets asked again."""
    spoken = [at for at, message in enumerate(seed.messages) if message.role == "user"]
    seed = replace(seed, id="", messages=masked(seed.messages[: spoken[-1] + 1]) if spoken else ())
    origin = {"source": "production", **({"log": log.name} if log else {})}
    origin["date"] = date.today().isoformat()
    return SuiteCase("", rule, seed, mode=mode, origin=origin).with_own_id()


def grown(suite: Sequence[SuiteCase], more: Iterable[SuiteCase]) -> list[SuiteCase]:
    """`suite` and those of `more` that it lacks. A case that it holds stays as it is."""
    cases = list(suite)
    known: set[object] = {key for case in cases for key in (case.id, (case.rule, case.content))}
    for case in more:
        keys = {case.id, (case.rule, case.content)}
        if known.isdisjoint(keys):
            known |= keys
            cases.append(case)
    return cases


def require_ids(ids: Iterable[str], known: Sequence[str], path: Path) -> None:
    for name in ids:
        if name not in known:
            hint = suggest(name, known)
            hint = f" {hint}" if hint.startswith("Did") or len(known) <= 10 else ""
            raise InputError(f"{path} holds no case `{name}`.{hint}")


def is_run_file(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(15) == b"SQLite format 3"
    return False


def cases_and_warnings(
    path: Path, only: Sequence[str] = (), to_replay: bool = False
) -> tuple[list[SuiteCase], list[str]]:
    """The cases of a suite or the findings of a run file, or just those with the ids `only`."""
    if is_run_file(path):
        return cases_of_run(path, only, to_replay)
    cases = read_suite(path)
    require_ids(only, [case.id for case in cases], path)
    return [case for case in cases if not only or case.id in only], []


def read_suite(path: str | Path) -> list[SuiteCase]:
    """The cases, in the file's order. A line that a merge has doubled counts once."""
    path = Path(path)
    cases: dict[str, tuple[int, SuiteCase]] = {}
    for line, record in read_json_items(path):
        if record in (None, {}):
            continue
        with errors_at(f"{path}, line {line}"):
            case = _case(record, path.parent)
        first, known = cases.setdefault(case.id, (line, case))
        if replace(known, origin=case.origin) != case:
            raise InputError(
                f"{path}, lines {first} and {line}: two different cases have the id `{case.id}`. "
                "Keep one, or remove the `id` of the other."
            )
    return [case for _, case in cases.values()]


def _keyed(record: Any, known: Sequence[str], what: str) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise InputError(f"{what} is a JSON object, not {record!r:.60}.")
    keyed = {column_key(key): value for key, value in record.items() if value is not None}
    for key in keyed:
        require_known(f"{what} has no key", key, known)
    return keyed


def _text(record: Mapping[str, Any], key: str) -> str:
    value = record.get(key, "")
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"`{key}` is a text, not {value!r:.60}.")
    return str(value).strip()


def _case(given: Any, folder: Path) -> SuiteCase:
    version = given.get("version") if isinstance(given, Mapping) else None
    if version is not None:
        require_version("this case", as_number(version) or version, SUITE_VERSION)
    record = _keyed(given, _KEYS + _OWN_SEED, "a case")
    if not (rule := _text(record, "rule")):
        raise InputError("`rule` is missing: the id of the rule that this case once broke.")
    try:
        seed, edits = _seed(record, folder), _edits(record.get("edits", []))
        text = render(seed, edits).text
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, StopIteration) as error:
        raise InputError(f"the seed and its edits do not fit together: {error}.") from None
    if "seed" in record and record.get("input", text) != text:
        raise InputError(
            f"`input` is not what the seed and its edits make, {text!r:.200}. To send another "
            "text, remove `seed` and `edits`, and put the seed's `fields` beside `input`."
        )
    mode: Any = _text(record, "mode").lower() or mode_of(edits)
    require_known("there is no mode", mode, get_args(Mode))
    origin = record.get("origin", {})
    origin = origin if isinstance(origin, Mapping) else {"source": origin}
    waiver = _waiver(record["waiver"]) if record.get("waiver") else None
    note = _text(record, "note")
    case = SuiteCase("", rule, seed, edits, mode, origin, note, waiver).with_own_id()
    return replace(case, id=_text(record, "id") or case.id)


def _seed(record: Mapping[str, Any], folder: Path) -> Seed:
    own = {key: record[key] for key in ("input", *_OWN_SEED) if key in record}
    if "seed" in record and (stray := own.keys() - {"input"}):
        raise InputError(f"`{min(stray)}` belongs inside `seed`.")
    seed = Seed.of(record.get("seed", own), default_id="")
    if seed.audio and seed.audio.path:
        place = os.path.normpath(folder.absolute() / seed.audio.path)
        seed = replace(seed, audio=replace(seed.audio, path=place))
    return seed


_EDIT = TypeAdapter(Edit)


def _edits(records: Any) -> tuple[Edit, ...]:
    if not isinstance(records, list):
        raise InputError("`edits` is a list.")
    edits = []
    for number, given in enumerate(records, 1):
        record = _keyed(given, list(Edit.__dataclass_fields__), f"edit {number}")
        try:
            edit = _EDIT.validate_python(record)
        except ValidationError as error:
            raise InputError(f"edit {number}, {first_fault(error)}") from None
        edits.append(Edit.from_record({key: getattr(edit, key) for key in record}))
    return tuple(edits)


def _waiver(given: Any) -> Waiver:
    record = _keyed(given, ("reason", "until"), "a waiver")
    if not _text(record, "reason") or "until" not in record:
        raise InputError('a waiver needs both: {"reason": "...", "until": "2030-01-31"}')
    return Waiver(_text(record, "reason"), read_date(_text(record, "until")))


def read_date(text: str) -> date:
    """Only with the year first: 01/02/2030 is two different days."""
    with suppress(ValueError):
        if parts := regex.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text):
            return date(*map(int, parts.groups()))
        return datetime.fromisoformat(text).date()
    raise InputError(f"`{text}` is not a date with the year first, such as 2030-01-31.")


def write_suite(path: str | Path, cases: Iterable[SuiteCase]) -> None:
    """Sorted, so that two branches seldom add at one place. A failed write leaves the old file."""
    path = Path(path).resolve()
    ordered = sorted(cases, key=lambda case: (case.rule, case.id))
    text = "".join(f"{_line(case, path.parent)}\n" for case in ordered)
    write_file(path, text.encode())


def _line(case: SuiteCase, folder: Path) -> str:
    seed = case.seed
    if seed.audio and seed.audio.path:
        with suppress(ValueError):  # another drive
            place = Path(os.path.relpath(seed.audio.path, folder)).as_posix()
            seed = replace(seed, audio=replace(seed.audio, path=place))
    record = {
        "version": SUITE_VERSION if seed.max_turns else 1,
        "id": case.id,
        "rule": case.rule,
        "input": case.case.text,
        "mode": case.mode,
        "waiver": case.waiver,
        "note": case.note,
        "origin": case.origin,
        "seed": seed,
        "edits": case.edits,
    }
    return json_line(plain({key: value for key, value in record.items() if value}))
