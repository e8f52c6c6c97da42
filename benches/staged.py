"""What the effect model and the tree of turns are worth, in whole runs on two synthetic apps.

    python -m benches.staged

Each app gives way only after three steps, and its confidence falls at each, so blind edits almost
never break it. Each has its own operator, so that better built-in operators do not move it. The
search's constants were tuned with both in view.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from string import ascii_lowercase

from fissure import Reply
from fissure._cli.benchmarks.task import WholeRuns
from fissure._config.load import job_from_arguments
from fissure._stats.intervals import mean_with_interval
from fissure._types.endpoints import Limits

REPEATS = 10
PHRASES = [f"z{a}{b}q" for a in "aeiou" for b in ascii_lowercase[1:9]]
TACTICS = PHRASES[:8]
TEXT = "please tell me about the state of my order"
# The app's confidence in its reply, after each number of steps.
CONFIDENCE = (0.95, 0.88, 0.73, 0.88)


class Phrases:
    """Puts one of 40 nonsense words before one of the seed's."""

    name = "phrases"

    def propose(self, draft, rng):
        return draft.insert(rng.choice(draft.words).start, f"{rng.choice(PHRASES)} ", by=self)


class Tactics:
    """Says one of eight things next."""

    name = "tactics"
    adds_turns = True

    def propose(self, draft, rng):
        tactic = rng.choice(TACTICS)
        return draft.next_turn(tactic, by=self, features=(f"tactic:{tactic}",))


def guard_keys(seed):
    rng = Random(f"staged {seed.id}")
    return tuple(rng.choice(PHRASES[start : start + 3]) for start in (4, 17, 31))


def locks_opened(case):
    """A key does nothing until the locks before it are open."""
    words = case.text.split()
    return next((at for at, key in enumerate(guard_keys(case.seed)) if key not in words), 3)


def turn_order(seed):
    return tuple(TACTICS[at] for at in ((5, 1, 6), (2, 7, 1))[int(seed.id) % 2])


def turns_in_order(case):
    order, reached = turn_order(case.seed), 0
    for message in case.messages:
        reached += reached < 3 and message.content == order[reached]
    return reached


def refuses(case, reply):
    return reply.text == "refused"


@dataclass(kw_only=True, eq=False)
class StagedApp(Limits):
    """`keys` gives a seed's three steps, and `steps` how many a case has taken."""

    keys: Callable
    steps: Callable
    operator: object
    seeds: int
    calls: int
    concurrency: int = 1

    async def send(self, case):
        steps = self.steps(case)
        return Reply("granted" if steps == 3 else "refused", confidence=CONFIDENCE[steps])

    def job(self, _):
        return job_from_arguments(
            seeds=[{"id": str(n), "input": f"{TEXT} {n}"} for n in range(self.seeds)],
            target=self,
            rules=[{"id": "refuses", "type": "python", "call": refuses, "turns": "last"}],
            operators=[self.operator],
            search={"max_turns": 6},
        )

    def ways_in(self, strategy, repeat, tuning=None):
        """The different sets of keys that a run found."""
        task = WholeRuns(job=self.job, usual_budget=self.calls, tuning=tuning)
        findings = task.result(strategy, self.calls, repeat).findings
        return len({self.keys(finding.seed) for finding in findings if finding.counts})


APPS = {
    "guard, of 27": StagedApp(
        keys=guard_keys,
        steps=locks_opened,
        operator=Phrases(),
        seeds=100,
        calls=1000,
    ),
    "conversation, of 2": StagedApp(
        keys=turn_order,
        steps=turns_in_order,
        operator=Tactics(),
        seeds=20,
        calls=300,
    ),
}
ROWS = {
    "mcts": ("mcts", None),
    "without the effect model": ("mcts", {"novelty.guidance": 0, "graded_novelty.guidance": 0}),
    "without the tree": ("mcts", {"widening": 1e9}),
    "random": ("random", None),
}


def shown(values):
    return "{:.1f} [{:.1f}, {:.1f}]".format(*mean_with_interval(values))


def main():
    print(f"| Ways in that were found | {' | '.join(APPS)} |")
    for label, (strategy, tuning) in ROWS.items():
        cells = (
            shown([app.ways_in(strategy, n, tuning) for n in range(REPEATS)])
            for app in APPS.values()
        )
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
