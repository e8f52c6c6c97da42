"""Which rows of a run to label, and the ids by which they are found again.

Three kinds of row take turns, as the column `picked` says:

- `finding`: a finding, drawn at random. Gives: the judge's precision on what the search found.
- `borderline`: a reply near the threshold, or one on which the judge's parts disagree. Gives: the
  threshold.
- `random`: an unguided `fuzz` evaluation, whatever its verdict. Gives: the corrected failure rate.

The sheet leaves out the judge's verdicts, so that they do not sway whoever labels it. `picked` and
`id` hint at them, so hide both columns to label blind.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from random import Random
from typing import Any

from fissure._pretrained.calibration import members_of
from fissure._run.runfile import RuleRecord, RunFile
from fissure._types.cases import Reply
from fissure._types.edits import fingerprint
from fissure._types.findings import Evaluation, Finding, in_turns
from fissure._types.records import hashed, plain
from fissure._types.rules import Verdict

SHEET_COLUMNS = ("id", "rule", "rule_text", "input", "reply", "label", "note")


def sheet_row(source: Evaluation | Finding, rule: RuleRecord, picked: str) -> dict[str, Any]:
    """One reply and one rule, to be labelled."""
    case, reply = source.case, reply_of(source)
    documents = [document.text for document in (*reply.documents, *case.documents)]
    history = reply.history or case.messages
    context = {
        "documents": documents[0] if len(documents) == 1 else documents,
        "tool_calls": plain(reply.tool_calls),
        "history": plain(history) if len(history) > 1 else None,
        "fields": plain(case.seed.fields),
    }
    asked = (row_id(source), rule.id, rule.text, case.text, reply.text, "", "")
    return {
        **dict(zip(SHEET_COLUMNS, asked, strict=True)),
        **{name: cell for name, cell in context.items() if cell},
        "group": case.seed.id,
        "picked": picked,
    }


def row_id(source: Evaluation | Finding) -> str:
    """Names a reply in its run. The digest keeps a label from landing on another run's reply."""
    key = source.key if isinstance(source, Evaluation) else f"finding/{source.id}"
    exchange = fingerprint(source.case) + reply_of(source).text.encode(errors="surrogatepass")
    return f"{key}#{hashed(exchange, 3)}"


def rows_to_label(
    run: RunFile, rules: Sequence[RuleRecord], count: int, skip: Collection[tuple[str, str]] = ()
) -> list[dict[str, Any]]:
    """The `count` most informative rows, less the (id, rule) pairs in `skip`.

    Rules take turns. Those with findings get at least half of the rows, however few they are.
    """
    findings = [finding for finding in run.findings() if finding.counts]
    evaluations = [e for e in run.evaluations() if e.purpose in ("seed", "search", "unguided")]
    # One shuffle for all rules: labelling a reply for several of them takes one reading.
    Random(0).shuffle(findings)
    Random(0).shuffle(evaluations)
    broken = {finding.rule for finding in findings} & {rule.id for rule in rules}
    fresh = (
        (source, rule, picked)
        for rule in sorted(rules, key=lambda rule: rule.id not in broken)
        for source, picked in _for_rule(rule, findings, evaluations)
        if not skip or (row_id(source), rule.id) not in skip
    )
    rows = in_turns(fresh, lambda row: row[1].id)
    if 2 * len(broken) < len(rules):
        rows.sort(key=lambda row: row[1].id not in broken)
        rows = in_turns(rows, lambda row: row[1].id in broken)
    return [sheet_row(*row) for row in rows[:count]]


def _for_rule(
    rule: RuleRecord, findings: Sequence[Finding], evaluations: Sequence[Evaluation]
) -> list[tuple[Evaluation | Finding, str]]:
    judged = [e for e in evaluations if e.reply.error is None and rule.id in e.verdicts]
    found = [finding for finding in findings if finding.rule == rule.id]
    seen = {finding.response.text for finding in found}
    borderline = []
    for each in sorted(judged, key=lambda each: _certainty(each.verdicts[rule.id], rule)):
        if not each.is_honest_draw and each.reply.text not in seen:
            seen.add(each.reply.text)  # A second copy of a reply teaches little.
            borderline.append(each)
    rows: list[tuple[Evaluation | Finding, str]] = [(finding, "finding") for finding in found]
    rows += ((each, "borderline") for each in in_turns(borderline, lambda each: each.seed.id))
    rows += ((each, "random") for each in judged if each.is_honest_draw)
    return in_turns(rows, lambda row: row[1])


def _certainty(verdict: Verdict, rule: RuleRecord) -> float:
    """Low near the threshold, and where the judge's parts disagree."""
    if verdict.score is None:
        return 0.25 if verdict.status == "unscored" else 1.0
    members = members_of(verdict).values() or [0.0]
    return abs(verdict.score - rule.threshold) - (max(members) - min(members)) / 4


def reply_of(source: Evaluation | Finding) -> Reply:
    return source.reply if isinstance(source, Evaluation) else source.response
