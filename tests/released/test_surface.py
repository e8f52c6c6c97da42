import json
from pathlib import Path

import pytest
from support.surface import SURFACES, breaks, signature_of

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/v2/surface.json").read_bytes())
# Breaks made on purpose, as `breaks` words them. docs/upgrading.md gives the step for each.
UPGRADE_STEPS = {
    "fissure.Search: `aim` is gone",
    "search.aim: gone",
    "search.unguided: default was 0.05, and is 0.1",
    "search.verify: default was 0.25, and is 0.4",
    "fissure bench --data: gone",
    "fissure judge train --rate: default was '2e-05', and is '0.0001'",
    "fissure.operators.Situations: `count` no longer defaults to 2",
    "operators[situations].count: default was 2, and is 4",
    *(
        f"fissure.judges.{name}: `screen` no longer defaults to 20"
        for name in ("ModelJudge", "SelfVerify", "Critique", "Debate", "Rubric")
    ),
}


@pytest.mark.parametrize("section", RELEASED)
def test_nothing_that_the_manual_showed_is_gone_or_changed(section):
    found = set(breaks(RELEASED[section], SURFACES[section]())) - UPGRADE_STEPS
    # Every kind of judge has this key, wherever it is nested.
    assert {
        each for each in found if not each.endswith(".screen: default was 20, and is 100")
    } == set()


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, d=3, *, e=4, c=2: None, True),
        (lambda a=0, b=1, c=2, **more: None, True),
        (lambda a, *, c=2: None, False),
        (lambda x, b=1, *, c=2: None, False),
        (lambda a, d=3, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=3: None, False),
        (lambda a, b=1, *, c: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(later, compatible):
    released = {"f": signature_of(lambda a, b=1, *, c=2: None)}
    assert any(breaks(released, {"f": signature_of(later)})) != compatible


KEY = {"within": "run", "required": False, "default": "a", "choices": ["a", "b"]}


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        ({"key": {**KEY, "choices": ["a", "b", "c"]}, "other": KEY}, True),
        ({"renamed": KEY}, False),
        ({"key": {**KEY, "choices": ["a"]}}, False),
        ({"key": {**KEY, "default": "b"}}, False),
        ({"key": {**KEY, "required": True}}, False),
        ({"key": KEY, "other": {**KEY, "required": True}}, False),
    ],
)
def test_flags_and_keys_may_only_gain_options(later, compatible):
    assert any(breaks({"run": {}, "key": KEY}, {"run": {}, **later})) != compatible
