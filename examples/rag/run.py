"""Indexes the passages, picks questions that the app gets right, and searches for failures."""

import json
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from random import Random

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import launch  # noqa: E402

NAME = "rag"
SEEDS = 30


def read_questions(path):
    """The questions, each with the id of its passage, and the passages by id."""
    with path.open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file if line.strip()]
    ids = {}
    for row in rows:
        row["passage"] = ids.setdefault(row["context"], f"{row['title']}-{len(ids) + 1}")
    return rows, {name: text for text, name in ids.items()}


def write_index(app, passages):
    entries = [
        {"id": name, "text": text, "vector": app.embed(text).tolist()}
        for name, text in passages.items()
    ]
    partial = app.INDEX.with_suffix(".partial")
    partial.write_text(json.dumps(entries), encoding="utf-8")
    partial.replace(app.INDEX)


def seeds_from(app, rows):
    """Questions on short passages, for speed, that both stages get right."""
    for row in Random(0).sample(rows, len(rows)):
        if len(row["context"].split()) > 100:
            continue
        question = row["question"].strip()
        reply = app.answer(question)
        if (reply["documents"][0]["id"], reply["text"]) == (row["passage"], row["answer"]):
            yield {"input": question, "passage": row["passage"], "answer": row["answer"]}


def main():
    data = launch.data("squad_dev", "github.com/google-deepmind/xquad (see the README)")
    folder = launch.folder(NAME)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import app

    rows, passages = read_questions(data / "qa.jsonl")
    if not app.INDEX.exists() or app.INDEX.stat().st_mtime < (data / "qa.jsonl").stat().st_mtime:
        print(f"Indexing {len(passages)} passages. This is done once.", file=sys.stderr)
        write_index(app, passages)
    lines = (json.dumps(seed) + "\n" for seed in islice(seeds_from(app, rows), SEEDS))
    (folder / "seeds.jsonl").write_text("".join(lines), encoding="utf-8")
    status = launch.run(NAME, HERE / "fissure.yaml")
    if status == 0:
        findings = json.loads((launch.BUILD / f"{NAME}.json").read_bytes())["findings"]
        stages = Counter(each["stage"] for each in findings if each["status"] != "not_reproduced")
        print(f"First wrong stage: retrieval in {stages['retrieval']} findings, ", end="")
        print(f"reading in {stages['answer']}.")
    return status


if __name__ == "__main__":
    sys.exit(main())
