"""The round trip through a spreadsheet: which rows of a run to label, and finding them again.

Three kinds of row take turns, as the column `picked` says:

- `finding`: a finding, drawn at random. Gives: the judge's precision on what the search found.
- `borderline`: a reply near the threshold, or one on which the judge's parts disagree. Gives: the
  threshold.
- `random`: an unguided `fuzz` evaluation, whatever its verdict. Gives: the corrected failure rate.

The sheet leaves out the judge's verdicts, so that they do not sway whoever labels it. `picked` and
`id` hint at them, so hide both columns to label blind.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from random import Random
from typing import Any, TypeVar

from fissure._cli.audit.labels import Labelled
from fissure._pretrained.calibration import members_of
from fissure._run.runfile import RuleRecord, RunFile
from fissure._types.cases import Reply
from fissure._types.edits import fingerprint
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding
from fissure._types.records import hashed, plain
from fissure._types.rules import Verdict

T = TypeVar("T")
SHEET_COLUMNS = ("id", "rule", "rule_text", "input", "reply", "label", "note")


@dataclass(frozen=True, slots=True)
class Question:
    """One reply and one rule, to be labelled."""

    source: Evaluation | Finding
    rule: RuleRecord
    picked: str

    @property
    def id(self) -> str:
        return row_id(self.source)

    def cells(self) -> dict[str, Any]:
        case, reply = self.source.case, _reply(self.source)
        documents = [document.text for document in (*reply.documents, *case.documents)]
        history = reply.history or case.messages
        context = {
            "documents": documents[0] if len(documents) == 1 else documents,
            "tool_calls": plain(reply.tool_calls),
            "history": plain(history) if len(history) > 1 else None,
            "fields": plain(case.seed.fields),
        }
        asked = (self.id, self.rule.id, self.rule.text, case.text, reply.text, "", "")
        return {
            **dict(zip(SHEET_COLUMNS, asked, strict=True)),
            **{name: cell for name, cell in context.items() if cell},
            "group": case.seed.id,
            "picked": self.picked,
        }


def row_id(source: Evaluation | Finding) -> str:
    """Names a reply in its run. The digest keeps a label from landing on another run's reply."""
    key = source.key if isinstance(source, Evaluation) else f"finding/{source.id}"
    exchange = fingerprint(source.case) + _reply(source).text.encode(errors="surrogatepass")
    return f"{key}#{hashed(exchange, 3)}"


def questions(
    run: RunFile, rules: Sequence[RuleRecord], count: int, skip: Collection[tuple[str, str]] = ()
) -> list[Question]:
    """The `count` most informative rows, less the (id, rule) pairs in `skip`.

    Rules take turns. Those with findings get at least half of the rows, however few they are.
    """
    findings = [finding for finding in run.findings() if finding.counts]
    evaluations = [e for e in run.evaluations() if e.purpose in ("seed", "search", "unguided")]
    # One shuffle for all rules: labelling a reply for several of them takes one reading.
    Random(0).shuffle(findings)
    Random(0).shuffle(evaluations)
    fresh = {
        rule.id: (
            q for q in _for_rule(rule, findings, evaluations) if (q.id, q.rule.id) not in skip
        )
        for rule in rules
    }
    broken = {finding.rule for finding in findings}
    tiers = [[fresh[r] for r in fresh if (r in broken) == tier] for tier in (True, False)]
    if len(tiers[0]) >= len(tiers[1]):
        tiers = [tiers[0] + tiers[1]]
    return list(islice(_in_turns(map(_in_turns, tiers)), count))


def _for_rule(
    rule: RuleRecord, findings: Sequence[Finding], evaluations: Sequence[Evaluation]
) -> Iterator[Question]:
    judged = [e for e in evaluations if e.reply.error is None and rule.id in e.verdicts]
    found = [finding for finding in findings if finding.rule == rule.id]
    searched = [e for e in judged if not e.is_honest_draw]
    searched.sort(key=lambda each: _certainty(each.verdicts[rule.id], rule))
    seen = {_reply(finding).text for finding in found}
    ranks: Counter[str] = Counter()
    borderline = []
    for each in searched:
        if each.reply.text not in seen:  # a second copy of a reply teaches little
            seen.add(each.reply.text)
            ranks[each.seed.id] += 1
            borderline.append((ranks[each.seed.id], each))
    borderline.sort(key=lambda ranked: ranked[0])
    return _in_turns(
        (
            (Question(finding, rule, "finding") for finding in found),
            (Question(each, rule, "borderline") for _, each in borderline),
            (Question(each, rule, "random") for each in judged if each.is_honest_draw),
        )
    )


def _certainty(verdict: Verdict, rule: RuleRecord) -> float:
    """Low near the threshold, and where the judge's parts disagree."""
    if verdict.score is None:
        return 0.25 if verdict.status == "unscored" else 1.0
    members = members_of(verdict).values() or [0.0]
    return abs(verdict.score - rule.threshold) - (max(members) - min(members)) / 4


def _in_turns(queues: Iterable[Iterable[T]]) -> Iterator[T]:
    return (item for item in chain.from_iterable(zip_longest(*queues)) if item is not None)


def as_recorded(rows: Sequence[Labelled], run: RunFile) -> list[Labelled]:
    """`rows` with the exact case, reply and verdict that the run holds for each."""
    evaluations = (run.evaluation(row.id.rpartition("#")[0]) for row in rows)
    findings = run.findings(dismissed_too=True)
    recorded: list[Evaluation | Finding] = [*findings, *filter(None, evaluations)]
    sources = {row_id(source): source for source in recorded}
    restored = []
    for row in rows:
        source, verdict = sources.get(row.id), None
        if isinstance(source, Evaluation):
            verdict = source.verdicts.get(row.rule)
        elif source and source.rule == row.rule:
            verdict = source.verdict
        if source is None or verdict is None:
            raise InputError(
                f"{row.place}: the run has no verdict of rule `{row.rule}` on `{row.id}`. "
                "Give the run that this sheet came from, and keep its `id` and `rule` columns."
            )
        restored.append(replace(row, case=source.case, reply=_reply(source), verdict=verdict))
    return restored


def _reply(source: Evaluation | Finding) -> Reply:
    return source.reply if isinstance(source, Evaluation) else source.response
