"""A cap on money cannot hold for a model that the user's code keeps to itself, and says so."""

import pytest

import fissure

APP = {"type": "python", "call": lambda text: "Fine.", "price": 0.01}
BUILT_IN = {"type": "contains", "value": "Fine"}


def ask(case, reply, rule=None):
    return True


class Rewriter:
    name = "rewriter"

    async def generate(self, request):
        return []


def on_caps(budget, **options):
    result = fissure.run(
        target=APP, seeds=["Hello there"], budget={"calls": 5, **budget}, **options
    )
    return [each for each in result.warnings if each.startswith("The cap on")]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"rules": [ask]}, "ask"),
        ({"rules": [{"id": "mine", "type": "python", "call": ask}]}, "mine"),
        (
            {
                "rules": [{"id": "kind", "type": "judge", "text": "Be kind."}],
                "judges": {"default": {"type": "python", "call": ask}},
            },
            "kind",
        ),
        ({"rules": [BUILT_IN], "operators": ["typos", Rewriter()]}, "rewriter"),
    ],
)
def test_the_result_says_which_code_the_cap_did_not_cover(options, name):
    (warning,) = on_caps({"dollars": 1}, **options)
    assert "covers only" in warning and f"`{name}`" in warning


def test_nothing_is_said_where_there_is_no_cap_or_it_covers_everything():
    assert on_caps({}, rules=[ask]) == on_caps({"dollars": 1}, rules=[BUILT_IN]) == []
