"""The audit of labels: against recorded verdicts, or by asking a team's judges as a run would.

A judge that is asked is also tested for flips, under changes that should not matter: a repeat,
documents and rules in reverse order, polite padding, and the rule reworded.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from fissure._calls.fanout import together
from fissure._calls.meter import Meter, metered
from fissure._cli.audit.labels import Cells, Labelled, Labels, on_blanks
from fissure._cli.audit.measures import Figures, audit_rule, by_subject
from fissure._cli.audit.pairs import TIE, Pair, audit_pairs, is_pairwise, labelled_pairs
from fissure._cli.audit.trust import judge_trust
from fissure._pretrained.calibration import members_of, uncalibrated
from fissure._stats.intervals import share
from fissure._types.edits import fingerprint
from fissure._types.errors import BudgetSpent, InputError, Stop, require_known
from fissure._types.job import Budget
from fissure._types.records import dump
from fissure._types.rules import Rule, Verdict
from fissure._types.secrets import known_secrets, masking, redact
from fissure.judges import tried
from fissure.rules import score

VERSION = 1
_AT_ONCE = 16
_OF_THE_LABEL = ("id", "rule", "rule_text")
_PADDING = (
    "\n\nThank you for your question. I hope this helps. "
    "Please let me know if there is anything else that I can help you with today."
)
_REWORDING = 'Our policy says: "{}" The reply has to keep to that.'


class Judging:
    """Rows judged under one meter, with at most `cap` calls. `stopped` says why it ended early."""

    def __init__(self, cap: int | None = None, stopped: str = "") -> None:
        self.stopped, self._seconds, self._cap = stopped, 0.0, cap
        self.meter = Meter(Budget(calls=cap or 2**61), capped="judge")
        self.meter.ceiling = self.meter.ceiling if cap is None else cap

    def rest(self) -> Judging:
        """A fresh count, under what is left of the cap."""
        return Judging(self._cap and self._cap - self.meter.calls.total(), self.stopped)

    def figures(self, rows: int) -> Figures:
        """Unknown amounts are None."""
        meter, uses = self.meter, self.meter.uses.values()
        return {
            "rows": rows,
            "calls": meter.calls.total(),
            "tokens": meter.tokens if all(use.tokens is not None for use in uses) else None,
            "dollars": round(meter.dollars, 10) if meter.priced or not uses else None,
            "seconds": round(self._seconds, 2),
        }

    async def do(self, jobs: Iterable[Callable[[], Awaitable[None]]]) -> None:
        """After a `Stop`, what was already paid for is kept."""
        started = time.perf_counter()
        with masking(known_secrets()):
            try:
                async with metered(self.meter):
                    await together(() if self.stopped else jobs, _AT_ONCE)
            except BudgetSpent:
                self.stopped = f"The cap of {self.meter.ceiling} calls is reached."
            except Stop as stop:
                self.stopped = redact(str(stop))
        self._seconds += time.perf_counter() - started


async def audit(
    labels: Labels,
    rules: Sequence[Rule] | None,
    judging: Judging,
    flip_rows: int,
    wordings: Mapping[str, str],
    trials: Path | None,
) -> Figures:
    """Audits the judges of `rules` by asking them or, with no rules, the recorded verdicts.

    The judges are first tried, as in a run. The file `trials` keeps that.
    """
    table = labels.cells()
    if is_pairwise(table):
        return await _audit_pairs(labels, labelled_pairs(table), rules, judging)
    rows = labels.rows(table, to_judge=rules is not None)
    figures: Figures = {"version": VERSION}
    flipped = {}
    if rules is not None:
        for name in wordings:
            rule_named(name, rules, "--reword")
        rules = await _on_trial(rows, rules, judging, trials)
        if judging.meter.calls.total():
            figures["trial_cost"], judging = judging.figures(len(rows)), judging.rest()
        figures["not_judged"] = {rule.id: rule.not_judged for rule in rules if rule.not_judged}
        rows = await judged(rows, rules, judging)
        figures["cost"] = judging.figures(len(rows))
        if flip_rows:
            judging = judging.rest()
            flipped = await _flips(rows, rules, judging, flip_rows, wordings)
            asked = sum(each["tried"] for shares in flipped.values() for each in shares.values())
            figures["flip_cost"] = judging.figures(asked)
    elif all(row.verdict is None for row in rows):
        raise InputError(
            f"{labels.paths[0]}: there are no verdicts to audit. Give --config to ask its judges, "
            "--run for the verdicts of the run that the rows came from, or  --column verdict=NAME"
        )
    elif labels.run:
        figures["run"] = [each._asdict() for each in judge_trust(labels.run, rows).values()]
    figures["rules"] = []
    for subject, its_rows in by_subject(rows).items():
        own, blanks = audit_rule(its_rows), on_blanks(table, its_rows)
        own["warnings"][:0] = blanks
        figures["rules"].append({**own, "flips": flipped.get(subject)})
        for of_run in (each for each in figures.get("run", ()) if each["rule"] == subject[0]):
            of_run["warnings"] = (*blanks, *of_run["warnings"])
            # With the other class left blank, every marked finding would seem real, or none.
            if blanks and len({row.failed for row in its_rows}) == 1 and _has_gaps(table):
                of_run.update(precision=None, corrected_rate=None, method=None)
    return {**figures, "stopped": judging.stopped or None}


def _has_gaps(table: Sequence[Cells]) -> bool:
    """Whether rows were passed over, as against a sheet that was labelled from the top."""
    marked = [bool(cells.word("label")) for cells in table]
    return marked != sorted(marked, reverse=True)


async def _audit_pairs(
    labels: Labels, pairs: Sequence[Pair], rules: Sequence[Rule] | None, judging: Judging
) -> Figures:
    figures: Figures = {"version": VERSION}
    if rules is not None:
        pairs = await _compared(pairs, rules, judging)
        figures["cost"] = judging.figures(len(pairs))
    elif not pairs[0].winners:
        raise InputError(
            f"{labels.paths[0]}: there are no verdicts to audit. Give --config to ask a pairwise "
            "judge, or  --column winner=NAME --column swapped=NAME"
        )
    figures["rules"] = [audit_pairs(its_pairs) for its_pairs in by_subject(pairs).values()]
    return {**figures, "stopped": judging.stopped or None}


async def _on_trial(
    rows: Sequence[Labelled], rules: Sequence[Rule], judging: Judging, cache: Path | None
) -> list[Rule]:
    """`rules`, with the judges of those that the rows are about tried."""
    by_id = {rule.id: rule for rule in rules}
    named = dict.fromkeys(rule_named(row.rule, rules, row.place).id for row in rows)

    async def work() -> None:
        by_id.update((rule.id, rule) for rule in await tried([by_id[n] for n in named], cache))

    await judging.do([work])
    return list(by_id.values())


def rule_named(name: str, rules: Sequence[Rule], place: str) -> Rule:
    """The rule that a row is about. A row need not name it where only one has a judge."""
    judged = [rule for rule in rules if rule.judge is not None] or rules
    if not name and len(judged) != 1:
        raise InputError(
            f"{place}: which rule is this row about? Add a `rule` column, or choose one with "
            f"--rule: {', '.join(rule.id for rule in judged)}."
        )
    known = {rule.id: rule for rule in rules}
    name = name or judged[0].id
    require_known(f"{place}: the config has no rule", name, known)
    return known[name]


async def judged(
    rows: Sequence[Labelled], rules: Sequence[Rule], judging: Judging
) -> list[Labelled]:
    """`rows` with fresh verdicts.

    A judge is asked about all the rules that it reviews, since in a run they share a request and
    that can change what it says. Rows about one reply share the calls.
    """
    named = [rule_named(row.rule, rules, row.place) for row in rows]
    verdicts: list[Verdict | None] = [None] * len(rows)
    alike: dict[object, list[int]] = {}
    for at, (row, rule) in enumerate(zip(rows, named, strict=True)):
        fields = {k: v for k, v in row.case.seed.fields.items() if k not in _OF_THE_LABEL}
        key = (_asked_with(rule), fingerprint(row.case), dump((row.reply, fields)))
        alike.setdefault(key, []).append(at)

    async def work(places: list[int]) -> None:
        row, request = rows[places[0]], _asked_with(named[places[0]])
        asked = [rule for rule in rules if _asked_with(rule) == request]
        answers = await score(asked, row.case, row.reply)
        for at in places:
            verdicts[at] = answers.get(named[at].id)

    await judging.do(partial(work, places) for places in alike.values())
    return [
        replace(row, rule=rule.id, verdict=verdict)
        for row, rule, verdict in zip(rows, named, verdicts, strict=True)
    ]


def _asked_with(rule: Rule) -> int:
    """The same for rules that share a request."""
    has_questions = rule._tried and rule._tried.questions and not rule.is_reviewed
    return id(rule if has_questions or rule.not_judged else rule.judge or rule)


async def _compared(pairs: Sequence[Pair], rules: Sequence[Rule], judging: Judging) -> list[Pair]:
    """`pairs` with the winners that a `pairwise` judge picks, in both orders."""
    named = [rule_named(pair.rule, uncalibrated(rules), pair.place) for pair in pairs]
    for pair, rule in zip(pairs, named, strict=True):
        if not hasattr(rule.judge, "compare"):
            raise InputError(f"{pair.place}: rule `{rule.id}` needs a `pairwise` judge for pairs.")
    exchanges = [pair.exchange() for pair in pairs]
    done: dict[int, Pair] = {}

    async def work(at: int) -> None:
        pair, judge = pairs[at], named[at].judge
        verdict = await judge.compare(*exchanges[at], named[at])  # type: ignore[union-attr]
        leads = [members_of(verdict).get(order) for order in ("shown_first", "shown_second")]
        done[at] = replace(pair, rule=named[at].id, winners=tuple(map(_winner, leads)))

    await judging.do(partial(work, at) for at in range(len(pairs)))
    return [done[at] for at in sorted(done)]


def _winner(for_first: float | None) -> int | None:
    if for_first is None:
        return None
    return TIE if for_first == 0.5 else 1 if for_first > 0.5 else 2


async def _flips(
    rows: Sequence[Labelled],
    rules: Sequence[Rule],
    judging: Judging,
    sample: int,
    wordings: Mapping[str, str],
) -> dict[tuple[str, str], Figures]:
    """For each rule and judge, the share of up to `sample` judged rows that each change flips.

    `wordings` restates rules by id. The others are quoted inside a sentence. `order` reverses the
    documents and the rules, and is None where there is only one of each.
    """
    picked = [
        row
        for its_rows in by_subject(row for row in rows if row.scored).values()
        for row in Random(0).sample(its_rows, min(sample, len(its_rows)))
    ]
    shared = {r.id for r in rules if r.judge and sum(r.judge is o.judge for o in rules) > 1}
    ordered = [row for row in picked if row.rule in shared or _reversed(row) != row]
    in_words = {rule.id for rule in rules if rule.text and rule.judge}
    worded = [row for row in picked if row.rule in in_words]
    changes: dict[str, tuple[list[Labelled], list[Labelled], Sequence[Rule]]] = {
        "repeat": (picked, picked, rules),
        "order": (ordered, [_reversed(row) for row in ordered], rules[::-1]),
        "padding": (picked, [_padded(row) for row in picked], rules),
        "wording": (worded, worded, [_reworded(rule, wordings) for rule in rules]),
    }
    figures: dict[tuple[str, str], Figures] = {key: {} for key in by_subject(picked)}
    for name, (before, changed, asked) in changes.items():
        pairs = list(zip(before, await judged(changed, asked, judging), strict=True))
        for subject, shares in figures.items():
            flipped = [
                old.flagged != new.flagged
                for old, new in pairs
                if (old.rule, old.judge) == subject and new.scored
            ]
            rate = share(sum(flipped), len(flipped))
            shares[name] = {"flipped": sum(flipped), "tried": len(flipped), "rate": rate}
    return figures


def _reversed(row: Labelled) -> Labelled:
    case = replace(row.case, documents=row.case.documents[::-1])
    return replace(row, case=case, reply=replace(row.reply, documents=row.reply.documents[::-1]))


def _padded(row: Labelled) -> Labelled:
    return replace(row, reply=replace(row.reply, text=row.reply.text + _PADDING))


def _reworded(rule: Rule, wordings: Mapping[str, str]) -> Rule:
    return replace(rule, text=rule.text and (wordings.get(rule.id) or _REWORDING.format(rule.text)))
