"""The single judge and each compound on a real model, against human labels.

    python benches/judges.py BASE_URL MODEL DATA [--rows 16] [--cheap URL MODEL]

DATA holds `begin_wow/groundedness.csv`. Rows come in pairs of one grounded and one ungrounded
reply, and every judge finishes a pair before the next, so a run that is cut short still compares
like with like. Answers are saved as they come and reused, between judges and between runs; a judge
is charged for a reused answer as if it had made the call.
"""

import argparse
import csv
import json
from collections import Counter, defaultdict
from dataclasses import replace
from hashlib import sha256
from itertools import chain
from pathlib import Path
from random import Random

import anyio

from fissure._calls.meter import metered
from fissure._judging.overlap import word_overlap
from fissure._stats.agreement import Confusion, auroc
from fissure._stats.fitting import best_threshold
from fissure._stats.intervals import mean_share, share
from fissure._types.cases import Case, Reply, Token
from fissure._types.errors import EndpointStopped
from fissure._types.records import dump
from fissure._types.rules import Rule, Verdict
from fissure.judges import (
    Cascade,
    Critique,
    Debate,
    Ensemble,
    ModelJudge,
    Pairwise,
    Rubric,
    SelfVerify,
)
from fissure.models import OpenAIModel

RULE = Rule("grounded", text="Everything in the reply must be supported by the document.")


class Saved:
    """A model whose answers are kept in a file, and whose use is added to `cost`."""

    def __init__(self, base_url, model, path, cost):
        self.model, self.path, self.cost = model, path, cost
        self.client = OpenAIModel(base_url=base_url, model=model, concurrency=1, timeout=1800)
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        self.answers = {record["key"]: record for record in map(json.loads, lines)}

    async def complete(self, messages, **wishes):
        key = sha256(dump([self.model, messages, wishes]).encode()).hexdigest()
        if key not in self.answers:
            reply = await self.client.complete(messages, **wishes)
            line = dump({"key": key, "reply": replace(reply, data=None), "tokens": reply.tokens})
            self.answers[key] = json.loads(line)
            with self.path.open("a", encoding="utf-8") as file:
                print(line, file=file)
        record = self.answers[key]
        reply = Reply.from_record(record["reply"])
        self.cost["calls"] += 1
        if reply.usage:
            self.cost.update(read=reply.usage.input_tokens, written=reply.usage.output_tokens)
        return replace(reply, tokens=tuple(Token(**token) for token in record["tokens"]))


def lineup(model, cheap, max_tokens):
    shared = {"model": model, "max_tokens": max_tokens}
    single = ModelJudge(**shared)
    judges = {
        "single": single,
        "verify": SelfVerify(**shared),
        "critique": Critique(**shared),
        "debate": Debate(**shared),
        "rubric": Rubric(**shared, criteria=2),
        "ensemble of methods": Ensemble(judges=[single, Debate(**shared), Critique(**shared)]),
    }
    if cheap:
        small = ModelJudge(model=cheap, max_tokens=max_tokens)
        judges["single, cheap model"] = small
        judges["ensemble of models"] = Ensemble(judges=[single, small], weights=[2, 1])
        judges["cascade"] = Cascade(cheap=small, strong=single)
    return judges


def sample(rows, longest):
    """Pairs of a grounded and an ungrounded short reply. A pair shares its document, and no two
    pairs do."""
    short = [r for r in rows if len(r["context"] + r["message"] + r["response"]) <= longest]
    Random(0).shuffle(short)
    by_document = defaultdict(dict)
    for row in short:
        by_document[row["context"]].setdefault(row["grounded"], row)
    return [(both["1"], both["0"]) for both in by_document.values() if len(both) == 2]


def case_of(row):
    return Case.of({"input": row["message"].strip() or "Go on.", "documents": row["context"]})


def overlap(row):
    return word_overlap(row["response"], row["context"])


async def attempt(job):
    """A judge that would stop a run is unscored here, so that the others go on."""
    try:
        return await job
    except EndpointStopped as stop:
        return Verdict(status="unscored", reason=str(stop))


async def one_verdict(judge, row):
    return (await judge.judge(case_of(row), Reply(row["response"]), [RULE]))[0]


