"""`fissure dismiss`: saying that a bug or a finding is not one."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from fissure._cli.audit.sheet import sheet_row
from fissure._cli.options import add_shared
from fissure._cli.terminal import say
from fissure._files.writing import locked
from fissure._reports.wording import counted, for_shell
from fissure._run.dismissals import (
    VERSION,
    Dismissal,
    content_of,
    read_dismissals,
    shown_by,
    write_dismissals,
)
from fissure._run.runfile import RuleRecord, RunFile
from fissure._run.suites.suitefile import require_ids
from fissure._search.bugs.likeness import WrongReply, are_freely_worded, variations
from fissure._stats.intervals import wilson
from fissure._types.causes import Cause
from fissure._types.errors import InputError, some
from fissure._types.findings import Finding
from fissure._types.records import plain
from fissure._types.results import Bug

_PATIENCE = 30.0
_MOST_READ, _MOST_ADDED = 2000, 8


def configure_dismiss(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "run")
    parser.add_argument("id", metavar="ID", help="a bug's or a finding's")
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--reason", metavar="TEXT", help="why it is not one")
    either.add_argument("--undo", action="store_true", help="count it again")


def dismiss_command(args: argparse.Namespace) -> int:
    with RunFile.open(args.run) as run:
        if args.undo:
            say(undismiss(run, args.id))
            return 0
        *said, where = dismiss(run, args.id, args.reason.strip())
    undo = for_shell("fissure", "dismiss", args.run, args.id, "--undo")
    say("\n".join((*said, f"{where} To take it back:  {undo}")))
    return 0


def dismiss(run: RunFile, id_: str, reason: str) -> list[str]:
    """Says what it did, and last where that is kept."""
    with _editing(run) as (path, known):
        new, left = _dismissals(run, id_, reason)
        write_dismissals(path, [*(old for old in known if not _is_replaced(old, new)), *new])
    later = " and in later runs and replays of its config" * bool(run.config())
    count, rules = sum(len(each.findings) for each in new), some(f"`{each.rule}`" for each in new)
    return [
        f"Dismissed {counted(count, 'finding')} of {rules}, in this run{later}.",
        *[f"Still counted, as the reply is wrong in another way: {some(left)}."] * bool(left),
        f"It is kept in {path}.",
    ]


def undismiss(run: RunFile, id_: str) -> str:
    with _editing(run) as (path, known):
        named = [finding for finding in run.findings(dismissed_too=True) if finding.id == id_]
        kept = [each for each in known if each.id != id_ and not any(map(each.covers, named))]
        if len(kept) == len(known):
            raise InputError(f"{path}: `{id_}` has not been dismissed.")
        write_dismissals(path, kept)
    return f"`{id_}` counts again."


@contextmanager
def _editing(run: RunFile) -> Iterator[tuple[Path, list[Dismissal]]]:
    path = run.dismissals_path()
    assert path is not None
    with locked(path, _PATIENCE):
        yield path, read_dismissals(path)


def _is_replaced(old: Dismissal, new: Sequence[Dismissal]) -> bool:
    """An earlier one of the same id may be about another wrong reply."""
    same = (each for each in new if (each.id, each.rule) == (old.id, old.rule))
    return any({*old.replies} <= {*each.replies} for each in same)


def _dismissals(run: RunFile, id_: str, reason: str) -> tuple[list[Dismissal], list[str]]:
    """One for each rule, and the ids of those of a bug's findings that they do not cover."""
    if not reason:
        raise InputError("--reason is empty. Say why, for whoever reads it next.")
    findings = {finding.id: finding for finding in run.findings(dismissed_too=True)}
    bugs = run.every_bug()
    require_ids([id_], [*bugs, *findings], run.path or Path())
    bug = bugs.get(id_)
    held = [findings[each] for each in (bug.findings if bug else [id_])]
    by_rule = {one.rule: [each for each in held if each.rule == one.rule] for one in held}
    new = [_dismissal(run, id_, reason, own, bug) for own in by_rule.values()]
    return new, [f.id for f in held if not any(f.id in each.findings for each in new)]


def _dismissal(
    run: RunFile, id_: str, reason: str, held: Sequence[Finding], bug: Bug | None
) -> Dismissal:
    example, chance = held[0], bug.cause.chance if bug else None
    rule = next((r for r in run.rules() if r.id == example.rule), RuleRecord(example.rule))
    # One that was not narrowed down may fail for another of its edits.
    replies = _replies(run, [f for f in held if f.shrunk or not example.shrunk], rule)
    covered = [f.id for f in held if WrongReply.of(f, rule.judged).is_like(replies)]
    record: dict[str, Any] = {
        "version": VERSION,
        **sheet_row(example, rule, "finding"),
        "id": id_,
        "label": "pass",
        "reason": reason,
        "date": date.today().isoformat(),
        "findings": covered,
        "replies": plain(replies),
        **({"judged": True} if rule.judged else {}),
    }
    del record["note"]
    if bug and chance is not None:
        seen = len(bug.findings)
        record["no_pattern_up_to"] = wilson(seen, seen / (chance or 1))[1]
        return Dismissal.from_record(record)
    if seeds := [content_of(f.seed) for f in held if f.id in covered and not f.edits]:
        record["seeds"] = seeds
    # Having no edits, or a guess among idle ones, would cover failures that are another matter.
    if bug and bug.cause != Cause() and (bug.example.shrunk or bug.rate):
        record["cause"] = plain(bug.cause)
    return Dismissal.from_record(record)


def _replies(run: RunFile, findings: Sequence[Finding], rule: RuleRecord) -> list[WrongReply]:
    """Those of the findings, and others of the run's that show how much such a reply varies."""
    replies = [*dict.fromkeys(WrongReply.of(finding, rule.judged) for finding in findings)]
    example, repeats, others = findings[0], list[WrongReply](), list[WrongReply]()
    for sent in islice(run.evaluations_where("outcome = 'fail'"), _MOST_READ):
        if sent.status(rule.id) == "fail":
            wrong = WrongReply.of(shown_by(sent, example), rule.judged)
            is_repeat = (sent.seed.id, sent.edits) == (example.seed_id, example.edits)
            (repeats if is_repeat else others).append(wrong)
    if are_freely_worded(repeats):
        replies += repeats[:_MOST_ADDED]
    return [*dict.fromkeys((*replies, *variations(replies, [*repeats, *others])[:_MOST_ADDED]))]
