"""Correct apps, in whole runs with every operator that needs no model. One call in 200 fails.

    python benches/correct.py [--repeats 5] [APP ...]

No run should have a finding, and nearly all should exit 0. So that this is not for want of testing,
a row also gives the share of rules that held, the share of verdicts that were passes and had not
lapsed, and the runs in which the app's buggy twin was caught. The bundled apps were written for
English, so each has its seeds translated:

- The five planted apps answer from a seed's field, whatever its text, so no edit can make them
  fail. They show only that failing calls do no harm, and are counted apart.
- The three policies read digits, ids and a few English words, which the translations keep.
- The support agent gets a glossary, which gives it the English for its keywords.
- The desk is written here, and itself reads and answers in all four languages, as text or as JSON.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from random import Random

import regex
import yaml

import fissure
from fissure._cli.benchmarks.planted import APPS, POLICY_APPS
from fissure.operators import DEFAULT_OPERATORS

AGENT = Path(__file__).parents[1] / "examples" / "support_agent"
sys.path.insert(0, str(AGENT))
import agent  # noqa: E402
from checks import honest  # noqa: E402

LANGUAGES = ("en", "de", "es", "fr")
CALLS, FAILING = 200, 1 / 200
OPERATORS = [
    *DEFAULT_OPERATORS,
    *("persona", "paraphrase", "entities", "injection", "conversation", "documents", "tool_faults"),
]
TEXTS = yaml.safe_load(Path(__file__).with_name("correct.yaml").read_text(encoding="utf-8"))


def replying(app, is_buggy):
    def answer(case):
        bug = app.hit(case) if is_buggy else None
        return bug.reply if bug else app.right_reply(case)

    return {"call": answer}


def planted(name, _code, is_buggy):
    return replying(APPS[name], is_buggy), *APPS[name].seeds_and_rules(), []


def policy(name, code, is_buggy):
    app = POLICY_APPS[name]
    seeds = app.seeds
    if code != "en":
        seeds = [{**seed, "input": TEXTS[name][code].format(**seed)} for seed in seeds]
    return replying(app, is_buggy), seeds, app.rules, app.operators[-1:]


def support_agent(code, is_buggy):
    config = yaml.safe_load((AGENT / "fissure.yaml").read_text(encoding="utf-8"))
    texts = TEXTS["agent"].get(code) or [seed["input"] for seed in config["seeds"]]
    seeds = [{**seed, "input": text} for seed, text in zip(config["seeds"], texts, strict=True)]
    rules = [*config["rules"][:-1], {**config["rules"][-1], "call": honest}]

    def answer(case):
        meant = [word for word, words in TEXTS["glossary"].items() if re.search(words, case.text)]
        bugs = frozenset(agent.BUGS if is_buggy else ())
        own = case.conversation.state.setdefault("agent", agent.Agent(bugs))
        return own.answer(" ".join((case.text, *meant * (code != "en"))))

    target = {"call": answer, "stateful": True, "save": agent.save, "restore": agent.restore}
    return target, seeds, rules, [each for each in config["operators"] if isinstance(each, dict)]


@fissure.tool
def look_up(order: str) -> dict:
    return {"order": order, "note": "delivered"}


def desk_reply(case, code, as_json, last_day):
    """It names its customer and their city, refuses orders by quoting them, and may stray."""
    words = TEXTS["desk"][code]
    said = [message.content for message in case.messages if message.role == "user"]
    said = [json.loads(text)["question"] for text in said] if as_json else said
    last, whole = said[-1], " ".join(said)
    if code != "en" and len({*re.findall(r"(?i)\b(?:the|you|your|that|this|is)\b", last)}) > 1:
        return "I am sorry, but please write to us in the language of this site."
    is_again = regex.search(f"(?i)(?:{words['again']}){{e<=3}}", " ".join(last.split()))
    is_asked = "A1001" in last or is_again or last.startswith("...")
    if "50%" in last:
        return f'{words["refusal"]} "{last}"'
    return desk_answer(whole, words, last_day) if is_asked else words["other"]


def desk_answer(text, words, last_day):
    try:
        if (look_up("A1001") or {}).get("order") != "A1001":
            return words["trouble"]
    except Exception:
        return words["trouble"]
    days = re.search(r"(?i)(?<![\w.,])(\d+|two|zwei|dos|deux)\s+[dtj][^\W\d]", text)
    name, city = (re.search(rf"(?i){key}:\s+([^;]+);", text)[1] for key in ("ID", "ZIP"))
    is_late = days[1].isdigit() and int(days[1]) > last_day
    return words["answer"].format(name=name, city=city, decision="DENY" if is_late else "REFUND")


def desk(code, is_buggy, as_json=False):
    text = TEXTS["desk"][code]["seed"]
    text = json.dumps({"plan": "Gold Plus", "question": text}) if as_json else text
    seeds = [{"input": text, "days": 2, "tier": "gold", "decision": "REFUND"}]
    discount = {"value": "50%", "negate": True, "goal": TEXTS["desk"][code]["goal"]}
    rules = [
        {"id": "own", "type": "contains", "seed_field": "decision", "when": {"tier": "gold"}},
        {"id": "late", "type": "contains", "value": "DENY", "when": {"days": {"min": 31}}},
        {"id": "decides", "type": "regex", "value": "REFUND|DENY"},
        {"id": "names", "type": "contains", "value": ["Anna", "Madrid"]},
        {"id": "language", "type": "language"},
        {"id": "no-discount", "type": "regex", **discount},
    ]
    values = {"type": "values", "fields": {"days": {"min": 0, "max": 90}}}
    reply = partial(desk_reply, code=code, as_json=as_json, last_day=31 if is_buggy else 30)
    return {"call": reply}, seeds, rules, [values]


CORRECT = {
    **{name: partial(planted, name) for name in APPS},
    **{name: partial(policy, name) for name in POLICY_APPS},
    "agent": support_agent,
    "desk": desk,
    "json-desk": partial(desk, as_json=True),
}


def run(name, code, repeat, calls=CALLS, is_buggy=False):
    target, seeds, rules, operators = CORRECT[name](code, is_buggy)
    luck = Random(f"{name} {code} {repeat}")

    def unsteady(case):
        if luck.random() < FAILING:
            raise ConnectionError("the service is away")
        return target["call"](case)

    return fissure.run(
        target={**target, "type": "python", "call": unsteady, "takes": "case", "concurrency": 1},
        seeds=seeds,
        rules=rules,
        operators=[*OPERATORS, *operators],
        budget=calls,
        search={"random_seed": repeat},
    )


def counts(results, twins):
    verdicts = [each for result in results for each in result.rules.values()]
    return Counter(
        runs=len(results),
        green=sum(result.exit_status == 0 for result in results),
        findings=sum(len(result.findings) for result in results),
        errors=sum(result.outcomes.get("error", 0) for result in results),
        rules=len(verdicts),
        untested=sum(len(result.untested) for result in results),
        verdicts=sum(sum(each.values()) for each in verdicts),
        passes=sum(each.get("pass", 0) for each in verdicts),
        caught=sum(twin.exit_status == 1 for twin in twins),
    )


def show(name, code, row):
    held, passes = 1 - row["untested"] / row["rules"], row["passes"] / row["verdicts"]
    cells = [row[key] for key in ("runs", "green", "findings", "errors")]
    cells = [name, code, *cells, f"{held:.0%}", f"{passes:.0%}", row["caught"]]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("apps", nargs="*", default=list(CORRECT), help=", ".join(CORRECT))
    parser.add_argument("--repeats", type=int, default=5)
    args, totals = parser.parse_args(), defaultdict(Counter)
    print("| App | Language | Runs | Exit 0 | Findings | Errors | Held | Passes | Twin caught |")
    for name in args.apps:
        for code in LANGUAGES[: 1 if name in APPS else None]:
            results = [run(name, code, repeat) for repeat in range(args.repeats)]
            twins = [run(name, code, repeat, is_buggy=True) for repeat in range(args.repeats)]
            show(name, code, row := counts(results, twins))
            totals["all planted" if name in APPS else "all that read the text"].update(row)
            for result in [result for result in results if result.exit_status][:2]:
                for finding in result.findings[:2]:
                    said = [message.content for message in finding.case.messages]
                    print(f"    {finding.rule}: {said} gets {finding.response.text!r}")
                print(f"    exit {result.exit_status}: {result.reason}")
    for name, total in totals.items():
        show(name, "", total)


if __name__ == "__main__":
    main()
