"""Applying a config's rules to replies that have already been given.

In a log each record is one conversation and one evaluation: `messages` in the form of OpenAI,
Anthropic, Bedrock, LangChain or the Vercel AI SDK, with its `id` as the `seed_id` and its other
plain values as fields. A rule reads the last reply unless it has `turns: every` or is about tools.
Records with no answer are named in a warning. Spans and other logs give only their words. A record
whose tool calls cannot be read is an error.

Nothing is sent again, so findings are `unchecked`, and at most three are kept for a seed and rule.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from fissure._calls.fanout import together
from fissure._config import load_config
from fissure._logs.traces import conversations_in
from fissure._run.lab import RunLab
from fissure._run.runfile import RunFile
from fissure._suites.suitefile import is_run_file
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Limits
from fissure._types.errors import CallError, InputError, some
from fissure._types.findings import Evaluation, Finding
from fissure._types.job import Job, Lab
from fissure._types.rules import Verdict

# The findings that are kept for one seed and rule, those with the fewest edits first.
_MOST_A_PAIR = 3


def scoring_job(config: Path, source: Path) -> Job:
    """For a run that does not search. The config's seeds, target and operators are not read."""
    skipped: list[int] = []
    if is_run_file(source):
        with RunFile.open(source) as run:
            recorded = list(run.evaluations())
    else:
        logged = enumerate(conversations_in(source, skipped))
        recorded = [Evaluation(f"log/{n}", seed, (), reply, {}, 0) for n, (seed, reply) in logged]
    if not recorded:
        raise InputError(
            f"{source} holds no reply to score. A log has a conversation on each line, as in  "
            '{"id": "1", "messages": [{"role": "user", ...}, {"role": "assistant", ...}]}'
        )
    seeds = list({each.seed.id: each.seed for each in recorded}.values())
    job = load_config(config).scoring(seeds, _Nobody(price=0))
    unread = f"{len(skipped):,} records were not scored, as they hold no answered conversation: "
    warnings = [f"{unread}{some([str(number) for number in sorted(skipped)])}."] * bool(skipped)
    if not is_run_file(source) and (
        rule := next((r for r in job.rules if r.traits.compares), None)
    ):
        warnings.append(f"rule `{rule.id}` has nothing to compare a logged reply with.")
        rules = [replace(r, check=_no_baseline) if r.traits.compares else r for r in job.rules]
        job = replace(job, rules=rules)
    study = _Scoring(recorded, source.name, job.window)
    return replace(job, studies=[study], warnings=(*job.warnings, *warnings))


def _no_baseline(case: Case, reply: Reply) -> Verdict:
    return Verdict(status="not_applicable", reason="A log has no second reply to compare with.")


class _Nobody(Limits):
    async def send(self, case: Case) -> Reply:
        raise CallError("`score` calls no target")


@dataclass(eq=False)
class _Scoring:
    recorded: list[Evaluation]
    source: str
    width: int
    name: str = "score"

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        assert isinstance(lab, RunLab)
        kept: Counter[tuple[str, str]] = Counter()
        baselines: dict[str, Reply] = {}

        async def score(recorded: Evaluation) -> None:
            evaluation = await lab.rescore(recorded)
            if not evaluation.edits:
                baselines.setdefault(evaluation.seed.id, evaluation.reply)
            for finding in _findings(evaluation, lab, baselines.get(evaluation.seed.id)):
                pair = finding.seed_id, finding.rule
                if kept[pair] < _MOST_A_PAIR:
                    lab.report(finding)
                    # A seed that fails unchanged explains its variants.
                    kept[pair] += 1 if finding.edits else _MOST_A_PAIR

        # A rule may compare with the seed's own replies, so those go first.
        for size in sorted({len(each.edits) for each in self.recorded}):
            alike = (each for each in self.recorded if len(each.edits) == size)
            await together((partial(score, each) for each in alike), self.width)
        count = f"{len(self.recorded):,} recorded {'replies' if self.recorded[1:] else 'reply'}"
        return {"summary": f"{count} from {self.source}. No target was called."}


def _findings(evaluation: Evaluation, lab: Lab, baseline: Reply | None) -> Iterator[Finding]:
    shrunk = len(evaluation.edits) < 2
    for rule in (rule for rule in lab.rules if evaluation.status(rule.id) == "fail"):
        yield Finding.of(evaluation, rule, rules=lab.rules, baseline=baseline, shrunk=shrunk)
