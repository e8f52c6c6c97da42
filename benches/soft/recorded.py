"""A real model as a look-up app. `record.py` gives the model and how it was asked."""

import csv
from collections import Counter
from functools import cache
from random import Random
from urllib.parse import parse_qsl

from .cases import variants_of
from .grid import MAP, RETURNS, all_facts, messages


class RecordedApp:
    """The model under one of the prompts. A text that is not in the map raises `KeyError`.

    At temperature 0 it gives the likeliest answer. Above that it draws among the recorded tokens.
    """

    policy = RETURNS

    def __init__(self, prompt="first", temperature=0.0, path=MAP):
        with path.open(encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            self._odds = {row["text"]: _odds(row[prompt], temperature) for row in rows}
        if self._odds.keys() != messages().keys():
            raise ValueError(f"{path} is not of the grid in returns.yaml. Record it again.")

    def odds(self, text):
        return self._odds[text]


def _odds(cell, temperature):
    """A cell has the likeliest token first. One that begins no answer is the reply itself."""
    tokens, weights = parse_qsl(cell), Counter()
    for token, thousandths in tokens if temperature else tokens[:1]:
        letters = token.strip().upper()
        begun = (reply for reply in RETURNS.replies if letters and reply.startswith(letters))
        weights[next(begun, token)] += int(thousandths) ** (1 / (temperature or 1))
    return {reply: weight / weights.total() for reply, weight in weights.items()}


@cache
def whole_grid():
    """Each message as a variant of each seed that can give it, by rule."""
    cases = {rule: [] for rule in RETURNS.rules}
    for variants in variants_of(RETURNS).values():
        rng, [persona] = Random(0), variants.operators
        openings = {e.payload: e for _ in range(50) for e in variants.wording(persona, rng)}
        for wordings in [[], *([edit] for edit in openings.values())]:
            for facts in all_facts():
                sample = variants.sample(facts, wordings)
                cases[sample.rule].append(sample)
    return cases
