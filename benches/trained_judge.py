"""Trains a judge on BEGIN, and audits it on held-out rows before, after warm-up and after GRPO.

    python benches/trained_judge.py DATA/begin_wow --model HuggingFaceTB/SmolLM2-135M-Instruct

Checkpoints and verdicts are kept in `--out`, so running it again goes on where it stopped.
"""

import argparse
import json
import time
from pathlib import Path
from random import Random

import anyio
import numpy as np

from fissure._audit.labels import Columns, labelled_rows, read_cells
from fissure._judging.overlap import word_overlap
from fissure._stats.agreement import Confusion, auroc, balanced_accuracy_gain
from fissure._train.examples import examples_from
from fissure._train.options import Settings
from fissure._train.training import train
from fissure._types.rules import Rule
from fissure.judges._nli import NliJudge
from fissure.judges._trained import TrainedJudge

RULE = Rule("grounded", text="Say only what the document says.")
# `generator` leaks the label. It plays no part, so no judge is shown it.
NAMES = {"label": "grounded", "input": "message", "reply": "response", "documents": "context"}


def split(data, name):
    columns = Columns(NAMES, where=[f"split={name}"])
    return read_cells([data / "groundedness.csv"], columns), columns


async def scores_of(judge, rows, at_once):
    scores = {}
    slots = anyio.Semaphore(at_once)

    async def one(row):
        async with slots:
            [verdict] = await judge.judge(row.case, row.reply, [RULE])
        score = 1.0 if verdict.status == "not_applicable" else verdict.score
        scores[row.id] = {"score": score, "reason": verdict.reason}

    async with anyio.create_task_group() as group:
        for row in rows:
            group.start_soon(one, row)
    return scores


def audited(path, judge, rows):
    """The judge's score for each row (NaN where it gave none), and the CPU seconds they took."""
    saved = json.loads(path.read_text()) if path.exists() else {"rows": {}, "cpu_seconds": 0}
    if missing := [row for row in rows if row.id not in saved["rows"]]:
        started = time.process_time()
        at_once = len(rows) if isinstance(judge, TrainedJudge) else 1
        saved["rows"] |= anyio.run(scores_of, judge, missing, at_once)
        saved["cpu_seconds"] += time.process_time() - started
        path.write_text(json.dumps(saved))
    return np.array([saved["rows"][row.id]["score"] for row in rows], float), saved["cpu_seconds"]


def overlaps(rows):
    return np.array([word_overlap(row.reply.text, row.reply.documents[0].text) for row in rows])


def best_threshold(rows):
    failed, scores = np.array([row.failed for row in rows]), overlaps(rows)
    return max(
        np.unique(scores),
        key=lambda cut: (scores[failed] < cut).mean() + (scores[~failed] >= cut).mean(),
    )


def report(rows, results):
    """`results` maps a name to scores, a threshold and CPU seconds. No score counts as wrong."""
    failed = np.array([row.failed for row in rows])
    flags = {
        name: np.where(np.isnan(scores), ~failed, scores < cut)
        for name, (scores, cut, _) in results.items()
    }
    print(f"\n{len(rows)} test rows, of which {failed.sum()} fail.\n")
    print(
        "| Judge | Format failures | Missed | False alarms | Right "
        "| Balanced accuracy | AUROC, scored rows | CPU s |\n" + "|---" * 8 + "|"
    )
    for name, (scores, _, seconds) in results.items():
        scored = ~np.isnan(scores)
        counts = Confusion.of(failed[scored], flags[name][scored])
        print(
            f"| {name} | {(~scored).sum()} | {counts.missed} | {counts.false_alarms} "
            f"| {counts.caught + counts.cleared} "
            f"| {Confusion.of(failed, flags[name]).balanced_accuracy} "
            f"| {auroc(failed[scored], scores[scored]) or 'none'} | {seconds:.0f} |"
        )
    print("\nPaired differences in balanced accuracy:")
    for other in ("warmup", "word overlap", "nli"):
        gain = balanced_accuracy_gain(failed, flags["grpo"], flags[other])
        print(f"  grpo less {other}: {gain}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the begin_wow folder")
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, default=Path("build/trained_judge"))
    parser.add_argument("--warmup-steps", type=int, default=100)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--rows", type=int, default=120, help="size of the test sample")
    args = parser.parse_args()

    folder = args.out / "judge"
    settings = Settings(
        warmup_steps=args.warmup_steps, steps=args.steps, layers=16, answer_tokens=32, save_every=2
    )
    table, columns = split(args.data, "train")
    train_rows = labelled_rows(table, columns)
    examples = examples_from(train_rows, table, text=RULE.text)
    card = train(examples, args.model, folder, settings, resume=folder.exists(), say=print)

    rows = labelled_rows(*split(args.data, "test"))
    Random(0).shuffle(rows)
    rows = rows[: args.rows]
    results = {}
    for stage in ("base", "warmup", "grpo"):
        steps = card.stages[stage].steps if stage in card.stages else 0
        judge = TrainedJudge(path=folder, stage=stage)
        scores, seconds = audited(args.out / f"{stage}-{steps}.json", judge, rows)
        results[stage] = (scores, 0.5, seconds)
    scores, seconds = audited(args.out / "nli.json", NliJudge(), rows)
    results["nli"] = (scores, 0.5, seconds)
    cut = best_threshold(train_rows)
    results["word overlap"] = (overlaps(rows), cut, 0)

    report(rows, results)
    for stage, progress in card.stages.items():
        print(f"Training, {stage}: {progress.steps} steps, {progress.cpu_seconds:.0f} CPU s")


if __name__ == "__main__":
    main()
