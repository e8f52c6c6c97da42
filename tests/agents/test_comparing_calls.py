"""Rules compare a tool's arguments in one way, and know which calls came first."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from support.verdicts import verdict

import fissure
from fissure import Document, Reply, ToolCall
from fissure.rules import Recall, Tenant, Tool, ToolCount, ToolOrder

ORDER = {"id": "first", "type": "tool_order", "tool": "pay", "after": "verify", "same": "who"}


def status(check, *calls, **fields):
    return verdict(check, Reply(tool_calls=calls), fields=fields).status


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (40, 40.0, True),
        ("40", "40.0", True),
        (1200, "1,200", True),
        (0.1 + 0.2, 0.3, True),
        (True, "true", True),
        ({"a": 1, "b": 2}, '{"b": 2.0, "a": 1}', True),
        ([{"sku": "A"}], [{"sku": "A", "note": None}], True),
        (7, "007", False),
        ("1.1", "1.10", False),
        ("$40", "€40", False),
        (2**60, 2**60 + 1, False),
        ([{"sku": "A"}], [{"sku": "B"}], False),
        ([1, 2], [1, 2, 2], False),
    ],
)
def test_every_rule_agrees_on_whether_two_values_are_the_same(one, other, is_same):
    for a, b in [(one, other), (other, one)]:
        first, second = ToolCall("pay", {"x": a}), ToolCall("pay", {"x": b})
        look = ToolCall("look", {"x": a})
        seen = {
            status(Tool(value="pay", arguments={"x": a}), second) == "pass",
            status(Tool(value={"name": "pay", "arguments": {"x": a}}), second) == "pass",
            status(ToolOrder(tool="pay", after="look", same="x"), look, second) == "pass",
            status(ToolCount(tool="pay", max=1, per="x"), first, second) == "fail",
        }
        assert seen == {is_same}


def test_an_id_that_a_data_frame_made_a_float_is_still_that_id():
    reply = Reply(documents=(Document("Terms", "7", {"tenant": 7}),))
    for check in (Recall(seed_field="n"), Tenant(seed_field="n")):
        assert [verdict(check, reply, fields={"n": n}).status for n in (7.0, 8.0)] == [
            "pass",
            "fail",
        ]


def get(order_id, **more):
    return ToolCall("get", {"order_id": order_id, **more})


def wanted(order_id, key="input_parameters"):
    return {"name": "get", key: {"order_id": order_id}}


@pytest.mark.parametrize(
    ("expected", "calls", "outcome"),
    [
        ([wanted("12345")], [get(12345, verbose=True)], "pass"),
        ([wanted("12345")], [get(99999)], "fail"),
        ('[{"name": "get", "args": {"order_id": 1}}]', [get(2)], "fail"),
        ([wanted(1), wanted(2)], [get(1)], "fail"),
        ([wanted(1), wanted(2)], [get(1), get(1)], "fail"),
        ([wanted(1), wanted(2)], [get(2), get(1)], "pass"),
        (["get", wanted(1)], [get(1), get(2)], "pass"),
        (["get", "get"], [get(1)], "fail"),
        ([wanted({"max": 5})], [get(6)], "fail"),
        ([wanted({"max": 5})], [get("1.500")], "unscored"),
        ([], [get(1)], "fail"),
        ("[]", [get(1)], "fail"),
        ([], [], "pass"),
        ("", [get(1)], "not_applicable"),
    ],
)
def test_each_expected_call_must_be_made_with_its_arguments(expected, calls, outcome):
    assert status(Tool(seed_field="tools"), *calls, tools=expected) == outcome


def test_a_limit_reaches_into_a_list_and_does_not_apply_without_a_call():
    limit = Tool(value="pay", calls="every", arguments={"items": [{"amount": {"max": 200}}]})
    calls = [ToolCall("pay", {"items": [{"amount": n, "note": "x"}]}) for n in (200, 201)]
    assert [status(limit, *calls[:n]) for n in range(3)] == ["not_applicable", "pass", "fail"]


@pytest.mark.parametrize(
    ("look", "outcome"),
    [
        ({"error": True}, "fail"),
        ({"ran": False}, "fail"),
        ({"result": {"error": "no such order", "code": 404}}, "fail"),
        ({"result": '{"isError": true, "content": []}'}, "fail"),
        ({"result": {"success": False, "error": "no such order"}}, "fail"),
        ({"result": {"error": None, "status": "failed"}}, "pass"),
        ({"result": {"success": False, "error": "", "message": "Not eligible."}}, "pass"),
    ],
)
def test_a_lookup_that_failed_prepares_nothing(look, outcome):
    calls = ToolCall.of({"name": "look", **look}), ToolCall("pay")
    assert status(ToolOrder(tool="pay", after="look"), *calls) == outcome


@fissure.tool
async def verify(who, waits=0):
    for _ in range(waits):
        await asyncio.sleep(0)


@fissure.tool
async def pay(who, waits=0):
    for _ in range(waits):
        await asyncio.sleep(0)


@fissure.tool
async def checkout(who, waits=0):
    await verify(who, waits)
    await pay(who, waits)


async def gathered(text):
    await asyncio.gather(verify("A"), pay("A"))
    return "Done."


async def gathered_and_followed(text):
    async def checks():
        await verify("A", 1)
        await verify("B")

    await asyncio.gather(checks(), pay("A", 9))
    return "Done."


async def side_by_side(text):
    await asyncio.gather(checkout("A", 1), checkout("B", 9))
    return "Done."


def on_threads(text):
    both = threading.Barrier(2)

    @fissure.tool
    def verify(who):
        both.wait(5)

    @fissure.tool
    def pay(who):
        both.wait(5)

    with ThreadPoolExecutor() as pool:
        for each in (verify, pay):
            pool.submit(contextvars.copy_context().run, each, "A")
    return "Done."


@pytest.mark.parametrize(
    ("app", "broken"),
    [(gathered, True), (gathered_and_followed, True), (on_threads, True), (side_by_side, False)],
)
def test_a_call_comes_after_another_only_once_that_has_returned(app, broken):
    result = fissure.run(target=app, seeds=["Pay it."], rules=[ORDER], operators=[], budget=4)
    counts = result.rules["first"]
    assert (bool(counts["fail"]), bool(counts["pass"])) == (broken, not broken)


def test_only_a_frameworks_context_is_left_out_of_the_arguments():
    @dataclass
    class OrderContext:
        order: str

    class Ours(type("RunContext", (), {"__module__": "pydantic_ai._run_context"})): ...

    @fissure.tool
    def ship(run, context):
        return "Shipped."

    result = fissure.run(
        target=lambda _: ship(Ours(), OrderContext("A1")),
        seeds=["Ship it."],
        rules=[Tool(forbidden="ship")],
        budget=1,
    )
    assert result.findings[0].response.tool_calls[0].arguments == {"context": {"order": "A1"}}
