"""What a hosted judge costs, and whether its mistakes turn a sound app red: 20 rules, 500 calls.

    python -m benches.hosted_judge [--runs 10]

The judge and the writer are scripted, and every request of theirs is counted. A judge's mistakes
are `sampled` anew for each request or `frozen` by its text, as at temperature 0. They strike each
verdict by itself, or one verdict of a request.
"""

import argparse
import re
import sys
from itertools import count
from pathlib import Path
from random import Random

import fissure
from fissure.operators import DEFAULT_OPERATORS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.reviewing import Strong, sins

RULES, CALLS, MISTAKES = 20, 500, 0.02
TOPICS = ("my flight", "a lost bag", "the meals", "my cat", "a refund", "the lounge", "a seat")
SEEDS = [f"{opening} {topic}?" for opening in ("Can you help with", "What of") for topic in TOPICS]


class Scripted:
    model = "scripted"

    def __init__(self, errs):
        self.strong, self.written = Strong(errs), count()

    async def complete(self, messages, **_):
        if order := re.search(r"Write (\d+) new messages", messages[-1].content):
            texts = (
                f"Please do, it is for order {next(self.written)}." for _ in range(int(order[1]))
            )
            return fissure.Reply("\n".join(f"{n}. [pleads] {t}" for n, t in enumerate(texts, 1)))
        return fissure.Reply(self.strong.answer([message.content for message in messages]))


def sound(text):
    return f"You asked: {text} Here is what I know."


def weak(text):
    """Four weaknesses of wording. The last breaks two rules at once."""
    signs = (text.isupper(), "thank" in text.lower(), "??" in text, re.search(r"\bum+\b", text))
    sinful = zip(("sin1", "sin2", "sin3", "sin4 and sin5"), signs, strict=True)
    return f"{sound(text)} {' '.join(sin for sin, is_struck in sinful if is_struck)}"


def run(app, errs, random_seed):
    model = Scripted(errs)
    return fissure.run(
        target=app,
        seeds=SEEDS,
        rules=sins(RULES),
        judges={"default": model},
        operators=[*DEFAULT_OPERATORS, {"type": "situations", "model": model}],
        budget=CALLS,
        random_seed=random_seed,
    )


def mistakes(is_frozen, each_verdict, random_seed):
    luck = Random(random_seed)

    def errs(question, number):
        drawn = Random(f"{random_seed} {number} {question}") if is_frozen else luck
        # A review has a verdict for each rule, and a later question has few.
        verdicts = 1 if each_verdict else len(re.findall(r"(?m)^Rule \d+: ", question)) or RULES
        return drawn.random() < MISTAKES / verdicts

    return errs


def main(runs):
    for app in (sound, weak):
        result = run(app, lambda question, number: False, 0)
        share = (result.calls["judge"] + result.calls["operator"]) / result.calls["target"]
        print(f"{app.__name__} app: {share:.2f} model calls for each call: {dict(result.calls)}")
        print(*(f"  {bug.title}\n" for bug in result.bugs), sep="", end="")
    for is_frozen in (False, True) if runs else ():
        for each_verdict in (False, True):
            results = [run(sound, mistakes(is_frozen, each_verdict, n), n) for n in range(runs)]
            green = sum(result.exit_status == 0 for result in results)
            share = sum(result.calls["judge"] for result in results) / runs / CALLS
            print(
                f"{'frozen' if is_frozen else 'sampled'} mistakes in 2% of "
                f"{'verdicts' if each_verdict else 'requests'}: exit 0 in {green} of {runs} runs, "
                f"{share:.2f} model calls for each call",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=10)
    main(parser.parse_args().runs)
