"""No pattern or schema can hold a run for ever, and a deadline spoils no ordinary verdict."""

import json
import os
import signal
import threading
from contextlib import closing

import pytest
from support.commands import Launcher, http, write_config
from support.servers import Server

import fissure

# Only a hang comes near it.
PATIENCE = 30
# Each text all but matches its pattern. The first is slow for `re`, and the rest for `regex` too.
SLOW = {
    "^([a-z]+_?)+$": "a" * 40 + "!",
    "^(a|aa)+$": "a" * 80 + "!",
    r"^(\w|\w\w)*$": "b" * 80 + "!",
}
_, HARD, _ = SLOW


@pytest.fixture(scope="module")
def launcher():
    with closing(Launcher()) as made:
        yield made


@pytest.fixture
def bounded(launcher, tmp_path):
    """Runs a config against an app that always gives `reply`, in a process that can be killed."""

    def run(reply, **config):
        with Server(lambda _: {"text": reply}) as app:
            write_config(tmp_path, http(app), **config)
            with launcher.started(tmp_path, "run --json") as command:
                watchdog = threading.Timer(PATIENCE, os.kill, (command.pid, signal.SIGKILL))
                watchdog.start()
            watchdog.cancel()
        assert command.status != -signal.SIGKILL, "it hung"
        return command, [request.json["message"] for request in app.requests]

    return run


def outcome_of(summary):
    (outcome,) = (name for name, count in summary["outcomes"].items() if count)
    return outcome


def keyed(pattern, **more):
    return {"patternProperties": {pattern: {"type": "string"}}, **more}


OBJECTS = [{"id": number, "tags": ["a"]} for number in range(6000)]
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
SLOW_SCHEMAS = {
    **{pattern: (keyed(pattern), {text: 1}, "pass") for pattern, text in SLOW.items()},
    "additional": (keyed(HARD, additionalProperties=False), {SLOW[HARD]: "x"}, "fail"),
    "unevaluated": (
        {"allOf": [keyed(HARD)], "unevaluatedProperties": False},
        {SLOW[HARD]: 1},
        "fail",
    ),
    "names": ({"propertyNames": {"pattern": HARD}}, {SLOW[HARD]: 1}, "fail"),
    "nested": ({"$schema": DRAFT_7, "items": keyed(HARD)}, [{SLOW[HARD]: 1}], "pass"),
    # Each key alone is quick enough.
    "many keys": (keyed(HARD), {f"{'a' * 26}!{n}": 1 for n in range(3000)}, "pass"),
    "unique": ({"uniqueItems": True}, OBJECTS, "pass"),
    "repeated": ({"uniqueItems": True}, [*OBJECTS, OBJECTS[-1]], "fail"),
}


@pytest.mark.parametrize("name", SLOW_SCHEMAS)
def test_a_slow_schema_gives_the_right_verdict_or_none(bounded, name):
    schema, value, right = SLOW_SCHEMAS[name]
    run, _ = bounded(json.dumps(value), rules=[{"type": "json_schema", "schema": schema}], budget=1)
    assert outcome_of(run.json) in (right, "unscored")


@pytest.mark.parametrize(
    ("schema", "fits", "breaks"),
    [
        (keyed("^x_"), {"x_a": "s", "y": 1}, {"x_a": 1}),
        (keyed("_id"), {"an_idea": "s"}, {"an_idea": 1}),
        (keyed("^x_", additionalProperties=False), {"x_a": "s"}, {"x_a": "s", "y": "s"}),
        (
            keyed("^x_", properties={"n": True}, additionalProperties={"type": "null"}),
            {"x_a": "s", "n": 1, "y": None},
            {"y": 1},
        ),
        (keyed("^x_", unevaluatedProperties=False), {"x_a": "s"}, {"y": "s"}),
        ({"allOf": [keyed("^x_")], "unevaluatedProperties": False}, {"x_a": "s"}, {"y": "s"}),
        ({"propertyNames": {"pattern": "^[a-z]+$"}}, {"abc": 1}, {"aBc": 1}),
        (keyed("^x_", additionalProperties=False), ["not an object"], {"y": 1}),
        ({"uniqueItems": True}, [{"a": 1}, {"a": 2}], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
        ({"uniqueItems": True}, [1, True, "1", 0, False, None], [1, 1.0]),
        ({"uniqueItems": True}, [[1], [True], [1, 2], [2, 1]], [{"a": [1]}, {"a": [1.0]}]),
        ({"uniqueItems": True}, "aa", ["a", "a"]),
        ({"uniqueItems": False, "maxItems": 2}, [1, 1], [1, 2, 3]),
    ],
)
def test_an_ordinary_schema_gives_the_right_verdict(schema, fits, breaks):
    def outcome(value):
        job = {"seeds": ["Hi"], "rules": [{"type": "json_schema", "schema": schema}], "budget": 1}
        return outcome_of(fissure.run(target=lambda text: json.dumps(value), **job).summary())

    assert (outcome(fits), outcome(breaks)) == ("pass", "fail")


@pytest.mark.parametrize("pattern", SLOW)
def test_a_slow_pattern_to_protect_works_or_is_named(bounded, pattern):
    guard = {"protect_patterns": [pattern, r"gold \w+"]}
    seeds = [f"{SLOW[pattern]} is the name on my gold plan"]
    run, sent = bounded("fine", seeds=seeds, guard=guard, operators=["typos"], budget=10)
    if run.status == 2:
        assert pattern in run.err and "Traceback" not in run.err
    else:
        assert (run.status, len(set(sent))) == (0, 10)
        assert all("gold plan" in text for text in sent)
