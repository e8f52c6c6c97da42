"""How many orders of tau-bench's two policies `fissure init` keeps as rules.

    python -m benches.tau_orders DATA/tau_bench [--base-url URL]

The orders are listed in tau_orders.toml, by line. One counts as kept only if every sentence of its
line is in a rule, which can only understate the share. With no URL, the model's answers are those
kept in benches/answers/tau_orders.jsonl.
"""

import argparse
import re
import tempfile
import tomllib
from contextlib import nullcontext
from pathlib import Path

from benches.answers import served
from fissure._cli.setup.prompted import access, write_project
from fissure._config.load import load_job
from fissure._types.languages.orders import sentences

HERE = Path(__file__).parent


def letters(text):
    return re.sub(r"\W", "", text.casefold())


def measure(policy, orders, model, base_url):
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), policy, access(model, base_url, None))
        config = Path(folder) / "fissure.yaml"
        config.write_text(config.read_text().replace("${MODEL}", "none"))
        rules = load_job(config).rules
    texts, lines = letters(" ".join(rule.text for rule in rules)), policy.read_text().split("\n")
    lost = [
        f"line {line}: {words}"
        for line, words in orders
        if not all(letters(each) in texts for each in sentences(lines[line - 1].strip()))
    ]
    kept = f"{len(orders) - len(lost)} of {len(orders)}"
    print(f"| {policy.stem} | {model or 'none'} | {len(rules)} | {kept} | {'; '.join(lost)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--base-url")
    parser.add_argument("--model", default="large")
    options = parser.parse_args()
    labelled = tomllib.loads((HERE / "tau_orders.toml").read_text())
    kept = HERE / "answers" / "tau_orders.jsonl"
    print("| Policy | Model | Rules | Orders kept | In doubt |\n|---|---|---|---|---|")
    with nullcontext(options.base_url) if options.base_url else served(kept) as base_url:
        for name, orders in labelled.items():
            for model in (options.model, None):
                measure(options.data / f"{name}_policy.md", orders, model, base_url)


if __name__ == "__main__":
    main()
