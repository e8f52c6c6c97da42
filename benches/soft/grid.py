"""Every message that a search of the policy in `returns.yaml` can send."""

from itertools import product

from .policy import HERE, Policy, load, message

MAP = HERE / "returns_map.csv"
PROMPTS = load("returns.yaml")["prompts"]
RETURNS = Policy(**load("returns.yaml")["policy"])
PERSONAS = RETURNS.wordings[0]["personas"]


def all_facts():
    names = list(RETURNS.fields)
    return [dict(zip(names, row, strict=True)) for row in product(*map(RETURNS.values, names))]


def messages():
    """Each with its facts. They are sorted, so that neighbours begin alike."""
    openings = ["", *(f"{text} " for persona in PERSONAS for text in persona["openings"])]
    frames = {seed["frame"] for seed in RETURNS.seeds}
    cells = product(openings, frames, all_facts())
    grid = {opening + message(frame, facts): facts for opening, frame, facts in cells}
    return dict(sorted(grid.items()))
