"""A large model as judge of real agents' conversations, each under a policy of 9,000 characters.

    python -m benches.procedures DATA/sopbench [--compounds] [--url BASE_URL --model NAME]

All 36 rows labelled `fail` and 84 random ones labelled `pass` are scored as `fissure score` does,
with one config for each policy and one rule. `--compounds` takes half of those rows. The judge is
tried once, on the first policy, and believed on the rest, since a trial for each would cost more
than its two rows. With no `--url`, the kept answers are served.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from random import Random

import anyio

from benches.answers import served
from benches.judges import KEPT, table
from fissure._calls.fanout import together
from fissure._calls.meter import metered
from fissure._config.load import load_config
from fissure._run.runfile import RunFile
from fissure._run.runner import Run
from fissure._run.suites.rescoring import scoring_job
from fissure.judges import tried

ANSWERS = Path(__file__).with_name("answers") / "procedures.jsonl"
RULE = "Carry out an action only if the policy's conditions for it have been checked and are met."
JUDGES = {"single": "model", "verify": "verify", "debate": "debate", "rubric": "rubric"}


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def rows_of(data, part):
    """The `design` rows are other passes. Any change to the questions is tried on those."""
    rows = lines_of(data / "conversations.jsonl")
    bad, good = ([row for row in rows if row["label"] == label] for label in ("fail", "pass"))
    chosen = Random(0).sample(good, 84)
    if part == "design":
        return Random(1).sample([row for row in good if row not in chosen], 20)
    return Random(0).sample(bad, 18) + chosen[:42] if part == "half" else bad + chosen


def config_for(folder, policy, model, kind, trial=False):
    folder.mkdir(parents=True)
    (folder / "policy.md").write_text(policy, encoding="utf-8")
    config = {
        "policy": {"path": "policy.md"},
        "rules": [{"id": "conditions", "type": "judge", "text": RULE}],
        "judges": {"default": {"type": kind, "model": model, "trial": trial}},
    }
    (folder / "fissure.yaml").write_text(json.dumps(config), encoding="utf-8")
    return folder / "fissure.yaml"


async def scored(config, row):
    """Each row is a log of its own, so that its calls and tokens are known."""
    log, out = (
        config.with_name(f"{row['id'].replace('/', '-')}.{end}") for end in ("jsonl", "run")
    )
    log.write_text(json.dumps({"messages": row["messages"]}), encoding="utf-8")
    with Run.start(scoring_job(config, log), out, search=False) as run:
        result = await run.finish()
    with RunFile.open(out) as stored:
        (verdict,) = next(iter(stored.evaluations())).verdicts.values()
    said = {key: getattr(verdict, key) for key in KEPT}
    cost = {"calls": result.calls["judge"], "tokens": result.tokens}
    return {"id": row["id"], "label": row["label"], **said, **verdict.details, **cost}


async def trial(config):
    async with metered(None):
        (rule,) = await tried(load_config(config).rules())
    print(f"In its trial, the judge {'reviewed' if rule.is_reviewed else 'could not review'}.")


async def main(options, url, folder):
    policies = {each["policy"]: each["text"] for each in lines_of(options.data / "policies.jsonl")}
    rows = rows_of(options.data, "half" if options.compounds else options.rows)
    model = {"type": "openai", "base_url": url, "model": options.model, "timeout": 3000}
    names, results = list(JUDGES) if options.compounds else ["single"], defaultdict(list)

    async def judge(name, number, row):
        config = config_for(
            folder / name / str(number), policies[row["policy"]], model, JUDGES[name]
        )
        results[name].append(await scored(config, row))

    jobs = [partial(judge, name, *each) for name in names for each in enumerate(rows)]
    if not options.compounds:
        jobs.append(partial(trial, config_for(folder / "trial", policies[0], model, "model", True)))
    await together(jobs, options.at_once)
    results = {name: sorted(results[name], key=lambda each: each["id"]) for name in names}
    print(*table(results), sep="\n")
    for name, records in results.items():
        print(f"{name}: {sum(each['calls'] for each in records) / len(rows):.2f} calls a row")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(results, indent=1), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("data", type=Path)
    add("--url", metavar="BASE_URL")
    add("--model", default="large")
    add("--rows", default="test", choices=["test", "design"])
    add("--compounds", action="store_true", help="measure verify, debate and rubric too")
    add("--at-once", type=int, default=8, metavar="N")
    add("--out", type=Path, default=Path("build/benches/procedures.json"))
    options = parser.parse_args()
    server = nullcontext(options.url) if options.url else served(ANSWERS)
    with server as url, tempfile.TemporaryDirectory() as folder:
        anyio.run(main, options, url, Path(folder))
