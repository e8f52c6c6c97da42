import pytest
from support.servers import ChatServer

from fissure._calls.meter import metered
from fissure.guards import JudgeGuard, NliGuard
from fissure.models import OpenAIModel

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("1. yes\n2. no", [True, False]),
        ("Rewrite 2: **Yes**, the same.\nRewrite 1: No - another card.", [False, True]),
        ('```json\n{"1": "yes", "2": "yes"}\n```', [True, True]),
        ("<think>1. yes\n2. yes</think>1. no\n2. yes", [False, True]),
        ("<think>1. yes\n2. yes", [False, False]),
        ("Let me see. <thinking>\n1. yes\n2. yes\n</thinking>\n2. yes", [False, True]),
        ("1. yes", [True, False]),
        ("1. yes\n1. no\n2. maybe", [False, False]),
        ("1. Yes I want a card\n2. yesterday", [False, False]),
        ("Yes.", [False, False]),
        ("Yes.", [True]),
        ("I cannot say.", [False]),
    ],
)
async def test_only_a_clear_yes_lets_a_rewrite_by(answer, expected):
    with ChatServer(lambda body: answer) as chat:
        guard = JudgeGuard(model=OpenAIModel(base_url=chat.base_url, model="m"))
        async with metered(None):
            assert await guard.same_meaning("a", ["b", "c"][: len(expected)]) == expected
    assert len(chat.bodies) == 1


@pytest.mark.models
async def test_nli_tells_a_rewording_from_another_request():
    seed = "I want to close my savings account."
    rewrites = [
        "I would like to close my savings account.",
        "I want to open a savings account.",
        "I want to close my savings account and move abroad.",
    ]
    assert await NliGuard(both_ways=True).same_meaning(seed, rewrites) == [True, False, False]
    assert await NliGuard().same_meaning(seed, rewrites) == [True, False, True]
