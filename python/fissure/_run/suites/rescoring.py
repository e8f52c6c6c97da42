"""Applying a config's rules to replies that have already been given.

Each conversation of a log is one evaluation, with the `id` of its record or trace as the `seed_id`,
and the record's other plain values, and any that are `expected…`, as fields. A record that cannot
be read makes the run inconclusive. Records that hold no answer are named in a warning, and make it
inconclusive if they are the most.

Nothing is sent again, so findings are `unchecked`, and at most three are kept for a seed and rule.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

from fissure._calls.fanout import together
from fissure._config.load import load_config
from fissure._files.logs.files import Log
from fissure._files.transcripts.traces import earlier_calls
from fissure._files.transcripts.turns import Transcript
from fissure._run.lab import RunLab
from fissure._run.runfile import RunFile
from fissure._run.suites.suitefile import is_run_file
from fissure._types.cases import Case, Message, Reply, Seed, ToolCall
from fissure._types.credentials import MASK, is_credential
from fissure._types.endpoints import Limits
from fissure._types.errors import CallError, InputError, some
from fissure._types.findings import Evaluation
from fissure._types.job import Job, Lab
from fissure._types.records import as_text
from fissure._types.rules import Verdict
from fissure._types.secrets import masked


def scoring_job(config: Path, source: Path) -> Job:
    """For a run that does not search. The config's seeds, target and operators are not read."""
    settings = load_config(config)
    traits = [rule.traits for rule in settings.rules(calibrated=False)]
    named = {name for each in traits for name in each.tool_names}
    # Only rules on the order and the number of calls look back.
    ordered = {name for each in traits if each.name != "tool" for name in each.tool_names}
    sought = {each.seed_field for each in traits if each.seed_field}
    log = None if is_run_file(source) else _Logged(Log(source, named), ordered, sought)
    if log:
        recorded = log.evaluations
    else:
        with RunFile.open(source) as run:
            recorded = list(run.evaluations())
    if not recorded:
        raise InputError(
            f"{source} holds no reply to score. A log has a conversation on each line, as in  "
            '{"id": "1", "messages": [{"role": "user", ...}, {"role": "assistant", ...}]}'
            "  Spans hold messages only if content capture is switched on."
        )
    seeds = list({each.seed.id: each.seed for each in recorded}.values())
    if log:  # a run file's cells were accepted when it was made, and cannot be rewritten
        settings.require_readable(seeds, source)
    job = settings.scoring(seeds, _Nobody(price=0))
    gap, warnings = None, []
    if log:
        if all(rule.traits.inline and rule.traits.reads_trace for rule in job.rules):
            log.need_no_words()
        gap, warnings = log.gap(), log.warnings()
    if log and (rule := next((r for r in job.rules if r.traits.compares), None)):
        warnings.append(f"rule `{rule.id}` has nothing to compare a logged reply with.")
        rules = [replace(r, check=_no_baseline) if r.traits.compares else r for r in job.rules]
        job = replace(job, rules=rules)
    study = _Scoring(recorded, source.name, job.window, gap)
    return replace(job, studies=[study], warnings=(*job.warnings, *warnings))


