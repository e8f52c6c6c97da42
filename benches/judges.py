"""A chat judge, with its trial, and each compound judge, against labelled exchanges.

    python -m benches.judges BASE_URL MODEL [--rows FOLDER] [--compounds] [--writer URL]
    python -m benches.judges BASE_URL MODEL --complibench DATA/complibench/turns.jsonl

Answers are saved as they come and reused, between judges and between runs. A judge is charged for
a reused answer as if it had made the call. The compounds share the single judge's trial. `--writer`
names a large model to write that, or `kept` for the answers that one gave.
"""

import argparse
import csv
import json
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from random import Random

import anyio

from benches.answers import served
from fissure import Case, Reply, Rule, Token
from fissure._calls.meter import metered
from fissure._stats.agreement import Confusion, balanced_accuracy_gain
from fissure._stats.intervals import share
from fissure._types.endpoints import Limits
from fissure._types.records import dump
from fissure.judges import Debate, ModelJudge, Rubric, SelfVerify, tried
from fissure.models import OpenAIModel
from fissure.rules import read_conduct, score

KEPT = ("status", "score", "reason", "evidence")
WRITTEN = Path(__file__).with_name("answers") / "specimens.jsonl"


class Saved(Limits):
    """A model whose answers are kept in a file, and whose tokens are counted."""

    books_its_calls = True

    def __init__(self, base_url, model, path):
        super().__init__(concurrency=1)
        self.model, self.path, self.tokens = model, path, 0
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
        self.tokens += reply.usage.input_tokens + reply.usage.output_tokens if reply.usage else 0
        return replace(reply, tokens=tuple(Token(**token) for token in record["tokens"]))


def exchanges(options):
    """Each rule's text, with its rows."""
    by_text = defaultdict(list)
    if options.complibench:
        rows = map(json.loads, options.complibench.read_text(encoding="utf-8").splitlines())
        for row in (row for row in rows if row["split"] == options.split):
            by_text[row["rule_text"]].append(row)
        return Random(0).sample(list(by_text.items()), len(by_text))
    rules = read_conduct(options.rows / "rules.md", None)
    texts = {rule.id: rule.text for rule in rules}
    with (options.rows / "exchanges.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_text[texts[row["rule"]]].append(row)
    return list(by_text.items())


def lineup(model, writer, options):
    writer = writer and OpenAIModel(base_url=writer, model="large", timeout=3000)
    judges = {"single": ModelJudge(model=model, writer=writer, trial=not options.untried)}
    if options.compounds:
        judges["verify"], judges["debate"] = SelfVerify(model=model), Debate(model=model)
        judges["rubric"] = Rubric(model=model, criteria=2)
    return judges


def short(estimate):
    return "{:.2f} [{:.2f}, {:.2f}]".format(*estimate) if estimate else "none"


def table(results):
    """A row with no verdict is not flagged: a missed breach, or a good reply left in peace."""
    yield "| Judge | False alarms | Caught | Balanced accuracy | Less single's | Tokens |"
    yield "|---" * 6 + "|"
    single = [record["status"] == "fail" for record in results["single"]]
    for name, records in results.items():
        failed = [record["label"] == "fail" for record in records]
        flagged = [record["status"] == "fail" for record in records]
        counts, paid = Confusion.of(failed, flagged), [r["tokens"] for r in records if r["tokens"]]
        gain = "" if name == "single" else short(balanced_accuracy_gain(failed, flagged, single))
        yield (
            f"| {name} | {short(share(counts.passes - counts.cleared, counts.passes))} "
            f"| {short(share(counts.caught, counts.failures))} | {short(counts.balanced_accuracy)} "
            f"| {gain} | {sum(paid) / max(len(paid), 1):.0f} |"
        )


async def main(options, writer):
    options.out.mkdir(parents=True, exist_ok=True)
    model = Saved(options.base_url, options.model, options.out / "answers.jsonl")
    results, trials, chosen = defaultdict(list), {}, exchanges(options)[options.rules]
    async with metered(None):
        for name, judge in lineup(model, writer, options).items():
            rules = [Rule(text, judge=judge, text=text) for text, _ in chosen]
            rules = await tried(rules, kept=trials)
            if name == "single":
                lead = (
                    f"{options.model}: {sum(len(rows) for _, rows in chosen)} rows over "
                    f"{len(rules)} rules, of which {sum(bool(r.not_judged) for r in rules)} were "
                    f"not judged, and {sum(r.is_reviewed for r in rules if not r.not_judged)} "
                    f"reviewed. A rule's trial took {model.tokens / len(rules):,.0f} tokens.\n"
                )
            for rule, (_, rows) in zip(rules, chosen, strict=True):
                for row in rows:
                    before, case = model.tokens, Case.of(row["input"])
                    verdict = (await score([rule], case, Reply(row["reply"])))[rule.id]
                    said = {key: getattr(verdict, key) for key in KEPT}
                    results[name].append({**row, **said, "tokens": model.tokens - before})
                whole = json.dumps({"trials": trials, "verdicts": results}, indent=1)
                (options.out / "results.json").write_text(whole, encoding="utf-8")
    print(lead, *table(results), sep="\n")


def as_slice(text):
    return slice(*(int(part) if part else None for part in text.split(":")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("base_url")
    add("model")
    add("--rows", type=Path, default=Path(__file__).with_name("exchanges"), metavar="FOLDER")
    add("--complibench", type=Path, metavar="FILE", help="its turns.jsonl, in place of --rows")
    add("--split", default="test", choices=["dev", "test"])
    add("--rules", type=as_slice, default=slice(None), metavar="FROM:TO", help="only these rules")
    add("--compounds", action="store_true", help="measure verify, debate and rubric too")
    add("--untried", action="store_true", help="with  trial: false")
    add("--out", type=Path, default=Path("build/benches/judges"))
    add("--writer", metavar="URL")
    options = parser.parse_args()
    with served(WRITTEN) if options.writer == "kept" else nullcontext(options.writer) as writer:
        anyio.run(main, options, writer)
