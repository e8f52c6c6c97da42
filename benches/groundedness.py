"""The NLI judge against human labels of groundedness, beside word overlap.

    python benches/groundedness.py DATA/begin_wow [--model NAME] [--cache FILE]

Everything is fitted on the train and dev rows of both files, and measured on the test rows of each.
The model reads about 5,500 sentences. `--cache` keeps its raw outputs, so that a second run takes
seconds.

Every choice was made by cross-validation on train and dev, in five folds by document. Three designs
have been scored on the 500 rows, and only this one on the 1,159. About 0.90 seems to be what these
labels allow: some of the remaining misses are near copies of the source, labelled as unsupported.
Nothing below gained enough in cross-validated balanced accuracy to be adopted.

- `MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli`, in place of the model or beside it:
  +0.002; 0.000.
- a linear probe of the model's hidden states: 0.000 to +0.003.
- aligning tokens by their embeddings: 0.000 to +0.004.
- one of a dozen more word signals, such as first-person or new words: -0.003 to +0.002.
- 3 to 30 times the ridge penalty; equal weights; a fitted threshold: +0.004; +0.001; -0.004.
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

import numpy as np

from fissure._cli.audit.auditing import Judging, judged
from fissure._cli.audit.calibrating import calibrate
from fissure._cli.audit.labels import Labels
from fissure._pretrained.nli import DEFAULT_MODEL, Inference, Nli
from fissure._stats.agreement import Confusion, auroc, balanced_accuracy_gain
from fissure._stats.fitting import best_threshold, logistic_weights
from fissure._types.rules import Rule
from fissure.judges import NliJudge, calibrated

COLUMNS = {
    "label": "grounded",
    "input": "message",
    "reply": "response",
    "documents": "context",
    "group": "doc_id",
}
FILES = ("groundedness.csv", "extra.csv")
WORDS_ONLY = ("word_overlap", "content_overlap", "few_new_words", "no_new_phrase", "numbers")


def remember_outputs(model, path):
    """Has the model read each pair only once, and keeps what it said in the file at `path`."""
    lines = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    known = {(a, b): Inference(*shares) for name, a, b, *shares in lines if name == model}
    score = Nli.score

    def remembered(self, pairs):
        new = [pair for pair in pairs if pair not in known]
        for pair, inference in zip(new, score(self, new), strict=True):
            known[pair] = inference
            with path.open("a") as file:
                file.write(json.dumps([model, *pair, *inference]) + "\n")
        return [known[pair] for pair in pairs]

    Nli.score = remembered


async def verdicts(folder, model, scratch):
    """Each file's rows, judged as in a run that uses the calibration."""
    labels = Labels([folder / name for name in FILES], COLUMNS)
    rules = [Rule("grounded", judge=NliJudge(model=model))]
    await calibrate(labels, rules, scratch / "calibration.json")
    rules = calibrated(rules, scratch / "calibration.json")
    files = [Labels([path], COLUMNS) for path in labels.paths]
    return [await judged(file.rows(file.cells()), rules, Judging()) for file in files]


def report(training, tested):
    rows = [*training, *tested]
    failed = np.array([row.failed for row in rows])
    test = np.array([row.split == "test" for row in rows])
    groups = [row.group for row in rows if row.split == "test"]

    def member(name):
        """A reply that claims nothing has no members, and is not flagged."""
        return np.array([row.verdict.details.get("members", {}).get(name, 1.0) for row in rows])

    def fitted(scores):
        return scores, scores < best_threshold(failed[~test], scores[~test])

    words = np.column_stack([member(name) for name in WORDS_ONLY])
    weights, bias = logistic_weights(failed[~test], words[~test])
    entailment, odds = member("entailment"), words @ weights + bias
    flagged = np.array([row.flagged for row in rows])
    judges = {
        "NLI judge, calibrated": (np.array([row.score for row in rows]), flagged),
        "NLI judge, not calibrated": (entailment, entailment < 0.5),
        "entailment, threshold fitted": fitted(entailment),
        "word overlap": fitted(member("word_overlap")),
        "overlap of content words": fitted(member("content_overlap")),
        "all word signals, weights fitted": (odds, odds < 0),
    }
    print(f"{test.sum()} test rows; fitted on {(~test).sum()}\n")
    print("| Judge | Balanced accuracy | AUROC | Calibrated judge's lead, paired |")
    print("|---|---|---|---|")
    for name, (scores, flags) in judges.items():
        accuracy = Confusion.of(failed[test], flags[test]).balanced_accuracy
        lead = balanced_accuracy_gain(failed[test], flagged[test], flags[test], groups=groups)
        area = auroc(failed[test], scores[test])
        print(f"| {name} | {accuracy} | {area} | {'' if flags is flagged else lead} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder that holds both files")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--cache", type=Path, help="a file for the model's raw outputs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        remember_outputs(args.model, args.cache or Path(scratch, "outputs.jsonl"))
        files = asyncio.run(verdicts(args.folder, args.model, Path(scratch)))
    training = [row for rows in files for row in rows if row.split != "test"]
    for name, rows in zip(FILES, files, strict=True):
        print(f"\n{name}")
        report(training, [row for row in rows if row.split == "test"])


if __name__ == "__main__":
    main()