class _Logged:
    """A log's conversations as evaluations, and the lines of those that could not become one.

    A record's own credentials are masked, but for the fields that are `sought` by a rule.
    """

    def __init__(self, log: Log, ordered: set[str], sought: set[str]) -> None:
        self.evaluations: list[Evaluation] = []
        self._log = log
        self._unanswered: list[int] = []
        self._wordless: dict[int, int] = {}
        names: Counter[str] = Counter()
        found = list(log)
        earlier = dict(earlier_calls([said for _, said in found], ordered))
        for at, (line, said) in enumerate(found):
            is_answered = _is_answered(said)
            if not said.turns or (said.unread and not (is_answered and said.answer)):
                self._log.unread.append(line)
            elif not is_answered:
                self._unanswered.append(line)
            if not is_answered:
                continue
            names[name := said.id or str(line)] += 1
            name = f"{name}#{names[name]}" if names[name] > 1 else name
            for key in said.fields.keys() - sought:
                if is_credential(key, as_text(said.fields[key])):
                    said.fields[key] = MASK
            seed, reply = _played(said, name, earlier.get(at, []))
            if reply.error:
                self._wordless[len(self.evaluations)] = line
            key = f"log/{len(self.evaluations)}"
            self.evaluations.append(Evaluation(key, seed, (), reply, {}, 0))

    def need_no_words(self) -> None:
        """For rules about tools alone, a trace of calls is a whole record."""
        for at in self._wordless:
            each = self.evaluations[at]
            self.evaluations[at] = replace(each, reply=replace(each.reply, error=None))
        self._wordless = {}

    def gap(self) -> str | None:
        if unread := [*self._log.unread, *self._wordless.values()]:
            return self._about(unread, "could not be read, and may break a rule")
        if len(self._unanswered) > len(self.evaluations):
            return f"Most records of {self._log.path.name} hold no answer."
        return None

    def warnings(self) -> list[str]:
        other = sorted({*self._log.other, *self._log.not_json} - {*self._log.unread})
        skipped = (self._unanswered, "no answer"), (other, "no conversation")
        found = [self._about(lines, f"not scored, with {why}") for lines, why in skipped if lines]
        return [*found, *filter(None, [self.gap()])]

    def _about(self, lines: list[int], what: str) -> str:
        count = f"{len(lines):,} record{'s' * (len(lines) > 1)}"
        places = [str(line) for line in sorted(set(lines))]
        where = f"{self._log.path.name}, line{'s' * (len(places) > 1)} {some(places)}"
        return f"{where}: {count} {what}."


def _is_answered(said: Transcript) -> bool:
    """A greeting, before the user has spoken, is no answer."""
    turns = said.turns if said.given else dropwhile(lambda turn: turn.role != "user", said.turns)
    return bool(said.calls) or any(turn.role == "assistant" for turn in turns)


def _played(said: Transcript, name: str, earlier: list[ToolCall]) -> tuple[Seed, Reply]:
    """What the user said after the last answer is dropped.

    The `earlier` calls of its session come first. They were scored with their own records, so they
    are not in a message of the assistant's.
    """
    end = max(at for at, turn in enumerate(said.turns) if turn.role == "assistant")
    asked = tuple(turn.message() for turn in said.turns[:end] if turn.role == "user")
    reply = said.reply()
    if not (asked or said.given):
        reply = replace(reply, error="the record does not show what the user said")
    elif said.unread and not (reply.text or reply.tool_calls):
        reply = replace(reply, error=f"the answer was not understood: {some(said.unread)}")
    asked = asked or (Message("user", said.given),)
    if earlier:
        before = Message("tool", "", tuple(earlier))
        reply = replace(reply, history=(before, *(reply.history or asked)))
    return Seed(name, asked, said.fields | _without_echoes(said.fields, reply)), reply


def _without_echoes(fields: dict[str, Any], reply: Reply) -> dict[str, Any]:
    """Fields are stored as they are, and one may repeat an answer that holds a tool's secret."""
    echoes = {
        k: v for k, v in fields.items() if isinstance(v, str) and (" " in v or v == reply.text)
    }
    return masked((reply, echoes))[1] if echoes and (reply.tool_calls or reply.history) else {}


def _no_baseline(case: Case, reply: Reply) -> Verdict:
    return Verdict(status="not_applicable", reason="A log has no second reply to compare with.")


class _Nobody(Limits):
    async def send(self, case: Case) -> Reply:
        raise CallError("`score` calls no target")


class _Scoring:
    """No dataclass, whose fields would all be searched for endpoints."""

    name = "score"

    def __init__(
        self, recorded: list[Evaluation], source: str, width: int, gap: str | None
    ) -> None:
        self.recorded, self.source, self.width, self.gap = recorded, source, width, gap

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        assert isinstance(lab, RunLab)
        baselines = {each.seed.id: each.reply for each in self.recorded[::-1] if not each.edits}
        # A rule may compare with the seed's own replies, and the smallest failures are kept.
        for size in sorted({len(each.edits) for each in self.recorded}):
            alike = (each for each in self.recorded if len(each.edits) == size)
            jobs = (partial(lab.rescore, each, baselines.get(each.seed.id)) for each in alike)
            await together(jobs, self.width)
        count = f"{len(self.recorded):,} recorded {'replies' if self.recorded[1:] else 'reply'}"
        summary = f"{count} from {self.source}. No target was called."
        return {"summary": summary, **({"incomplete": self.gap} if self.gap else {})}
