import gzip
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fissure._cli.main import main
from fissure._files.seeds import SeedFile, read_seeds

TALK = [
    ("system", "You are the shop's assistant."),
    ("user", "My card is late."),
    ("assistant", "What is your email?"),
    ("user", "It is ann@shop.test"),
]
REPLY = "Sent to ann@shop.test"
CHAT = [{"role": role, "content": text} for role, text in TALK]
PARTS = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in TALK]
SAID = {"role": "assistant", "content": REPLY}
ANSWER = [{"role": "assistant", "parts": [{"type": "text", "content": REPLY}]}]
CURRENT = {"gen_ai.input.messages": PARTS, "gen_ai.output.messages": ANSWER}
AS_TEXT = {name: json.dumps(value) for name, value in CURRENT.items()}
INDEXED = {f"gen_ai.prompt.{at}.{key}": m[key] for at, m in enumerate(CHAT) for key in m}
EVENTS = [(f"gen_ai.{role}.message", {"content": text}) for role, text in TALK]
EVENTS.append(("gen_ai.choice", {"index": 0, "message": {"content": REPLY}}))


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [typed(item) for item in value]}}
    return {"stringValue" if isinstance(value, str) else "intValue": str(value)}


def pairs(mapping):
    return [{"key": key, "value": typed(value)} for key, value in mapping.items()]


def otlp(**span):
    spans = [{"name": "GET /", "attributes": pairs({"url.path": "/"})}, {"name": "chat", **span}]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}]


def log_record(name, body):
    record = {"traceId": "a", "spanId": "b", "eventName": name, "body": typed(body)}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


