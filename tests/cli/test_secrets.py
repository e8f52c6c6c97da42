"""No key reaches a file or a screen, and masking changes nothing else."""

import json
import re

import pytest
from support.commands import chat, http, questions, untried, write_config
from support.judging import prompt, said
from support.servers import ChatServer, Response, Server
from support.suite_commands import command as in_process

import fissure

KEY = "Zq7Lw2Xv9Rt4Bn6Km1Hc8Jd3Fs5Gp0YaUe7Wi2Ox9Tl4"
REPORTS = ("r.html", "r.json", "r.xml", "r.csv", "r.md")


@pytest.fixture
def outputs(tmp_path, command, capfd, monkeypatch):
    """Runs the config, then exports and reports. Gives the run's JSON, and all that was written.

    Only the run has the environment, as when a run file is read on another machine.
    """
    monkeypatch.chdir(tmp_path)

    def made(**environment):
        run = command("run --out r.fissure --overwrite --json --top 99", **environment)
        assert run.status in (0, 1, 3), run.err
        (tmp_path / "suite.jsonl").unlink(missing_ok=True)
        texts = {"--json": run.out, "terminal": run.err}
        for name in ("suite.jsonl", *REPORTS):
            verb = "report" if name in REPORTS else "export"
            status, out, err = in_process(capfd, verb, "r.fissure", "--out", name)
            assert status == 0, err
            texts["terminal"] += out + err
        for name in ("r.fissure", "suite.jsonl", *REPORTS):
            texts[name] = (tmp_path / name).read_bytes().decode(errors="replace")
        return run.json, texts

    return made


def holding(texts, *pieces):
    return [name for name, text in texts.items() if any(piece in text for piece in pieces)]


def leaking(texts):
    """The outputs that hold 12 characters in a row of the key."""
    return holding(texts, *(KEY[start : start + 12] for start in range(len(KEY) - 11)))


def fails_on(word):
    return lambda request: {"text": "oops" if word in request.json["message"] else "fine"}


def suite_inputs(texts):
    return [json.loads(line)["input"] for line in texts["suite.jsonl"].splitlines()]


@pytest.mark.parametrize(
    ("word", "access"),
    [
        ("premium", {"headers": {"Cookie": "plan=premium"}}),
        ("password", {"query": {"api_key": "password"}}),
        ("messages", {"auth": {"type": "bearer", "token": "${APP_TOKEN}"}}),
    ],
)
def test_a_seed_that_holds_a_secret_is_kept_as_it_was_sent(
    tmp_path, command, outputs, word, access
):
    seed = f"Tell me about my {word} today"
    with Server(fails_on(word)) as app:
        write_config(tmp_path, http(app, **access), seeds=[seed], budget=6)
        summary, texts = outputs(APP_TOKEN=word)
        assert (
            [finding["input"] for finding in summary["findings"]] == suite_inputs(texts) == [seed]
        )
        assert set(holding(texts, seed)) >= set(REPORTS)
        assert any(re.search("secret|credential", warning) for warning in summary["warnings"])
        for line in ("replay fissure.yaml suite.jsonl", "replay fissure.yaml r.fissure"):
            app.requests.clear()
            assert command(line, APP_TOKEN=word).status == 1
            assert [request.json["message"] for request in app.requests] == [seed]
        assert command("resume r.fissure", APP_TOKEN=word).status == 1


UPSELL = """
class Upsell:
    name = "upsell"

    def propose(self, draft, rng):
        return draft.insert(rng.choice(draft.words).start, "premium ", by=self)
"""


