"""A tool call, however it is spelt."""

import pytest

from fissure import ToolCall

ORDER = {"order_id": "12345"}


@pytest.mark.parametrize(
    "spelt",
    [
        {"name": "get", "input_parameters": ORDER, "output": "sent"},
        {"name": "get", "inputParameters": ORDER, "result": "sent"},
        {"name": "get", "args": ORDER, "arguments": None, "response": "sent"},
        {"tool": "get", "tool_input": ORDER, "observation": "sent"},
        {"toolName": "get", "parameters": ORDER, "output": "sent"},
        {"function": {"name": "get", "arguments": '{"order_id": "12345"}'}, "result": "sent"},
        {"function": "get", "params": ORDER, "result": "sent"},
    ],
)
def test_every_common_spelling_gives_the_same_call(spelt):
    assert ToolCall.of(spelt) == ToolCall("get", ORDER, "sent")


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ({"error": True}, "the tool failed"),
        ({"isError": True, "output": "down"}, "down"),
        ({"status": "failed"}, "the tool failed"),
        ({"success": False, "result": "down"}, "down"),
        ({"error": {"code": 5}}, '{"code": 5}'),
        ({"error": None, "status": "completed"}, None),
        ({"error": "False"}, None),
        ({"error": float("nan")}, None),
    ],
)
def test_a_call_has_an_error_only_if_it_says_that_it_failed(said, error):
    assert ToolCall.of({"name": "get", **said}).error == error
