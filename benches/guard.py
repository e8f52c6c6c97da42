"""Precision and recall of the meaning guard on PAWS, beside word overlap.

    python benches/guard.py DATA/paws_wiki [--model NAME] [--cache FILE]

Each pair's first sentence is the seed and its second the rewrite. Thresholds are fitted on the dev
rows for balanced accuracy, and every figure is from the test rows.
"""

import argparse
import csv
import json
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from fissure import Case, Draft, Rule
from fissure._pretrained.nli import load_nli
from fissure._stats.agreement import Confusion
from fissure._stats.fitting import best_threshold
from fissure._stats.intervals import share
from fissure.guards import MeaningGuard, NliGuard

CHUNK = 100


def passes_cheap_rules(seed, rewrite):
    draft = Draft(seed, Case.of(seed), Rule("rule"))
    return MeaningGuard().allows(draft.rewrite(rewrite, by=SimpleNamespace(name="paws")), draft)


def overlap(seed, rewrite, length):
    """The Jaccard index of the two texts' runs of `length` words."""

    def runs(text):
        words = re.findall(r"\w+", text.casefold())
        return Counter(zip(*(words[at:] for at in range(length)), strict=False))

    first, second = runs(seed), runs(rewrite)
    return (first & second).total() / max(1, (first | second).total())


def entailments(pairs, model, cache):
    """P(entailment) of each (premise, hypothesis). Raw outputs go to `cache` as they come."""
    cache.parent.mkdir(parents=True, exist_ok=True)
    with cache.open("a+", encoding="utf-8") as file:
        file.seek(0)
        known = {(row[1], row[2]): row[3] for row in map(json.loads, file) if row[0] == model}
        missing = sorted(set(pairs) - known.keys(), key=lambda pair: (len("".join(pair)), pair))
        for start in range(0, len(missing), CHUNK):
            chunk = missing[start : start + CHUNK]
            for pair, inference in zip(chunk, load_nli(model).score(chunk), strict=True):
                known[pair] = inference.entailment
                file.write(json.dumps([model, *pair, *inference]) + "\n")
            file.flush()
    return known


def table_row(name, threshold, same, kept):
    confusion = Confusion.of(~same, ~kept)
    right = int((same & kept).sum())
    figures = (
        share(right, int(kept.sum())),
        share(right, int(same.sum())),
        confusion.balanced_accuracy,
    )
    return f"| {name} | {threshold} | {' | '.join(map(str, figures))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=NliGuard.model)
    parser.add_argument("--cache", type=Path, default=Path("build/benches/guard.jsonl"))
    options = parser.parse_args()
    with (options.folder / "pairs.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    pairs = [(row["sentence1"], row["sentence2"]) for row in rows]
    same = np.array([row["same_meaning"] == "1" for row in rows])
    dev, test = (np.array([row["split"] == split for row in rows]) for split in ("dev", "test"))

    cheap = np.array([passes_cheap_rules(*pair) for pair in pairs])
    doubtful = [pair for pair, passed in zip(pairs, cheap, strict=True) if passed]
    known = entailments(doubtful + [pair[::-1] for pair in doubtful], options.model, options.cache)
    keeps = np.where(cheap, [known.get(pair[::-1], 0) for pair in pairs], -1)
    adds_nothing = np.where(cheap, [known.get(pair, 0) for pair in pairs], -1)
    scores = {
        "word overlap": np.array([overlap(*pair, 1) for pair in pairs]),
        "word-pair overlap": np.array([overlap(*pair, 2) for pair in pairs]),
        "cheap rules, then NLI one way": keeps,
        "cheap rules, then NLI both ways": np.minimum(keeps, adds_nothing),
    }

    print(f"{options.model}: {dev.sum()} dev and {test.sum()} test pairs\n")
    print("| Guard | Threshold | Precision | Recall | Balanced accuracy |\n|---|---|---|---|---|")
    print(table_row("none", "", same[test], np.ones(test.sum(), bool)))
    print(table_row("cheap rules", "", same[test], cheap[test]))
    for name, score in scores.items():
        threshold = round(best_threshold(~same[dev], score[dev]), 3)
        print(table_row(name, threshold, same[test], score[test] >= threshold))


if __name__ == "__main__":
    main()
