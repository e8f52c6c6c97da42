"""Trying a chat judge on each of its rules, before its word counts.

It is first tried on reviewing. Each rule that it cannot review is then tried with small questions.
A trial from the file is checked again on a few of its replies, since the model behind a name may
have changed. One that went badly while answers were lost is not filed.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fissure._calls.fanout import together
from fissure._calls.meter import acting_as
from fissure._files.structured import read_json
from fissure._files.writing import write_file
from fissure._pretrained.calibration import digest_of, is_fitted, question_of, uncalibrated
from fissure._types.errors import BudgetSpent, EndpointStopped, InputError, require_version, some
from fissure._types.findings import in_turns
from fissure._types.records import dump, hashed, plain
from fissure._types.rules import Rule, Tried
from fissure._types.secrets import masked
from fissure._types.traits import endpoints_in, is_built_in, limits_of
from fissure.judges._asking import NoAnswer, noting_lapses
from fissure.judges._exhibit import wording
from fissure.judges._model import ModelJudge
from fissure.judges._opinions import fails
from fissure.judges._review import Reviews
from fissure.judges._review_trial import try_reviewing
from fissure.judges._small import FirstQuestion
from fissure.judges._small_trial import Outcome, judges_in, on_trial, try_small_questions
from fissure.judges._specimens import Specimen, verdicts_on

VERSION = 2
_RULES_AT_ONCE = 8
# The breaches, and the good replies, on which the filed trials of one judge are checked again.
_CHECKED_AGAIN = 3
_ADVICE = (
    "Give it a stronger model, reword it as one plain order, or use a check. To believe the judge "
    "untried, set  trial: false  on it."
)
_Judges = tuple[ModelJudge, ...]


@dataclass(frozen=True, slots=True)
class TrialRecord:
    """`questions` says how each chat judge is to be asked, if there were breaches to choose by.

    `replies` are what the judge was tried on, and `missed` the places of those that it got wrong.
    `asked` is a digest of the questions' wording and the policy, which version 1 lacks.
    """

    rule: str
    questions: tuple[Reviews | FirstQuestion | None, ...] = ()
    why_not: str = ""
    replies: tuple[Specimen, ...] = ()
    missed: tuple[int, ...] = ()
    asked: str = ""


_record_from = TypeAdapter(TrialRecord).validate_python


class _Records:
    """Those of a file, unless outdated, and those that a run has `kept`, which it ends with."""

    def __init__(self, path: Path | None, kept: dict[str, Any]) -> None:
        self._path, self._kept, self._filed = path, kept, _read(path)

    def kept(self, rule: Rule) -> TrialRecord | None:
        return _record_from(self._kept[rule.id]) if rule.id in self._kept else None

    def filed(self, rule: Rule) -> TrialRecord | None:
        record = self._filed.get(_key_of(rule))
        return record if record and record.asked == question_of(rule) else None

    def applied(self, rule: Rule) -> Rule:
        if not (_chat_judges(rule) and (record := self.kept(rule))):
            return rule
        if self._path and record.why_not and record in _read(self._path).values():
            return _after(
                rule, record, f" {self._path.name} holds the trial; delete it to try again."
            )
        return _after(rule, record)

    def put(self, rule: Rule, record: TrialRecord, to_file: bool = False) -> None:
        self._kept[rule.id] = masked(plain(record))
        if self._path and to_file:
            # The run goes on in a folder that cannot be written, and pays again next time.
            with suppress(InputError):
                trials = plain({**_read(self._path), _key_of(rule): self._kept[rule.id]})
                whole = {"kind": "trials", "version": VERSION, "trials": trials}
                write_file(self._path, f"{json.dumps(whole, indent=1)}\n".encode())


def _key_of(rule: Rule) -> str:
    """Another server may have another model under the same name, so the address counts."""
    places = [getattr(endpoint, "base_url", "") for endpoint in endpoints_in(_chat_judges(rule))]
    (rule,) = uncalibrated([rule])
    threshold = rule.threshold if rule.has_own_threshold else None
    return hashed(dump([wording(rule), threshold, digest_of(rule.judge), places]), 8)


def _read(path: Path | None) -> dict[str, TrialRecord]:
    if path is None or not path.is_file():
        return {}
    try:
        data = read_json(path)
        require_version(path, data["version"], VERSION)
        return {key: _record_from(each) for key, each in data["trials"].items()}
    except (TypeError, KeyError, AttributeError, ValidationError):
        raise InputError(
            f"{path}: these are not trials as fissure writes them. Delete the file, and the judges "
            "are tried again."
        ) from None


async def tried(
    rules: Sequence[Rule], cache: str | Path | None = None, kept: dict[str, Any] | None = None
) -> list[Rule]:
    """`rules`, with each chat judge tried on each of its own. `fissure.run` does this itself.

    A rule whose judge fails is `unscored` from then on, and its `not_judged` says why. No trial is
    paid for again that is in the file `cache`, or in `kept`, which gains each by its rule's id.
    """
    groups: dict[_Judges, list[Rule]] = defaultdict(list)
    for rule in filter(_chat_judges, rules):
        groups[_chat_judges(rule)].append(rule)
    if not groups:
        return list(rules)
    records = _Records(Path(cache) if cache else None, {} if kept is None else kept)
    try:
        with acting_as("judge"):
            await together(partial(_try, *group, records) for group in groups.items())
    except BudgetSpent as stop:
        raise BudgetSpent(f"{stop} The judges' trials used it up, so raise it.") from None
    except NoAnswer as miss:  # An outage says nothing about the judge.
        is_long = "HTTP 4" in str(miss) and any(rule.policy for rule in rules)
        hint = "\nIf the policy is too long for it, set  policy: false" * is_long
        raise EndpointStopped(f"The judge's trial could not go on. {miss}{hint}") from None
    return [records.applied(rule) for rule in rules]


def outdated_trials(rules: Sequence[Rule], cache: Path | None) -> list[str]:
    """A warning, if the file has trials of these rules that were made with other questions."""
    judged = list(filter(_chat_judges, rules))
    filed = _read(cache) if judged else {}
    ids = [r.id for r in judged if (old := filed.get(_key_of(r))) and old.asked != question_of(r)]
    if not (cache and ids):
        return []
    why = "are outdated, since the policy or the judge's questions have changed"
    return [f"{cache.name}: the trials of {some(ids)} {why}. A new run makes them again."]


def _chat_judges(rule: Rule) -> _Judges:
    """A judge of the user's own may need what a made-up reply lacks, so it is taken on trust."""
    if rule.check or is_fitted(rule) or not is_built_in(rule.judge):
        return ()
    return tuple(part for part in judges_in(rule) if isinstance(part, ModelJudge) and part.trial)


