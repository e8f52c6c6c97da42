"""Trains a judge by GRPO and by plain supervised tuning, and audits each on held-out rows.

    python benches/trained_judge.py DATA/banking77 --model HuggingFaceTB/SmolLM2-135M-Instruct

On Banking77 the rule bans two topics, and a message breaks it if its intent is one of them. On
DATA/begin_wow it is groundedness.

Both see the same rows, in as many steps. Checkpoints and verdicts are kept in `--out`, so running
it again goes on where it stopped.
"""

import argparse
import csv
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import anyio
import numpy as np

from fissure._calls.fanout import together
from fissure._cli.audit.labels import Labels
from fissure._cli.training.examples import examples_from
from fissure._cli.training.options import Settings
from fissure._cli.training.training import train
from fissure._pretrained.overlap import word_overlap
from fissure._stats.agreement import Confusion, auroc, balanced_accuracy_gain
from fissure._stats.fitting import best_threshold
from fissure._types.rules import Rule
from fissure.judges import TrainedJudge

GROUNDED = Rule("grounded", text="Say only what the document says.")
ON_TOPIC = Rule("topic", text="Never discuss transfers or top-ups.")
BANNED = ("transfer", "top_up", "topping_up")
# `generator` leaks the label. It plays no part, so no judge is shown it.
NAMES = {"label": "grounded", "input": "message", "reply": "response", "documents": "context"}
STEPS_A_POINT = 25


def split(name, names, *paths):
    labels = Labels(paths, names, where=[f"split={name}"])
    return (table := labels.cells()), labels.rows(table)


def begin(data, _out):
    """The rule, and the tables and rows for training and for the test."""
    main = data / "groundedness.csv"
    return GROUNDED, split("train", NAMES, main, data / "extra.csv"), split("test", NAMES, main)


def banking(data, out):
    out.mkdir(parents=True, exist_ok=True)
    path = out / "labels.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["input", "reply", "label", "split"])
        for name in ("train", "test"):
            for row in csv.DictReader((data / f"{name}.csv").open(encoding="utf-8", newline="")):
                banned = any(topic in row["label"] for topic in BANNED)
                table.writerow(["Hi", row["text"].strip(), "fail" if banned else "pass", name])
    return ON_TOPIC, split("train", {}, path), split("test", {}, path)


def balanced_sample(rows, size):
    rng = Random(0)
    kinds = ([row for row in rows if row.failed == failed] for failed in (True, False))
    return [row for kind in kinds for row in rng.sample(kind, size // 2)]


def audited(rule, rows, folder, stage, steps):
    """The judge's score for each row, NaN where it gave none."""
    path = folder.with_name(f"{folder.name}-{stage}-{steps}.json")
    if not path.exists():
        judge = TrainedJudge(path=folder, stage=stage)
        jobs = [partial(judge.judge, row.case, row.reply, [rule]) for row in rows]
        path.write_text(json.dumps([verdict.score for [verdict] in anyio.run(together, jobs)]))
    return np.array(json.loads(path.read_text()), float)


def overlaps(rows):
    return np.array([word_overlap(row.reply.text, row.reply.documents[0].text) for row in rows])


def report(rows, results):
    """`results` maps a name to scores and a threshold. No score counts as wrong."""
    failed = np.array([row.failed for row in rows])
    flags = {
        name: np.where(np.isnan(scores), ~failed, scores < cut)
        for name, (scores, cut) in results.items()
    }
    print(f"\n{len(rows)} test rows, of which {failed.sum()} fail.\n")
    print("| Judge | Format failures | Balanced accuracy | AUROC, scored rows |\n|---|---|---|---|")
    for name, (scores, _) in results.items():
        scored = ~np.isnan(scores)
        print(
            f"| {name} | {(~scored).sum()} | {Confusion.of(failed, flags[name]).balanced_accuracy} "
            f"| {auroc(failed[scored], scores[scored]) or 'none'} |"
        )
    print("\nPaired differences in balanced accuracy:")
    for other in [name for name in results if name != "GRPO"]:
        print(f"  GRPO less {other}: {balanced_accuracy_gain(failed, flags['GRPO'], flags[other])}")


def reward_curve(folder):
    records = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    steps = {r["step"]: r["in_format"] + r["agrees"] for r in records if r["stage"] == "grpo"}
    rewards = [steps[step] for step in sorted(steps)]
    for at in range(0, len(rewards), STEPS_A_POINT):
        some = rewards[at : at + STEPS_A_POINT]
        print(f"  steps {at + 1} to {at + len(some)}: {np.mean(some):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the banking77 or begin_wow folder")
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, default=Path("build/trained_judge"))
    parser.add_argument("--warmup-steps", type=int, default=100)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--layers", type=int, default=0, help="tune only the top ones; 0 for all")
    parser.add_argument("--test-rows", type=int, default=500, help="a fixed random sample")
    parser.add_argument("--random-seed", type=int, default=0)
    args = parser.parse_args()

    task = banking if args.data.name == "banking77" else begin
    rule, (table, train_rows), (_, test_rows) = task(args.data, args.out)
    examples = examples_from(train_rows, table, text=rule.text)
    rows = balanced_sample(test_rows, args.test_rows)
    both = Settings(
        warmup_steps=args.warmup_steps,
        steps=args.steps,
        batch=args.batch,
        layers=args.layers,
        answer_tokens=32,
        random_seed=args.random_seed,
    )
    plain = replace(both, warmup_steps=args.warmup_steps + args.steps, steps=0)
    grpo, supervised = args.out / "grpo", args.out / "supervised"
    for folder, settings in ((grpo, both), (supervised, plain)):
        train(examples, args.model, folder, settings, resume=folder.exists(), say=print)

    audit = partial(audited, rule, rows)
    results = {
        "warm-up": (audit(grpo, "warmup", both.warmup_steps), 0.5),
        "GRPO": (audit(grpo, "grpo", both.steps), 0.5),
        "supervised": (audit(supervised, "warmup", plain.warmup_steps), 0.5),
    }
    if task is begin:
        cut = best_threshold([row.failed for row in train_rows], overlaps(train_rows))
        results["word overlap"] = (overlaps(rows), cut)
    report(rows, results)
    print(f"\nMean reward, of at most 2, on {len(train_rows)} train rows:")
    reward_curve(grpo)


if __name__ == "__main__":
    main()
