"""A regression case, and where one comes from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from fissure._run.runfile import RunFile
from fissure._types.cases import Case, Seed
from fissure._types.edits import Edit, Mode, fingerprint, render
from fissure._types.errors import InputError, suggest
from fissure._types.records import plain, short_digest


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
    """An input that once broke `rule`. One that a search found keeps its finding's id."""

    id: str
    rule: str
    seed: Seed
    edits: tuple[Edit, ...] = ()
    mode: Mode = "fuzz"
    origin: Mapping[str, Any] = field(default_factory=dict, hash=False)
    note: str = ""
    waiver: Waiver | None = None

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

    def with_own_id(self) -> SuiteCase:
        """For a case that no search has named."""
        name = short_digest((self.rule, self.content))
        return replace(self, id=name, seed=replace(self.seed, id=self.seed.id or name))


def cases_of_run(path: Path, only: Sequence[str] = ()) -> tuple[list[SuiteCase], list[str]]:
    """The findings that count, or those named, and a warning if a study's were left out."""
    with RunFile.open(path) as run:
        findings = run.findings()
        origin = {"source": "search", "run": path.name, "date": run.meta("created", "")[:10]}
    require_known(only, [finding.id for finding in findings], path)
    chosen = [f for f in findings if (f.id in only if only else f.counts)]
    cases = [
        SuiteCase(f.id, f.rule, f.seed, f.edits, f.mode, origin) for f in chosen if not f.study
    ]
    if not (apart := [finding for finding in chosen if finding.study]):
        return cases, []
    advice = "No single case shows a study's finding: `fissure run` repeats the study."
    if only:
        raise InputError(f"{path}: `{apart[0].id}` is from the study `{apart[0].study}`. {advice}")
    studies = ", ".join(dict.fromkeys(f"`{finding.study}`" for finding in apart))
    return cases, [
        f"Left out: {len(apart):,} of {len(chosen):,} findings, from {studies}. {advice}"
    ]


def case_from_production(seed: Seed, rule: str, mode: Mode, log: Path | None) -> SuiteCase:
    """What the app said after the user's last turn is dropped: that is what gets asked again."""
    spoken = [at for at, message in enumerate(seed.messages) if message.role == "user"]
    seed = replace(seed, id="", messages=seed.messages[: spoken[-1] + 1] if spoken else ())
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


def require_known(ids: Iterable[str], known: Sequence[str], path: Path) -> None:
    for name in ids:
        if name not in known:
            hint = suggest(name, known)
            hint = f" {hint}" if hint.startswith("Did") or len(known) <= 10 else ""
            raise InputError(f"{path} holds no case `{name}`.{hint}")