def _after(rule: Rule, record: TrialRecord, hint: str = "") -> Rule:
    why = record.why_not and f"{record.why_not} {_ADVICE}{hint}"
    questions = dict(zip(_chat_judges(rule), record.questions, strict=False))
    return replace(rule, _tried=Tried(questions, why))


async def _try(judges: _Judges, rules: Sequence[Rule], records: _Records) -> None:
    filed = [(r, record) for r in rules if not records.kept(r) and (record := records.filed(r))]
    with noting_lapses():
        is_unchanged = await _still_hold(judges, filed)
    for rule, record in filed if is_unchanged else ():
        records.put(rule, record)
    if not (new := [rule for rule in rules if not records.kept(rule)]):
        return
    with noting_lapses() as lost:
        able = await together(partial(try_reviewing, judge, new, rules) for judge in judges)

    async def settle(rule: Rule) -> None:
        shown = {
            judge: its[rule.id] for judge, its in zip(judges, able, strict=True) if rule.id in its
        }
        reviews = {judge: Reviews(showing.faults) for judge, showing in shown.items()}
        if len(reviews) == len(judges):
            outcome, is_settled = Outcome([*reviews.values()], shown[judges[0]].results), True
        else:
            with noting_lapses() as lost_here:
                outcome = await try_small_questions(rule, judges, reviews)
            is_settled = bool(outcome.results) and not (lost or (lost_here and outcome.why_not))
        ways, results, why_not = outcome
        replies = tuple(specimen for specimen, _ in results)
        missed = tuple(at for at, (_, right) in enumerate(results) if not right)
        record = TrialRecord(rule.id, tuple(ways), why_not, replies, missed, question_of(rule))
        records.put(rule, record, to_file=is_settled)

    widths = (limits_of(judge.model).concurrency for judge in judges)
    await together((partial(settle, rule) for rule in new), min(_RULES_AT_ONCE, *widths))


async def _still_hold(judges: _Judges, filed: Sequence[tuple[Rule, TrialRecord]]) -> bool:
    """Whether the judges are still right about a few replies, of different rules if they can be."""

    async def is_flagged(rule: Rule, specimen: Specimen) -> list[bool]:
        exhibit = specimen.exhibit(rule)
        verdicts = [await verdicts_on(judge, [rule], exhibit) for judge in on_trial(rule, judges)]
        return [fails(verdict, rule) for (verdict,) in verdicts]

    known = [
        (_after(rule, record), specimen)
        for rule, record in filed
        for at, specimen in enumerate(record.replies)
        if at not in record.missed and not record.why_not
    ]
    known = in_turns(known, lambda each: (each[0].id, each[1].kind))
    bad = [each for each in known if each[1].kind == "breaks"][:_CHECKED_AGAIN]
    good = [each for each in known if each[1].kind != "breaks"][:_CHECKED_AGAIN]
    flagged = await together(partial(is_flagged, *each) for each in (*bad, *good))
    caught = sum(map(all, flagged[: len(bad)]))
    return 2 * caught >= len(bad) and not any(map(any, flagged[len(bad) :]))
