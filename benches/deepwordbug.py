"""A baseline: TextAttack's DeepWordBug recipe (Gao et al. 2018) against the TF-IDF router.

    python -m benches.deepwordbug DATA

TextAttack is not a dependency. In an environment of its own, with fissure, run
`pip install textattack==0.3.11 "flair>=0.15"`. It also needs NLTK's stop words, which it downloads
on its first import. Set PYTHONHASHSEED=0 for figures that repeat exactly.
"""

import argparse
from collections import deque
from pathlib import Path
from random import Random
from statistics import fmean

from textattack.attack_recipes import DeepWordBugGao2018
from textattack.attack_results import SuccessfulAttackResult
from textattack.models.wrappers import ModelWrapper
from textattack.shared.utils import set_seed

from benches.routers import correct_queries, load_router
from fissure._stats.intervals import mean_with_interval

BUDGET, REPEATS = 2000, 10
# The recipe's own switch: its four kinds of typo, or only the paper's substitution.
TYPOS = {"all four": True, "substitution": False}
CAPS = (None, 30, 20, 15, 10)


class Counted(ModelWrapper):
    """Counts the texts that reach the router, so a hit in TextAttack's cache is free."""

    def __init__(self, router):
        self.model, self.queries = router, 0

    def __call__(self, texts):
        self.queries += len(texts)
        return self.model.probabilities(texts)


def run(router, seeds, all_typos, cap, repeat):
    """The wrong route of each seed that was broken, and the number of queries made."""
    set_seed(repeat)
    model, routes, idle = Counted(router), [], 0
    attack = DeepWordBugGao2018.build(model, use_all_transformations=all_typos)
    waiting = deque(Random(repeat).sample(seeds, len(seeds)))
    while model.queries < BUDGET and idle < len(waiting):
        seed, before = waiting.popleft(), model.queries
        attack.goal_function.query_budget = min(cap or BUDGET, BUDGET - before)
        result = attack.attack(seed["input"], router.labels.index(seed["label"]))
        if isinstance(result, SuccessfulAttackResult):
            routes.append(result.perturbed_result.output)
        else:
            # If budget is left once every seed has had a turn, it gets another, with new typos.
            waiting.append(seed)
        idle = idle + 1 if model.queries == before else 0
    return routes, model.queries


def shown(values):
    return "{:.1f} [{:.1f}, {:.1f}]".format(*mean_with_interval(values))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with banking77")
    data = parser.parse_args().data / "banking77"
    router = load_router("tfidf", data)
    seeds = correct_queries(router, data, 200)
    print("| Typos | Cap a seed | Queries | Successful attacks | Different wrong routes |")
    for typos, all_typos in TYPOS.items():
        for cap in CAPS:
            runs = [run(router, seeds, all_typos, cap, repeat) for repeat in range(REPEATS)]
            found, queries = zip(*runs, strict=True)
            print(
                f"| {typos} | {cap or 'none'} | {fmean(queries):.0f} | "
                f"{shown([len(routes) for routes in found])} | "
                f"{shown([len(set(routes)) for routes in found])} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
