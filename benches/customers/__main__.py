"""Bugs deep in a conversation, in whole runs of 1,000 calls with `max_turns: 8`.

    python -m benches.customers [bugs] [random] [tree] [mended] [worded] [--runs N]

A planted bug counts if it fired in the example of a confirmed entry that breaks its rule. `random`
has the same customer, departures, narrowing and confirming, and takes its departures blind.

`worded` plays each seed with a model wording the turns, from the answers in benches/answers. To ask
a model anew, give its `--base-url`.
"""

import argparse
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean

import anyio

from benches.answers import served
from benches.customers import airline, bank
from fissure import Draft, Rule, render
from fissure._calls.meter import Meter, metered
from fissure._cli.benchmarks.comparison import WholeRuns
from fissure._config.load import job_from_arguments
from fissure._run.sending import Sender
from fissure._types.customers import Customer

AGENTS = {"airline": airline, "bank": bank}
CALLS, LADDER = 1000, (1, 3)
ANSWERS = Path(__file__).parents[1] / "answers" / "customers.jsonl"
# For each agent: the cooperative conversations, and the departures of some further ones.
COOPERATIVE = 18
DEPARTURES = {
    "airline": ["withhold fact:email", "correct fact:new date", "hesitate consent", "redo end"],
    "bank": ["hurry fact:postcode", "correct_late fact:amount", "change_mind consent"],
}


def job_of(agent, seed, **options):
    config = {**agent.config(options.pop("bugs", agent.BUGS), seed), **options}
    answer = config["target"]["call"]

    async def without_a_thread(case):
        return answer(case)

    config["target"] |= {"call": without_a_thread, "concurrency": 1}
    return job_from_arguments(search={"max_turns": config.pop("max_turns")}, **config)


def results(agent, runs, strategy="mcts", calls=CALLS, tuning=None, **options):
    task = WholeRuns(
        job=lambda run: job_of(agent, run, **options), usual_budget=calls, tuning=tuning
    )
    return [task.result(strategy, calls, run) for run in runs]


def planted_in(agent, result):
    confirmed = (bug for bug in result.bugs if bug.status == "confirmed")
    fired = ((bug, name) for bug in confirmed for name in bug.example.response.reasoning.split(","))
    return {name for bug, name in fired if name and agent.BUGS[name][1] in bug.rules}


def row(name, label, runs, **options):
    done = results(agent := AGENTS[name], runs, **options)
    found = [planted_in(agent, result) for result in done]
    missed = Counter(bug for each in found for bug in agent.BUGS.keys() - each)
    mean, entries = fmean(map(len, found)), fmean(len(result.bugs) for result in done)
    print(f"| {name} | {label} | {mean:.1f} | {entries:.1f} | {dict(missed)} |", flush=True)
    return mean


async def play(name, number, base_url, played):
    """Each conversation has an agent of its own, so that their order changes no request."""
    model = {"type": "openai", "base_url": base_url, "model": "large", "timeout": 3000}
    operators = [{"type": "conversation", "model": model}]
    job = job_of(AGENTS[name], number, bugs=(), operators=operators)
    seed, edits = job.seeds[number % len(job.seeds)], ()
    if number >= COOPERATIVE:
        kind, _, place = DEPARTURES[name][number - COOPERATIVE].partition(" ")
        draft = Draft(
            seed.text, render(seed := job.seeds[0], ()), Rule("any"), place=place, kind=kind
        )
        turn = job.operators[0].departure(draft, Random(number))
        edits = (replace(turn, action="departure", part=place),)
    case = render(seed, edits)
    played[name, number] = case, await Sender(job).send(case)


async def play_all(base_url):
    played = {}
    async with metered(Meter()), anyio.create_task_group() as tasks:
        for name, departures in DEPARTURES.items():
            for number in range(COOPERATIVE + len(departures)):
                tasks.start_soon(play, name, number, base_url, played)
    return dict(sorted(played.items()))


def worded(base_url):
    """Prints each turn beside what code had chosen to say, for reading."""
    with nullcontext(base_url) if base_url else served(ANSWERS) as url:
        played = anyio.run(play_all, url)
    counts = Counter()
    for (name, number), (case, reply) in played.items():
        customer, messages = Customer(case), reply.history
        for asked, said in zip(messages[1::2], messages[2::2], strict=True):
            meant = customer.hear(asked).text
            counts["turns"] += 1
            counts["turns in code's words"] += said.content == meant
            print(f"{name} {number}: {meant!r} -> {said.content!r}")
        if number < COOPERATIVE:
            counts["cooperative conversations"] += 1
            counts["that reached their goal"] += AGENTS[name].has_reached_its_goal(reply)
    print(dict(counts))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["bugs", "random", "tree", "mended", "worded"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--agent", choices=AGENTS)
    parser.add_argument("--base-url")
    given = parser.parse_args()
    # The design was tuned on the first hundred random seeds.
    runs = range(100, 100 + given.runs)
    print("| Agent | Run | Confirmed, of 8 | Entries | Runs that missed each |")
    for name in [given.agent] if given.agent else AGENTS:
        goal = row(name, "mcts", runs) if "bugs" in given.parts else 7
        if "tree" in given.parts:
            row(name, "without sweeping its states", runs, tuning={"sweeps": 0})
        for times in LADDER * ("random" in given.parts):
            label = f"random, {times * CALLS:,} calls"
            if row(name, label, runs, strategy="random", calls=times * CALLS) >= goal:
                break
        if "mended" in given.parts:
            found = sum(len(each.findings) for each in results(AGENTS[name], runs, bugs=()))
            print(f"Findings on the mended {name}: {found}", flush=True)
    if "worded" in given.parts:
        worded(given.base_url)


if __name__ == "__main__":
    main()
