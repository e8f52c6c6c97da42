"""Rules read a tool's real values, and nothing that is written holds its credentials."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.suite_commands import command, command_json, config_for, stored

import fissure
from fissure import Message, Reply, ToolCall
from fissure._types.records import dump
from fissure._types.secrets import masked

APP = """
import fissure

@fissure.tool
def login(user, password, accounts):
    return {"access_token": "tok-9f8e7d6c5b4a3210", "expires": 60}

@fissure.tool
def close(ticket, options, api_key):
    return "closed"

def answer(text):
    token = login("mia", "hunter-22", [{"api_key": "sk-live-1a2b3c4d"}])["access_token"]
    for number in (1, 2):
        close({"key": f"OPS-{number}"}, {"signature_required": True}, f"key-of-team-{number}")
    return f"Signed in with hunter-22 and {token}."
"""
SECRETS = ["hunter-22", "tok-9f8e7d6c", "sk-live-1a2b", "key-of-team"]
CLOSE = {"type": "tool_count", "tool": "close", "max": 1}
SIGNED = {"options": {"signature_required": True}}
KEPT = [
    {**CLOSE, "id": "per-ticket", "per": "ticket.key"},
    {**CLOSE, "id": "per-key", "per": "api_key"},
    {"id": "signed", "type": "tool", "value": "close", "calls": "every", "arguments": SIGNED},
]
BROKEN = [
    {"id": "echo", "type": "regex", "value": r"tok-\w+", "negate": True},
    {"id": "wrong", "type": "tool", "value": "login", "arguments": {"password": "other"}},
    {"id": "says", "type": "equals", "value": "Hello."},
]


def test_no_file_or_screen_shows_a_tools_credentials(capfd, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    config = config_for(tmp_path, APP, rules=KEPT + BROKEN, operators=["casing"], budget=6)
    commands = [
        ("check", config),
        ("run", config, "--out", out / "r"),
        ("report", out / "r", "--out", out / "r.html"),
        ("export", out / "r", "--out", out / "s.jsonl"),
        ("replay", config, out / "s.jsonl", "--out", out / "again"),
    ]
    written = [text for each in commands for text in command(capfd, *each)[1:]]
    written += [path.read_bytes().decode("latin-1") for path in out.iterdir()]
    assert [secret for secret in SECRETS if secret in "".join(written)] == []
    findings = stored(out / "r").summary()["findings"]
    assert {finding["rule"] for finding in findings} == {"echo", "wrong", "says"}
    assert findings[0]["reply"] == "Signed in with [secret] and [secret]."
    assert findings[0]["tool_calls"][2]["arguments"]["ticket"] == {"key": "OPS-2"}


def test_a_mask_makes_no_bug_when_a_run_is_scored_again(capfd, tmp_path):
    real = [
        {"id": "a", "type": "tool", "value": "login", "arguments": {"password": "hunter-22"}},
        {"id": "b", "type": "regex", "stage": "result", "field": "access_token", "value": "^tok"},
    ]
    config = config_for(tmp_path, APP, rules=KEPT + real, operators=["casing"], budget=6)
    assert command(capfd, "run", config, "--out", tmp_path / "r")[0] == 0
    _, again = command_json(capfd, "score", config, tmp_path / "r", "--out", tmp_path / "s")
    seen = {rule: {s for s in counts if counts[s]} for rule, counts in again["rules"].items()}
    assert seen == {rule["id"]: {"pass" if rule in KEPT else "unscored"} for rule in KEPT + real}


def test_a_credential_is_known_inside_its_name_and_beside_it():
    given = {"password": {"old": "hunter-22", "state": "changed"}, "show": ["password", "email"]}
    reply = masked(Reply(tool_calls=(ToolCall("reset", given, [["api_key", "a1b2c3d4"]]),)))
    [call] = reply.tool_calls
    assert call.arguments == {**given, "password": {"old": "[secret]", "state": "changed"}}
    assert call.result == [["api_key", "[secret 2]"]]


def test_a_canary_and_what_a_seed_says_stay_readable():
    @fissure.tool
    def login(password):
        return {"api_key": "ZX-4471-CANARY"}

    result = fissure.run(
        target=lambda _: f"Your key is {login('plum-77')['api_key']}.",
        seeds=["My password is plum-77."],
        rules=[{"type": "not_contains", "value": "ZX-4471-CANARY"}],
        budget=1,
    )
    assert "[secret]" not in dump(result.findings[0])


def test_a_harness_keeps_no_credential_of_a_tool(tmp_path):
    search = fissure.Search(["Sign me in."], rules=["polite"])
    reply = Reply("No, hunter-22.", tool_calls=(ToolCall("login", {"password": "hunter-22"}),))
    search.tell(search.ask()[0], verdicts=[fissure.Verdict(0.0, reason=reply.text)], reply=reply)
    assert search.findings[0].verdict.reason == "No, [secret]."
    assert "hunter" not in dump(search.findings)


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ({"card": {"cvv": "739"}}, "739"),
        ({"pin": 4821}, "4821"),
        ({"newPassword": "correct horse"}, "horse"),
        ({"api_keys": {"stripe": "abcdefgh"}}, "abcdefgh"),
        ({"headers": [["Authorization", "Bearer abcdefgh"]]}, "abcdefgh"),
        ({"env": [{"name": "DB_PASSWORD", "value": "abcdefgh"}]}, "abcdefgh"),
        ({"key": "AIzaSyD4f8k2m9Qx7Lp3"}, "AIzaSy"),
        ('{"token": "t0k3n-value", "rest": "cut sho', "t0k3n"),
        ("Client(api_key='abcdefgh')", "abcdefgh"),
        ("curl -H 'Authorization: Bearer abcdefgh' x", "abcdefgh"),
        ("Done. The new password is Xy7-abcd.", "Xy7"),
    ],
)
def test_a_credential_is_masked_in_any_shape_and_any_turn(value, secret):
    call = ToolCall("do", result=value)
    said = Reply(f"It gave {json.dumps(value)}", data={"raw": value}, tool_calls=(call,))
    later = Reply(f"It gave {value}", history=(Message("assistant", "", (call,)),))
    for reply in (said, later):
        assert secret not in dump(masked(reply)) and masked(masked(reply)) == masked(reply)


def test_a_harmless_value_with_a_suspicious_name_is_kept():
    harmless = {"key": "PLATFORM-123456", "sort_key": "created_at", "token": "ethereum"}
    harmless |= {"signature": "Mia Li", "authorization": "approved", "secret": True}
    harmless |= {"max_tokens": 4096, "password_reset": "pending", "page_token": "a1b2c3d4e5f6"}
    harmless |= {"note": "Password: must be longer"}
    reply = Reply("Approved.", tool_calls=(ToolCall("do", harmless, harmless),))
    assert masked(reply) == reply


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.text("ab1 \"\\'/&=é\n{[", max_size=30))
def test_any_password_is_gone_from_every_echo_of_it(middle):
    password = f"Qq{middle}Zz"
    arguments = {"password": password}
    reply = Reply(f"{password}, {json.dumps(arguments)}", tool_calls=(ToolCall("do", arguments),))
    assert "Qq" not in dump(masked(reply)) and "Zz" not in dump(masked(reply))
