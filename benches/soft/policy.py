"""A policy: the facts of a message, and the one right answer for each set of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

HERE = Path(__file__).parent


def meets(value, test):
    """The tests of a rule's `when`, written apart from fissure's so that they can check it."""
    if isinstance(test, list | tuple):
        return any(meets(value, each) for each in test)
    if not isinstance(test, Mapping):
        return value == test
    if "not" in test:
        return not meets(value, test["not"])
    return value is not None and test.get("min", value) <= value <= test.get("max", value)


def holds(condition, facts):
    return all(meets(facts[name], test) for name, test in condition.items())


@dataclass(frozen=True, eq=False)
class Policy:
    """`fields` is the config of the `values` operator, and `wordings` lists the other operators.

    A seed is a `frame` and the facts that fill it. Each rule has a `reply` and a `when`, and
    exactly one applies to any facts. `patterns` find the facts that are not a choice of words.
    """

    name: str
    seeds: list
    fields: dict
    rules: dict
    wordings: list
    patterns: dict
    held_out: bool = False

    def values(self, name):
        """All that `values` can give a field. None leaves it out."""
        domain = self.fields[name]
        given = range(domain["min"], domain["max"] + 1) if "min" in domain else ()
        return [*given, *domain.get("choices", ()), *[None] * domain.get("optional", False)]

    def rule_for(self, facts):
        [rule] = (name for name, rule in self.rules.items() if holds(rule["when"], facts))
        return rule

    def right_reply(self, facts):
        return self.rules[self.rule_for(facts)]["reply"]

    @property
    def replies(self):
        return sorted({rule["reply"] for rule in self.rules.values()})

    def read(self, text):
        """The facts as an app finds them, in the text alone."""
        facts = {}
        for name, domain in self.fields.items():
            pattern = self.patterns.get(name) or rf"\b({'|'.join(domain['choices'])})\b"
            found = re.search(pattern, text, re.IGNORECASE)
            if found and "choices" in domain:
                facts[name] = found[1].lower()
            else:
                facts[name] = found and (int(found[1]) if "min" in domain else found[1].upper())
        return facts

    def config(self):
        """The arguments of `fissure.run`, but for the target and the budget."""
        return {
            "seeds": [
                {"id": str(number), "input": message(seed["frame"], seed["facts"]), **seed["facts"]}
                for number, seed in enumerate(self.seeds, 1)
            ],
            "rules": [
                {"id": name, "type": "equals", "value": rule["reply"], "when": rule["when"]}
                for name, rule in self.rules.items()
            ],
            "operators": [*self.wordings, {"type": "values", "fields": self.fields}],
        }


def message(frame, facts):
    """A fact that is left out takes the space before it along, as under `values`."""
    for name in (name for name, value in facts.items() if value is None):
        frame = frame.replace(f" {{{name}}}", "")
    return frame.format(**facts)


def load(name):
    return yaml.safe_load((HERE / name).read_text(encoding="utf-8"))


POLICIES = [Policy(**entry) for entry in load("policies.yaml")]
