"""How a run ends: why it ran dry, what it left untested, and what its reader should know."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from fissure._calls.tools import marked_tools
from fissure._run.runfile import OLD_TABLE, TABLE
from fissure._run.searching import Searching
from fissure._run.vetting import on_tool_names, weak_spots, what_caps_cover
from fissure._search.comparing import SUSPECTED
from fissure._search.counting import Counts
from fissure._search.holding import Holding, why_none_held, why_unreached
from fissure._stats.sequential import Pairs, e_value_paired
from fissure._types.errors import some
from fissure._types.records import dump
from fissure._types.results import Stopped
from fissure._types.traces import needs_spans
from fissure._types.traits import OperatorTraits
from fissure.operators import DEFAULT_OPERATORS

FOR_RANDOM_APPS = "Compare one `field`, set `similarity`, or use a judge."
_UNPROVEN = (
    "Its judge's model wrote no breach to be tried on, and then failed no reply, so it may "
    "pass everything. Give the judge a `writer` model. To believe it untried, set  trial: false"
)
# The cases that gave an error on the new version alone, on the old alone, and on both. Then all.
_UNPAIRED = f"""
    SELECT total(a > b), total(a < b), total(a AND b), count(*) FROM (
        SELECT new.outcome = 'error' AS a, old.outcome IN ('error', 'unscored') AS b
        FROM {TABLE} AS new JOIN {OLD_TABLE} AS old USING (key)
        WHERE new.outcome IS NOT NULL AND key NOT GLOB 'crash/*'
    )"""


def exhaustion(searching: Searching) -> tuple[Stopped, str]:
    evaluator, proposals = searching.evaluator, searching.search.proposals.values()
    outcomes = evaluator.record.outcomes
    if outcomes["error"] == outcomes.total():
        return "endpoint", f"The target gave nothing but errors. Last: {evaluator.last_error}"
    if (old := searching.old) and old.last_error and not old.answered:
        return "endpoint", f"The old target gave nothing but errors. Last: {old.last_error}"
    if any(each.allowed for each in proposals):
        return "exhausted", "The operators have nothing new to try on the seeds that are left."
    if searching.driver.faults:
        return "exhausted", "No variant could be made: an operator failed. See the warnings."
    if any(each.refused for each in proposals):
        return "exhausted", "No variant could be made: the meaning guard refused every edit."
    return "exhausted", (
        "No variant is left to make: the operators declined, or every seed fails unchanged."
    )


def _last(error: str | None) -> str:
    return f" Last: {error}" if error else ""


# Passes of the old version, by which none at all in the new is no accident.
_KEPT_OFTEN = 5


class Ending:
    """Says why each rule is `not_judged`, or is `untested`: it could not have been seen to break.

    `asked_again` is as for `Holding`. Making one settles the search's causes and doubts.
    """

    def __init__(self, searching: Searching, stopped: Stopped, asked_again: bool) -> None:
        self._searching, self._evaluator = searching, searching.evaluator
        self._job = job = searching.job
        self._record = record = searching.evaluator.record
        self._store = store = record.store
        self._searches, self._asked_again = store.meta("searches"), asked_again
        self._replays = any(study.name == "replay" for study in job.studies)
        self.not_judged: dict[str, str] = store.meta("not_judged", {})
        if stopped in ("budget", "exhausted", "complete") and not self._replays:
            for rule in self._evaluator.rules:
                if rule._tried and not (rule._tried.questions or record.statuses[rule.id]["fail"]):
                    self.not_judged[rule.id] = _UNPROVEN
        searching.inquiry.learn(everything=True)
        self._old_counts, self._unpaired = Counts({}), Pairs()
        if searching.old:
            self._unpaired = Pairs(*map(int, next(store.rows(_UNPAIRED))))
            for each in store.evaluations_where("outcome IS NOT NULL", table=OLD_TABLE):
                self._old_counts.add(each.seed, each.edits, each.reply, each.verdicts, blind=False)
        self.untested = self._untested_by(record.counts) | self._unsteady() | self._heard_late()
        if self._searches and job.search.verify and stopped in ("budget", "exhausted"):
            self.untested = self._left_in_doubt() | self.untested
        self._changes = searching.inquiry.changes()
        self._unfinished = sorted({*store.meta("study_starts", ())} - {*store.meta("studies", ())})

    def stored(self) -> dict[str, Any]:
        warnings = [each for each in self._warnings() if each]
        return {"warnings": warnings, "untested": self.untested, "incomplete": self._incomplete()}

    def _untested_by(self, counts: Counts) -> dict[str, str]:
        """From the counts of either version. The tools that one has called, both should have."""
        job, seen = self._job, self._record.counts
        tools = {*marked_tools(), *job.app.tools}
        holding = Holding(
            counts,
            varies=self._searches and not job.studies,
            tools=tools,
            # In a replay, a fix may be to call a marked tool no more.
            hears_calls=bool(tools if self._replays else job.app.tools),
            asked_again=self._asked_again,
            reasons=self._evaluator.reasons,
        )
        if self._replays:  # Its cases answer for their own verdicts.
            return {rule.id: why for rule in job.rules if (why := holding.why_blind(rule))}
        rules = [rule for rule in job.rules if rule.id not in self.not_judged]
        tools = tools | {*seen.journey.get("tools", ()), *seen.tools, *self._old_counts.tools}
        return holding.untested(rules) | why_unreached(rules, counts, tools)

    def _unsteady(self) -> dict[str, str]:
        return {
            rule.id: f"The app answers every seed differently each time. {FOR_RANDOM_APPS}"
            for rule in self._job.rules
            if len(self._searching.inquiry.unsteady_seeds(rule.id)) == len(self._job.seeds)
        }

    def _heard_late(self) -> dict[str, str]:
        """The rules whose verdicts were given before all of the app's calls had been heard."""
        job, late = self._job, self._record.meter.late
        return {r.id: late for r in job.rules if late and needs_spans(r.traits, r.stage)}

    def _left_in_doubt(self) -> dict[str, str]:
        return {
            rule: f"Its answer changed {count:,} time{'s' * (count != 1)}, and the calls ran out "
            f"before they showed whether that is chance. Raise the budget. {FOR_RANDOM_APPS}"
            for rule, count in self._searching.inquiry.drop_doubtful().items()
        }

    def _incomplete(self) -> str | None:
        """Why a run that found nothing would still not be green."""
        job, searches, calls = self._job, self._searches, self._record.meter.calls
        if late := self._heard_late():
            return next(iter(late.values()))
        if self.not_judged:
            return f"Not judged: {some(sorted(self.not_judged))}."
        if doubted := self._left_suspect():
            return f"The judge failed a reply on {some(doubted)}, and then gave no usable verdict."
        if searches and calls["judge"] and not calls["target"]:
            return "The run ended during the judges' trials, before the app was called."
        if gap := self._lost_to_errors() or self._cut_short():
            return gap
        if self._changes and not self._changes.whole.tried:
            return "No blind draw got a verdict from both versions, so their rates are unknown."
        was_asked = self._searching.driver.faults or calls["operator"]
        if searches and was_asked and not self._has_variant():
            return "No variant was tested: an operator failed, or its model wrote nothing of use."
        if self._unfinished and not searches:
            return f"The `{self._unfinished[0]}` did not finish."
        if gap := self._store.meta("studies", {}).get("score", {}).get("incomplete"):
            return str(gap)
        if undecided := self._searching.crashes.undecided:
            error = undecided.reply.error
            return f"The calls ran out while an error kept coming back on one input: {error}"
        # With side effects nothing is resent, so passing outages lose a few seeds.
        spared = max(1, len(job.seeds) // 20) if job.app.limits.side_effects else 0
        if (dead := self._dead_seeds()) and len(self._searching.dead_seeds) > spared:
            return dead
        if job.require_exercised and self.untested:
            return f"Not tested: {', '.join(self.untested)}."
        return self._tested_only_on_old() or why_none_held(job.rules, self.untested)

    def _left_suspect(self) -> list[str]:
        """The rules under which a failure was neither upheld nor overruled."""
        left = self._store.evaluations_where("""verdicts LIKE '%"suspected":true%'""")
        verdicts = (pair for evaluation in left for pair in evaluation.verdicts.items())
        return sorted({f"`{rule}`" for rule, said in verdicts if said.details.get("suspected")})

    def _tested_only_on_old(self) -> str | None:
        """An agent that has stopped acting breaks no rule about its actions.

        But to stop doing only what was wrong is a fix, and a rare action can be missed by chance.
        """
        if not self._searching.old:
            return None
        old = self._old_counts.statuses
        lost = self._untested_by(self._record.counts).keys() - self._untested_by(self._old_counts)
        lost -= {r.id for r in self._job.rules if r.traits.forbids and old[r.id]["fail"]}
        lost = {rule for rule in lost if old[rule]["pass"] >= _KEPT_OFTEN}
        said = f"Tested on the old version, and not on the new: {some(sorted(lost))}."
        return f"{said} Has it stopped doing something?" if lost else None

    def _lost_to_errors(self) -> str | None:
        """In a comparison an error is no finding, but nor is it as good as a reply."""
        lost = self._unpaired
        if e_value_paired(lost) >= SUSPECTED:
            said = f"The target gave errors on {lost.worse:,} cases that the old one answered."
            return said + _last(self._evaluator.last_error)
        return self._on_old_errors() if 2 * (lost.better + lost.both) > lost.tried else None

    def _on_old_errors(self) -> str | None:
        lost, old = self._unpaired, self._searching.old
        if not (old and lost.better):
            return None
        cases = f"{lost.better + lost.both:,} of {lost.tried:,} cases"
        return f"{old.name} got no verdict on {cases}, which are left out.{_last(old.last_error)}"

    def _cut_short(self) -> str | None:
        """What the budget ended a search before."""
        record, meter, seeds = self._record, self._record.meter, len(self._job.seeds)
        if not self._searches:
            return None
        query = (
            "SELECT count(DISTINCT seed), count(DISTINCT iif(outcome IS NULL, NULL, seed))"
            " FROM evaluations WHERE key > 'seed/' AND key < 'seed0' AND typeof(seed) = 'integer'"
        )
        sent, done = next(self._store.rows(query))
        if done == seeds and meter.seconds > (meter.budget.seconds or math.inf):
            quiet = meter.seconds - record.last_counted
            is_hung = 2 * quiet > meter.seconds - record.began
            return f"Nothing got a verdict in the last {quiet:.0f} seconds." if is_hung else None
        # A row is written before its call, which a cap may then refuse.
        sent = max(done, min(sent, meter.calls["target"]))
        gaps = (seeds - sent, "never sent"), (sent - done, "left without a verdict")
        return " ".join(
            f"{n:,} of {seeds:,} seeds {'was' if n == 1 else 'were'} {how}." for n, how in gaps if n
        )

    def _dead_seeds(self) -> str | None:
        dead = self._searching.dead_seeds - {f.seed_id for f in self._searching.crashes.found}
        return f"Seeds that gave only errors were left out: {some(sorted(dead))}." if dead else None

    def _has_variant(self, operator: str | None = None) -> bool:
        mark = '"operator":' + (dump(operator) if operator else "")
        query = "SELECT 1 FROM evaluations WHERE instr(edits, ?) LIMIT 1"
        return any(self._store.rows(query, mark))

    def _warnings(self) -> Iterator[str | None]:
        """None stands for one that is not called for."""
        job = self._job
        yield from (*what_caps_cover(job), *weak_spots(job, searches=self._searches))
        yield from self._store.meta("changes", ())
        yield from (f"rule `{rule}` is not judged. {why}" for rule, why in self.not_judged.items())
        if not self._evaluator.rules:
            return
        if self._changes:
            yield from (*self._changes.warnings(), self._on_old_errors())
        for name, fault in self._searching.driver.faults.items():
            yield f"The operator `{name}` failed: {fault}"
        if self._searches:
            yield from (*self._on_idle_operators(), self._cut_short())
        yield from self._on_replies()
        if job.budget.dollars and self._record.meter.uncosted:
            yield "Some calls had no known cost, so the cap on dollars may not have held."
        yield self._dead_seeds()
        # A rule that compares with the seed's reply also fails where the app is merely random.
        for rule in job.rules:
            if unsteady := self._searching.inquiry.unsteady_seeds(rule.id):
                yield (
                    f"rule `{rule.id}` could not test {len(unsteady):,} of {len(job.seeds):,} "
                    f"seeds, which the app answers differently each time: {some(unsteady)}. "
                    f"{FOR_RANDOM_APPS}"
                )
        yield from (f"The study `{name}` did not finish." for name in self._unfinished)

    def _on_idle_operators(self) -> Iterator[str]:
        """Of those that the user listed. A run of a few calls may not have come to each."""
        job, names = self._job, tuple(operator.name for operator in self._job.operators)
        is_long = self._record.outcomes.total() >= len(job.seeds) + 2 * len(names)
        if (is_long or self._searching.search.exhausted) and names != DEFAULT_OPERATORS:
            for name in dict.fromkeys(names):
                if name not in self._searching.driver.faults and not self._has_variant(name):
                    said = "made no variant of any seed, so it tested nothing"
                    yield f"The operator `{name}` {said}."
        struck = """SELECT max(instr(reply, '"fault":')) FROM evaluations WHERE instr(edits, ?)"""
        has_faults = any(OperatorTraits.of(operator).for_call for operator in job.operators)
        if has_faults and next(self._store.rows(struck, '"tool_fault"')) == (0,):
            yield (
                "No tool fault struck a call. Faults reach only the functions under "
                "`@fissure.tool` and a chat target's `tools`, by their exact names."
            )

    def _on_replies(self) -> Iterator[str]:
        evaluator, counts = self._evaluator, self._record.counts
        tested = [rule for rule in self._job.rules if rule.id not in self.untested]
        yield from on_tool_names(tested, self._job, counts.tools)
        if (errors := counts.outcomes["error"]) and not self._searching.crashes.found:
            told = "1 evaluation was an error, and counts"
            told = f"{errors:,} evaluations were errors, and count" if errors > 1 else told
            yield f"{told} as nothing else.{_last(evaluator.last_error)}"
        is_said = any("Last: " in why for why in self.untested.values())
        if (unscored := counts.outcomes["unscored"]) and not is_said:
            said = [
                f"{r}: {why}" for (r, its), why in evaluator.reasons.items() if its == "unscored"
            ]
            told = f"{unscored:,} evaluations were" if unscored > 1 else "1 evaluation was"
            yield f"{told} unscored.{_last(said[-1] if said else None)}"
        if blank := max(map(counts.blank_for, tested), default=0):
            yield (
                f"{blank:,} of the replies that passed had no text. To make that a failure, add "
                "the rule  {type: responds}"
            )
