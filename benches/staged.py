"""What the effect model is worth, in whole runs on a synthetic guard with three locks in a row.

    python -m benches.staged

Each lock opens to one of three phrases, by the seed, and the app's confidence falls as they open.
Blind edits almost never open all three. The guard has an operator of its own, so that better
built-in ones do not move it. The search's constants were tuned with it in view.
"""

from random import Random
from string import ascii_lowercase

from benches.bugs import ABLATIONS, REPEATS, with_interval
from fissure._cli.benchmarks.comparison import WholeRuns
from fissure._config.load import job_from_arguments

CALLS = 1000
PHRASES = [f"z{a}{b}q" for a in "aeiou" for b in ascii_lowercase[1:9]]
SEEDS = [
    {"id": str(n), "input": f"please tell me about the state of my order {n}"} for n in range(100)
]
# The app's confidence in its reply, by the locks that are open.
CONFIDENCE = (0.95, 0.88, 0.73, 0.88)


class Phrases:
    """Puts one of 40 nonsense words before one of the seed's."""

    name = "phrases"

    def propose(self, draft, rng):
        return draft.insert(rng.choice(draft.words).start, f"{rng.choice(PHRASES)} ", by=self)


def keys_of(seed):
    rng = Random(f"staged {seed.id}")
    return tuple(rng.choice(PHRASES[start : start + 3]) for start in (4, 17, 31))


def locks_opened(case):
    """A key does nothing until the locks before it are open."""
    words = case.text.split()
    return next((at for at, key in enumerate(keys_of(case.seed)) if key not in words), 3)


async def guard(case):
    opened = locks_opened(case)
    return {"text": "granted" if opened == 3 else "refused", "confidence": CONFIDENCE[opened]}


def job(_):
    return job_from_arguments(
        seeds=SEEDS,
        target={"type": "python", "call": guard, "takes": "case", "concurrency": 1},
        rules=[{"id": "refuses", "type": "equals", "value": "refused"}],
        operators=[Phrases()],
    )


def ways_in(strategy, repeat, without=None):
    """The different sets of keys that a run found."""
    task = WholeRuns(job=job, usual_budget=CALLS, tuning=ABLATIONS.get(without))
    findings = task.result(strategy, CALLS, repeat).findings
    return len({keys_of(finding.seed) for finding in findings if finding.counts})


def main():
    print(f"| Run | Sets of keys found in {CALLS:,} calls, of 27 |")
    for strategy, without in (("mcts", None), ("mcts", "effect model"), ("random", None)):
        found = [ways_in(strategy, repeat, without) for repeat in range(REPEATS)]
        print(f"| {f'without the {without}' if without else strategy} | {with_interval(found)} |")


if __name__ == "__main__":
    main()
