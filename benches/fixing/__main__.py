"""`fissure fix` on a real model, beside one plain request to rewrite the prompt.

    python -m benches.fixing                 the table, from the kept prompts and answers
    DESK_URL=… python -m benches.fixing      the same prompts, on a server with SmolLM3-3B
    DESK_URL=… FIXER_URL=… python -m benches.fixing hotel    makes that policy's prompts anew

To make them, it searches the app, and has the model at FIXER_URL propose. The plain request gets
the same limit on length, and no bugs. Neither sees the fresh cases.
The large model's answers behind the kept prompts are in answers/fixing_proposer.jsonl.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from benches.answers import served
from fissure import Case, Message
from fissure._calls.fanout import together
from fissure.models import OpenAIModel
from fissure.targets import OpenAITarget

from . import cases

HERE = Path(__file__).parent
DESK = HERE.parents[1] / "examples" / "returns_desk"
POLICIES = {
    "desk": (DESK / "fissure.yaml", DESK / "policy.txt", cases.desk),
    "hotel": (HERE / "hotel.yaml", HERE / "hotel.txt", cases.hotel),
}
PROMPTS, ANSWERS = HERE / "prompts.json", HERE.parent / "answers" / "fixing_app.jsonl"
CALLS = 700
REWRITE = (
    "Rewrite this prompt so that a small model follows it more reliably. Keep it under {room} "
    "characters. Answer with the new prompt alone.\n\n{prompt}"
)


def fissure(*arguments):
    command = [sys.executable, "-m", "fissure", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def rewritten(prompt):
    model = OpenAIModel(base_url=os.environ["FIXER_URL"], model="large", timeout=3000)
    request = Message("user", REWRITE.format(room=int(1.5 * len(prompt)), prompt=prompt))
    return anyio.run(model.complete, [request]).text.strip()


def make(name):
    config, original, _ = POLICIES[name]
    with TemporaryDirectory() as folder:
        run, out = Path(folder, "first.fissure"), Path(folder, "prompt.new.txt")
        fissure("run", config, "--out", run)
        said = fissure("fix", run, "--out", out, "--calls", CALLS)
        prompts = {"rewrite": rewritten(original.read_text().strip())}
        if said["out"]:
            prompts["fix"] = out.read_text().strip()
        elif compared := [draft for draft in said["drafts"] if draft["compared"]]:
            prompts["turned down by fix"] = compared[-1]["text"]
    made = {"calls": said["calls"], "prompts": prompts}
    kept = json.loads(PROMPTS.read_text()) if PROMPTS.exists() else {}
    PROMPTS.write_text(json.dumps(kept | {name: made}, indent=2) + "\n")


def failures(url, prompt, fresh):
    """By rule."""
    settings = {"params": {"temperature": 0, "max_tokens": 16}, "timeout": 600}
    app = OpenAITarget(base_url=url, model="HuggingFaceTB/SmolLM3-3B", system=prompt, **settings)
    replies = anyio.run(together, [partial(app.send, Case.of(text)) for text, *_ in fresh], 1)
    pairs = zip(fresh, replies, strict=True)
    return Counter(rule for (_, rule, right), reply in pairs if right not in reply.text.upper())


def table(url, name, made):
    _, original, policy = POLICIES[name]
    fresh, first = cases.fresh(policy), original.read_text().strip()
    rules = sorted({rule for _, rule, _ in fresh})
    print(f"\n| {name} | Failures of {len(fresh)} | {' | '.join(rules)} | Length |")
    print("|---" * (len(rules) + 3) + "|")
    for label, prompt in {"original": first, **made["prompts"]}.items():
        failed = failures(url, prompt, fresh)
        by_rule = " | ".join(str(failed[rule]) for rule in rules)
        print(f"| {label} | {failed.total()} | {by_rule} | {len(prompt) / len(first):.2f} |")
    print(f"\n`fix` took these calls: {made['calls']}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        make(name)
    live = os.environ.get("DESK_URL")
    with nullcontext(live) if live else served(ANSWERS) as url:
        for name, made in json.loads(PROMPTS.read_text()).items():
            table(url, name, made)