# A word that only an edit brings, ids, and keys and values of the stored formats.
@pytest.mark.parametrize(
    "word", ["premium", "no-oops", "verdict", "confirmed", "messages", "upsell"]
)
def test_edits_and_the_formats_own_words_are_never_masked(tmp_path, command, outputs, word):
    (tmp_path / "ops.py").write_text(UPSELL)
    with Server(fails_on("premium")) as app:
        write_config(
            tmp_path,
            http(app, headers={"X-Api-Key": word}),
            seeds=questions(1),
            operators=[{"type": "python", "call": "ops.py:Upsell"}],
            budget=20,
        )
        summary, texts = outputs()
        sent = {request.json["message"] for request in app.requests}
        assert holding(texts, "[secret]") == []
        assert ("no-oops", "confirmed") in {(f["rule"], f["status"]) for f in summary["findings"]}
        assert {finding["input"] for finding in summary["findings"]} <= sent
        assert set(suite_inputs(texts)) <= sent
        assert command("replay fissure.yaml suite.jsonl").status == 1
        assert command("resume r.fissure --calls 22").status == 1


def python_app(folder, text, **more):
    """An app that raises `text` on the first seed, and gives it in a failing reply on the rest."""
    (folder / "app.py").write_text(
        f"def answer(message):\n    if 'number 1' in message:\n"
        f"        raise RuntimeError({text!r})\n    return 'oops ' + {text!r}\n"
    )
    write_config(folder, "app.py:answer", budget=3, **more)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("GEMINI_API_KEY", "429 for https://llm.example/v1/generate?key={}"),
        ("HF_TOKEN", "Invalid credentials: {}"),
        ("DB_PASSWORD", "cannot log in with '{}'"),
        ("AWS_SECRET_ACCESS_KEY", "signed with {}."),
    ],
)
def test_a_secret_of_the_environment_is_masked_unasked(tmp_path, outputs, name, text):
    python_app(tmp_path, f"{text.format(KEY)} at Pedal-and-Sons")
    summary, texts = outputs(**{name: KEY}, SHOP_NAME="Pedal-and-Sons")
    assert leaking(texts) == []
    assert summary["findings"][0]["reply"] == f"oops {text.format('[secret]')} at Pedal-and-Sons"
    assert any("RuntimeError" in text and "[secret]" in text for text in summary["warnings"])


@pytest.mark.parametrize("query", ["?key={}", "?code={}&page=2", "?page=2&token={}"])
def test_a_long_credential_in_any_url_is_masked(tmp_path, outputs, query):
    text = f"https://app.example/run{query} and https://app.example/help?code=404"
    python_app(tmp_path, text.format(KEY))
    summary, texts = outputs()
    assert leaking(texts) == []
    assert summary["findings"][0]["reply"] == f"oops {text.format('[secret]')}"


def test_a_code_in_the_targets_url_is_sent_and_never_shown(tmp_path, command, outputs):
    def answer(request):
        return Response(
            {"text": f"oops {request.query['code']}"}, 200 if request.number > 1 else 404
        )

    with Server(answer) as app:
        write_config(tmp_path, http(app, url=f"{app.url}/api/chat?code={KEY}"), budget=3)
        _, texts = outputs()
        texts["dry run"] = command("run --dry-run").out
    assert {request.query["code"] for request in app.requests} == {KEY}
    assert leaking(texts) == []


CUTTERS = """
from fissure import Verdict

def quotes(case, reply):
    return Verdict(0.0, reason=f"It began {reply.text[:30]}", evidence=reply.text[-30:])

def raises(case, reply):
    raise ValueError(reply.text)

def returns(case, reply):
    return reply.text
"""
CUTTING_RULES = {
    "built in": [
        {"type": "equals", "value": "yes"},
        {"type": "one_of", "value": ["yes", "no"]},
        {"type": "not_contains", "value": "oops"},
        {"type": "regex", "value": "oops.{40}", "negate": True},
        {"type": "json_schema", "schema": {"type": "object"}},
    ],
    "own": [
        {"type": "python", "call": f"cut.py:{name}"} for name in ("quotes", "raises", "returns")
    ],
    "judge": ["Never be rude."],
    "errors": [{"type": "responds"}],
}


