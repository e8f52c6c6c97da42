"""The loop that fissure runs for a chat target with `tools`."""

import json

import pytest
from support.commands import NO_OOPS, chat
from support.servers import ChatServer, calling

import fissure
from fissure._run.runfile import RunFile

REFUND = {"name": "refund", "parameters": {"type": "object"}, "returns": {"ok": True}}


def lookup(order_id: str, count: int = 1) -> dict:
    """Finds an order."""
    return {"id": order_id, "text": "x" * count}


def played(tmp_path, model, seed="Hello", kind="openai", budget=30, **target):
    with ChatServer(model) as server:
        target = {"tools": [lookup, REFUND], **target} if "params" not in target else target
        name = "m" if kind == "openai" else "openai/m"
        result = fissure.run(
            target={**chat(server, name, api_key="k-12345678", **target), "type": kind},
            seeds=[{"input": seed}],
            rules=[NO_OOPS],
            operators=[],
            budget=budget,
            out=tmp_path / "r",
        )
    assert result.calls["target"] == len(server.bodies) <= budget
    with RunFile.open(tmp_path / "r") as run:
        return [each.reply for each in run.evaluations()], server.bodies, result


def once(name, arguments):
    return lambda body: (
        "Done." if body["messages"][-1]["role"] == "tool" else calling(name, arguments)
    )


@pytest.mark.parametrize("kind", ["openai", "litellm"])
def test_tools_are_run_and_later_turns_get_the_calls_and_results(tmp_path, kind):
    model = once("lookup", {"order_id": "A1", "count": "2"})
    (reply,), bodies, _ = played(tmp_path, model, ["Where is A1?", "And now?"], kind)
    function = bodies[0]["tools"][0]["function"]
    assert (function["description"], function["parameters"]["required"]) == (
        "Finds an order.",
        ["order_id"],
    )
    assert reply.tool_calls[0].result == {"id": "A1", "text": "xx"} and reply.history[1].tool_calls
    roles = [message["role"] for message in bodies[2]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


def test_tools_in_params_are_never_run_and_a_bare_call_goes_back_with_a_result(tmp_path):
    params = {"tools": [{"type": "function", "function": {"name": "lookup"}}]}
    _, bodies, _ = played(tmp_path, lambda _: calling("lookup", {}), ["One", "Two"], params=params)
    call, result = bodies[1]["messages"][1:3]
    assert len(bodies) == 2 and call["tool_calls"][0]["id"] == result["tool_call_id"]


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("lookup", '{"order_id": ', "not a JSON object"),
        ("lokup", {}, "no tool `lokup`. Did you mean `lookup`"),
        ("lookup", {"id": 1}, "order_id"),
    ],
)
def test_a_wrong_call_is_told_to_the_model_and_kept(tmp_path, name, arguments, error):
    (reply,), bodies, _ = played(tmp_path, once(name, arguments))
    assert error in reply.tool_calls[0].error and reply.text == "Done."
    json.loads(bodies[1]["messages"][-2]["tool_calls"][0]["function"]["arguments"])
    assert error in json.loads(bodies[1]["messages"][-1]["content"])["error"]


def test_a_huge_result_is_cut(tmp_path):
    _, bodies, _ = played(tmp_path, once("lookup", {"order_id": "A", "count": 10**7}))
    content = bodies[1]["messages"][-1]["content"]
    assert len(content) < 101_000 and content.endswith("more characters]")


@pytest.mark.parametrize("budget", [2, 30])
def test_an_endless_loop_is_an_error_within_the_caps(tmp_path, budget):
    replies, _, result = played(
        tmp_path, lambda _: calling("refund", {}), budget=budget, max_steps=3
    )
    assert result.exit_status == 3 and not result.findings
    assert all("after 3 steps" in each.error and len(each.tool_calls) == 3 for each in replies)


@pytest.mark.parametrize(
    ("tools", "message"),
    [([{"name": "a"}], "either"), ([REFUND, REFUND], "two tools"), ([{"returns": 1}], "`name`")],
)
def test_a_wrong_tool_is_refused(tmp_path, tools, message):
    with pytest.raises(fissure.InputError, match=message):
        played(tmp_path, lambda _: "Hi", tools=tools)