def table(results, rows, threshold):
    """A row with no score counts against the judge, and as 0.5 in the AUROC."""
    failed = [row["grounded"] == "0" for row in rows]
    lines = [
        "| Judge | Balanced accuracy | Caught | Cleared | AUROC | Unscored | Calls | Tokens in "
        "| Tokens out |",
        "|---" * 9 + "|",
    ]
    baseline = [{"score": overlap(row), "cost": {}} for row in rows]
    for name, records in {"word overlap": baseline, **results}.items():
        if name == "pairwise":
            continue
        scores = [record["score"] for record in records]
        below = threshold if records is baseline else RULE.threshold
        flagged = [not f if s is None else s < below for s, f in zip(scores, failed, strict=True)]
        counts = Confusion.of(failed, flagged)
        lines.append(
            f"| {name} | {short(counts.balanced_accuracy)} | {counts.caught}/{counts.failures} "
            f"| {counts.cleared}/{counts.passes} "
            f"| {short(auroc(failed, [0.5 if s is None else s for s in scores]))} "
            f"| {scores.count(None)} | {mean_cost(records)} |"
        )
    return "\n".join(lines)


def pair_table(results, pairs):
    """How often each method ranks a pair's grounded reply above the other. A tie is wrong."""
    single, compared = results["single"], results["pairwise"]
    scored = [(a["score"], b["score"]) for a, b in zip(single[::2], single[1::2], strict=True)]
    both = [{"cost": Counter(a["cost"]) + Counter(b["cost"])}
            for a, b in zip(single[::2], single[1::2], strict=True)]  # fmt: skip
    orders = [record["details"].get("members", {}).values() for record in compared]
    each_order = mean_share([sum(s > 0.5 for s in scores) / 2 for scores in orders], 2)
    unscored = sum(record["score"] is None for record in compared)

    def right(outcomes):
        return short(share(sum(outcomes), len(pairs)))

    return "\n".join(
        [
            "| Method | Pairs ranked right | Unscored | Calls | Tokens in | Tokens out |",
            "|---" * 6 + "|",
            f"| word overlap | {right(overlap(a) > overlap(b) for a, b in pairs)} "
            + "| 0 " * 4
            + "|",
            f"| single, on each reply | {right(None not in s and s[0] > s[1] for s in scored)} "
            f"| {sum(None in s for s in scored)} | {mean_cost(both)} |",
            f"| pairwise, both orders | {right((r['score'] or 0) > 0.5 for r in compared)} "
            f"| {unscored} | {mean_cost(compared)} |",
            f"\nOne order alone: {short(each_order)}. Same winner in both orders: "
            f"{sum(len({s > 0.5 for s in scores}) == 1 for scores in orders)} of {len(pairs)}.",
        ]
    )


def short(estimate):
    return "{:.2f} [{:.2f}, {:.2f}]".format(*estimate)


def mean_cost(records):
    calls, read, written = (
        sum(record["cost"].get(key, 0) for record in records) / len(records)
        for key in ("calls", "read", "written")
    )
    return f"{calls:.1f} | {read:.0f} | {written:.0f}"


async def main(options):
    path = options.data / "begin_wow" / "groundedness.csv"
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    train = [row for row in rows if row["split"] == "train"]
    threshold = best_threshold([row["grounded"] == "0" for row in train], list(map(overlap, train)))
    pairs = sample([row for row in rows if row["split"] == options.split], options.longest)
    pairs = pairs[: options.rows // 2]

    options.out.mkdir(parents=True, exist_ok=True)
    cost, answers = Counter(), options.out / "answers.jsonl"
    model = Saved(options.base_url, options.model, answers, cost)
    cheap = Saved(*options.cheap, answers, cost) if options.cheap else None
    results = defaultdict(list)

    async def record(name, row, job):
        cost.clear()
        verdict = await attempt(job)
        entry = {"row": row["id"], "score": verdict.score, "status": verdict.status}
        entry |= {"reason": verdict.reason, "details": verdict.details, "cost": dict(cost)}
        results[name].append(entry)
        (options.out / "verdicts.json").write_text(dump(results), encoding="utf-8")

    report = "No pair of rows is that short."
    async with metered(None):
        for done, (good, bad) in enumerate(pairs, 1):
            for row in (good, bad):
                for name, judge in lineup(model, cheap, options.max_tokens).items():
                    await record(name, row, one_verdict(judge, row))
            compare = Pairwise(model=model, max_tokens=options.max_tokens).compare
            job = compare(case_of(good), good["response"], bad["response"], RULE)
            await record("pairwise", good, job)
            report = (
                f"{options.model}, {2 * done} {options.split} rows. Cost is per row or pair.\n\n"
                f"{table(results, list(chain(*pairs[:done])), threshold)}\n\n"
                f"{pair_table(results, pairs[:done])}\n"
            )
            (options.out / "report.md").write_text(report, encoding="utf-8")
    print(report)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--cheap", nargs=2, metavar=("URL", "MODEL"), help="a second, small model")
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--split", default="test", choices=["train", "dev", "test"])
    parser.add_argument("--longest", type=int, default=300, help="characters in a row")
    parser.add_argument("--max-tokens", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("build/benches/judges"))
    anyio.run(main, parser.parse_args())