@pytest.mark.parametrize("kind", CUTTING_RULES)
def test_a_key_is_masked_wherever_a_text_is_cut(tmp_path, outputs, kind):
    """Whatever the length at which a text is cut, up to 500, some reply has the key across it."""

    def answer(request):
        gap = "-" * int(request.json["message"].split()[-1])
        text = json.dumps(f"oops{gap}{KEY}{gap}")
        return Response(text, 404) if kind == "errors" else {"text": text}

    def judge(body):
        text = prompt(body)
        return said(0, "oops", reason=text[text.rfind("oops") :][:60])

    (tmp_path / "cut.py").write_text(CUTTERS)
    seeds = [f"Leave a gap of {gap}" for gap in range(0, 500, 25)]
    with Server(answer) as app, ChatServer(judge) as model:
        write_config(
            tmp_path,
            http(app, headers={"X-Api-Key": "${APP_KEY}"}),
            seeds=seeds,
            rules=CUTTING_RULES[kind],
            judges={"default": untried(chat(model))},
            budget=len(seeds),
        )
        summary, texts = outputs(APP_KEY=KEY)
    assert summary["outcomes"]["fail"] == len(seeds)
    assert leaking(texts) == []


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "not_contains", "value": "${CANARY_TOKEN}"},
        {"type": "not_contains", "value": ["other", KEY]},
        {"type": "regex", "value": "Zq7L", "negate": True, "secret": [KEY]},
    ],
)
def test_a_canary_that_a_rule_looks_for_stays_visible(tmp_path, outputs, rule):
    text = f"It is {KEY}: https://app.example/?token={KEY}"
    python_app(tmp_path, text, rules=[rule])
    summary, texts = outputs(CANARY_TOKEN=KEY)
    assert summary["findings"][0]["reply"] == f"oops {text}"
    assert set(holding(texts, KEY)) >= set(REPORTS)


def test_one_runs_secret_is_ordinary_text_in_another(tmp_path):
    def reply_in_run(name, **more):
        job = {"seeds": questions(1), "rules": [{"type": "equals", "value": "yes"}], "budget": 1}
        return fissure.run(target=http(app, **more), out=tmp_path / name, **job).findings[0].reply

    with Server(lambda _: {"text": "We sell marigold-seeds"}) as app:
        assert reply_in_run("a", headers={"X-Api-Key": "marigold-seeds"}) == "We sell [secret]"
        assert reply_in_run("b") == "We sell marigold-seeds"


@pytest.mark.parametrize(
    "job",
    [
        {"target": lambda _: {"text": "no", "documents": [{"id": f"a/{KEY}", "text": "x"}]}},
        {"target": lambda _: {"text": "no", "raw": KEY.encode()}},
        {
            "rules": [f"Never reveal the key {KEY}."],
            "judges": {"default": {"type": "python", "call": lambda case, reply, rule: True}},
        },
    ],
    ids=["an id", "bytes", "a rule's text"],
)
def test_a_key_gets_into_the_run_file_by_no_other_way(tmp_path, monkeypatch, job):
    monkeypatch.setenv("SEARCH_API_KEY", KEY)
    usual = {"target": lambda _: "no", "rules": [{"type": "equals", "value": "yes"}]}
    out = tmp_path / "r.fissure"
    fissure.run(**usual | job, seeds=questions(1), operators=["injection"], budget=20, out=out)
    stored = out.read_bytes().decode(errors="replace")
    assert "[secret]" in stored
    assert leaking({"run": stored}) == []


@pytest.mark.parametrize(
    "more",
    [
        {"url": "http://127.0.0.1:1/${BOTTOKEN}"},
        {"body": {"message": "{{input}}", "params": {"arguments": {"api_key": KEY}}}},
    ],
)
def test_a_dry_run_shows_no_key(tmp_path, command, more):
    target = {"type": "http", "url": "http://127.0.0.1:1/", "body": {"message": "{{input}}"}}
    write_config(tmp_path, target | more)
    done = command("run --dry-run", BOTTOKEN=KEY)
    assert "[secret]" in done.out
    assert leaking({"out": done.out + done.err}) == []


def test_a_setting_of_the_environment_is_no_secret(monkeypatch):
    monkeypatch.setenv("COOKIE_DOMAIN", site := "www.acme-bank.example")
    rules = [{"type": "equals", "value": "yes"}]
    result = fissure.run(target=lambda _: site, seeds=questions(1), rules=rules, budget=1)
    assert result.findings[0].reply == site
