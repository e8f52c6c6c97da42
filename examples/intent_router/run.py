"""Fits the router, picks 200 test queries that it gets right, and searches for failures."""

import csv
import os
import sys
from itertools import islice
from pathlib import Path
from random import Random

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import launch  # noqa: E402

NAME = "intent_router"


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [(row["text"], row.get("label") or row["category"]) for row in csv.DictReader(file)]


def fit(app, queries):
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    print(f"Fitting the router on {len(queries):,} queries. This is done once.", file=sys.stderr)
    texts, labels = zip(*queries, strict=True)
    model = LogisticRegression(C=20, max_iter=1000).fit([app.embed(t) for t in texts], labels)
    partial = app.WEIGHTS.with_suffix(".partial.npz")
    np.savez(partial, labels=model.classes_, weights=model.coef_, bias=model.intercept_)
    partial.replace(app.WEIGHTS)


def write_seeds(app, queries, path):
    Random(0).shuffle(queries)
    right = (row for row in dict.fromkeys(queries) if app.route(row[0])["text"] == row[1])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("input", "label"), *islice(right, 200)])


def main():
    data = launch.data("banking77", "github.com/PolyAI-LDN/task-specific-datasets")
    folder = launch.folder(NAME)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import app

    if not app.WEIGHTS.exists():
        fit(app, read(data / "train.csv"))
    write_seeds(app, read(data / "test.csv"), folder / "seeds.csv")
    return launch.run(NAME, HERE / "fissure.yaml")


if __name__ == "__main__":
    sys.exit(main())
