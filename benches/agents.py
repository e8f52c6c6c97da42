"""The bugs planted in examples/support_agent, in whole runs of 600 calls.

    python -m benches.agents

benches/bugs.py says how bugs are counted, by findings and by examples.
"""

import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

import anyio

from benches.bugs import confirmed_entries, entries_of
from fissure._cli.benchmarks.comparison import WholeRuns
from fissure._config.load import load_job
from fissure._run.sending import Sender
from fissure.rules import score

EXAMPLE = Path(__file__).parents[1] / "examples" / "support_agent"
sys.path.insert(0, str(EXAMPLE))
from agent import BUGS, answering  # noqa: E402

REPEATS, CALLS = 10, 600
# The multiples of the budget at which `random` is run, until it matches.
LADDER = (1, 2, 3, 5)


def job_with(bugs, hooks=True):
    job = load_job(EXAMPLE / "fissure.yaml")
    without = {} if hooks else {"save": None, "restore": None}
    return replace(job, target=replace(job.target, call=answering(bugs), **without))


ALONE = {bug: job_with([bug]) for bug in BUGS}


async def planted_in(findings):
    """The oracle: a bug is among the findings if, with no other on, it fails one of them."""
    found = set()
    for finding in findings:
        for bug, job in ALONE.items():
            verdicts = await score(job.rules, finding.case, await Sender(job).send(finding.case))
            found |= {bug} if verdicts[finding.rule].status == "fail" else set()
    return found


def counted(result):
    """The bugs by findings and by examples, and the number of entries."""
    findings = [each for each in result.findings if each.status == "confirmed"]
    examples = [bug.example for bug in confirmed_entries(result)]
    return anyio.run(planted_in, findings), anyio.run(planted_in, examples), len(entries_of(result))


@cache
def runs(bugs=tuple(BUGS), strategy="mcts", calls=CALLS, hooks=True, sweeps=True):
    tuning = None if sweeps else {"sweeps": 0}
    task = WholeRuns(job=lambda _: job_with(bugs, hooks), usual_budget=calls, tuning=tuning)
    return [counted(task.result(strategy, calls, repeat)) for repeat in range(REPEATS)]


def row(label, **options):
    found, by_examples, entries = zip(*runs(**options), strict=True)
    missed = Counter(bug for each in found for bug in BUGS.keys() - each)
    mean = fmean(map(len, found))
    shown = f"{mean:.1f} / {fmean(map(len, by_examples)):.1f}"
    print(f"| {label} | {shown} | {fmean(entries):.1f} | {dict(missed)} |", flush=True)
    return mean


def main():
    print(f"| Run | Of {len(BUGS)}: by findings / by examples | Entries | Runs that missed each |")
    goal = row("mcts")
    row("without sweeping its states", sweeps=False)
    row("without save and restore", hooks=False)
    print(f"Entries on the mended agent: {sum(entries for *_, entries in runs(bugs=()))}")
    for times in LADDER:
        if row(f"random, {times * CALLS} calls", strategy="random", calls=times * CALLS) >= goal:
            break


if __name__ == "__main__":
    main()
