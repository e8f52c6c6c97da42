"""`fissure dismiss`: saying that a bug or a finding is not one."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from fissure._audit.sheet import Question
from fissure._bugs.symptoms import symptom_of
from fissure._cli.terminal import say
from fissure._files.writing import locked
from fissure._reports.wording import counted, for_shell
from fissure._run.dismissals import VERSION, Dismissal, read_dismissals, write_dismissals
from fissure._run.runfile import RuleRecord, RunFile
from fissure._suites.suitefile import require_ids
from fissure._types.errors import InputError
from fissure._types.records import plain

_PATIENCE = 30.0


def configure_dismiss(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("id", metavar="ID", help="a bug's or a finding's")
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--reason", metavar="TEXT", help="why it is not one")
    either.add_argument("--undo", action="store_true", help="count it again")


def dismiss_command(args: argparse.Namespace) -> int:
    with RunFile.open(args.run) as run:
        path = run.dismissals_path()
        assert path is not None
        with locked(path, _PATIENCE):
            known = read_dismissals(path)
            if args.undo:
                kept = _without(known, args.id, run, path)
                write_dismissals(path, kept)
                say(f"`{args.id}` counts again.")
                return 0
            later = " and in later runs of its config" * bool(run.config())
            new = _dismissal(run, args.id, args.reason.strip())
            write_dismissals(path, [*(each for each in known if each.id != new.id), new])
    say(f"Dismissed {counted(len(new.findings), 'finding')} of `{new.rule}`, in this run{later}.")
    undo = for_shell("fissure", "dismiss", args.run, new.id, "--undo")
    say(f"It is kept in {path}. To take it back:  {undo}")
    return 0


def _without(known: Sequence[Dismissal], id_: str, run: RunFile, path: Path) -> list[Dismissal]:
    named = [finding for finding in run.findings(dismissed_too=True) if finding.id == id_]
    kept = [each for each in known if each.id != id_ and not any(map(each.covers, named))]
    if len(kept) == len(known):
        raise InputError(f"{path}: `{id_}` has not been dismissed.")
    return kept


def _dismissal(run: RunFile, id_: str, reason: str) -> Dismissal:
    if not reason:
        raise InputError("--reason is empty. Say why, for whoever reads it next.")
    findings = {finding.id: finding for finding in run.findings(dismissed_too=True)}
    bugs = {bug.id: bug for bug in run.bugs(list(findings.values()))}
    require_ids([id_], [*bugs, *findings], run.path or Path())
    bug = bugs.get(id_)
    example = bug.example if bug else findings[id_]
    rule = next((r for r in run.rules() if r.id == example.rule), RuleRecord(example.rule))
    record: dict[str, Any] = {
        "version": VERSION,
        **Question(example, rule, "finding").cells(),
        "id": id_,
        "label": "pass",
        "reason": reason,
        "date": date.today().isoformat(),
        "findings": list(bug.findings) if bug else [id_],
    }
    del record["note"]
    if rule.judged:
        record["quotes"] = sorted({findings[each].verdict.evidence for each in record["findings"]})
    # Chance, or having no edits, would cover failures that have nothing to do with this one.
    if bug and example.edits and example.shrunk and bug.cause.chance is None:
        record |= {"cause": plain(bug.cause), "symptom": list(symptom_of(example))}
    return Dismissal.from_record(record)