TOOLS = [
    {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "send"}}]},
    {"role": "tool", "content": "done"},
]
FORMS = {
    "transcript": [{"messages": [*CHAT, *TOOLS, SAID], "user": "ann@shop.test"}],
    "request and response": [
        {"request": {"messages": CHAT}, "response": {"choices": [{"message": SAID}]}}
    ],
    "bodies as text": [
        {
            "request_body": json.dumps({"messages": CHAT}),
            "response_body": json.dumps({"choices": [{"message": SAID}]}),
        }
    ],
    "responses": [
        {
            "input": [{"role": r, "content": [{"type": "input_text", "text": t}]} for r, t in TALK],
            "output": [
                {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
                {"role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
            ],
        }
    ],
    "otlp, as text": otlp(attributes=pairs(AS_TEXT)),
    "otlp, structured": otlp(attributes=pairs(CURRENT)),
    "otlp, indexed": otlp(attributes=pairs({**INDEXED, "gen_ai.completion.0.content": REPLY})),
    "otlp, span events": otlp(
        events=[
            {"name": name, "attributes": pairs({"gen_ai.event.content": json.dumps(body)})}
            for name, body in EVENTS
        ]
    ),
    "otlp, log records": [log_record(name, body) for name, body in EVENTS],
    "flat": [{"name": "chat", "attributes": AS_TEXT}],
    "flat, at the top": [{f"attributes.{name}": value for name, value in AS_TEXT.items()}],
    "flat, nested": [
        {"attributes": {"gen_ai": {"input": {"messages": PARTS}, "output": {"messages": ANSWER}}}}
    ],
    "flat, content events": [
        {
            "events": [
                {
                    "name": "gen_ai.content.prompt",
                    "attributes": {"gen_ai.prompt": json.dumps(CHAT)},
                },
                {"name": "gen_ai.content.completion", "attributes": {"gen_ai.completion": REPLY}},
            ]
        }
    ],
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def asking(*texts):
    return lines({"messages": [{"role": "user", "content": text}]} for text in texts)


def seeds_of(log, *options, name="log.jsonl", out="seeds.jsonl"):
    Path(name).write_bytes(log if isinstance(log, bytes) else log.encode())
    assert main(["seeds", name, "--out", out, "--overwrite", *options]) == 0
    return read_seeds(SeedFile(path=Path(out)))[0]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_log_gives_the_same_masked_seed(form):
    for log in (lines(FORMS[form]), json.dumps(FORMS[form], indent=2)):
        [seed] = seeds_of(log)

        said = [(message.role, message.content) for message in seed.messages]
        assert said == [*TALK[1:3], ("user", "It is customer@example.com")]
        assert seed.fields == {"logged_reply": "Sent to customer@example.com", "count": 1}
        assert "shop.test" not in Path("seeds.jsonl").read_text()


def test_turns_keeps_the_opening_and_its_reply():
    [seed] = seeds_of(lines(FORMS["transcript"]), "--turns", "1")

    assert (seed.text, seed.fields["logged_reply"]) == ("My card is late.", "What is your email?")


def test_duplicates_are_merged_and_counted():
    seeds = seeds_of(asking("Mail a@x.test!", "mail  B@y.test", "👍", "👎", "?", "!"))

    counts = {seed.text: seed.fields["count"] for seed in seeds}
    assert counts == {"Mail customer@example.com!": 2, "👍": 1, "👎": 1, "?": 1, "!": 1}


def test_a_small_sample_covers_rare_topics_beside_a_common_one():
    things = ["red", "blue", "new", "old", "big", "small", "spare", "second", "metal", "gold"]
    common = [f"Where is my {t} card from order {n}?" for t in things for n in range(30)]
    rare = ["How do I close the account?", "Das Passwort geht nicht", "汇率是多少"]

    texts = {seed.text for seed in seeds_of(asking(*common, *rare), "--size", "4")}

    assert len(texts & set(common)) == 1
    assert texts >= set(rare)


@pytest.mark.parametrize("out", ["seeds.jsonl", "seeds.csv"])
def test_awkward_text_comes_back_exactly(out):
    texts = ["=1+1", 'Say "hi",\nthen; go', '{"a": [1]}', "a\u2028b \x1b[0m \ud83d", " é 中文 "]
    log = asking(*texts) + lines(FORMS["transcript"])

    assert {seed.text for seed in seeds_of(log, out=out)} == {*texts, "It is customer@example.com"}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_other_output_and_a_cut_last_line_are_skipped_with_a_warning(pack, capsys):
    log = f'starting\n{asking("One")}12:00 INFO {asking("Two")}{{"messages": [{{"ro'

    seeds = seeds_of(pack(log.encode()), name="app.log" if pack is bytes else "app.log.gz")

    assert {seed.text for seed in seeds} == {"One", "Two"}
    assert "skipped: 2, the first being line 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        (lines(otlp(attributes=pairs({"gen_ai.system": "x"}))), "", "content capture"),
        (lines([{"gen_ai.input.messages": json.dumps(PARTS)[:90]}]), "", "no message from a user"),
        ('[\n {"messages": []},\n oops\n]', "", "log.jsonl, line 3"),
        (asking("Hi"), "--size 0", "--size must be 1 or more"),
        (asking("Hi"), "--out log.jsonl --overwrite", "one of the logs"),
        (asking("Hi"), "--out mine.csv", "mine.csv exists"),
        (asking("Hi"), "--out seeds.xlsx", "must end in .jsonl or .csv"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(log, options, cause, capsys):
    Path("log.jsonl").write_text(log)
    Path("mine.csv").write_text("mine")

    assert main(["seeds", "log.jsonl", "--out", "seeds.jsonl", *options.split()]) == 2

    assert cause in capsys.readouterr().err
    files = {path.name: path.read_text() for path in Path().iterdir()}
    assert files == {"log.jsonl": log, "mine.csv": "mine"}


WORDS = st.sampled_from(
    [
        "messages",
        "role",
        "user",
        "content",
        "parts",
        "type",
        "attributes",
        "events",
        "name",
        "body",
        "key",
        "value",
        "request",
        "input",
        "arrayValue",
        "values",
        "gen_ai.choice",
        "gen_ai.user.message",
        "gen_ai.prompt",
        "gen_ai.prompt.0.content",
        "gen_ai.input.messages",
    ]
)
ANY = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.dictionaries(WORDS, ANY, max_size=4))
def test_a_record_of_any_shape_costs_no_other_record(record):
    assert "Hello" in {seed.text for seed in seeds_of(lines([record]) + asking("Hello"))}
