"""A newcomer's mistakes. Each message says where, what, and what to do."""

import socket
from pathlib import Path

import pytest
from support.servers import Response, Server

from fissure._cli.main import main

SEEDS, TARGET = "seeds: seeds.csv\n", "target: app.py:answer\n"
RULES = "rules:\n  - {id: hi, type: contains, value: hi}\n"
GOOD = SEEDS + TARGET + RULES
APP = "def answer(text):\n    return 'hi'\n"
BODY = 'body: {message: "{{input}}"}'


def config(text):
    return {"fissure.yaml": text}


def target(keys):
    return config(f"{SEEDS}target: {{{keys}}}\n{RULES}")


def rule(text):
    return config(f"{SEEDS}{TARGET}rules:\n  - {text}\n")


def app(head, body="return 'hi'"):
    return {"app.py": f"{head}\n    {body}\n"}


def check(head, body):
    return rule("{type: python, call: app.py:ok}") | app(f"{APP}def {head}:", body)


JUDGE = "judges: {default: {type: openai, base_url: URL/v1, model: big}}\n"
MISTAKES = [
    (config(GOOD.replace("rules", "rule")), 2, "line 3|`rule`|Did you mean `rules`"),
    (config(GOOD + "budget: {call: 5}"), 2, "line 5, budget|`call`|Did you mean `calls`"),
    (config(SEEDS + "target:\ntype: python\n" + RULES), 2, "line 3|`type`|indent it"),
    (rule("id: a\n   type: contains"), 2, "line 5|not valid YAML|line up the keys"),
    (rule("id: a\n  - type: responds"), 2, "line 4|`type` is missing|first key has a `-`"),
    (rule("{type: contain, value: x}"), 2, "rules[0].type|`contain`|Did you mean `contains`"),
    (rule("{type: contains}"), 2, "line 4|give a `value`"),
    (rule("Never promise a discount."), 2, "line 4|needs a judge|judges: {default:"),
    (rule('{type: regex, value: "(hi"}'), 2, "line 4|not a regular expression|type: contains"),
    (rule("{type: responds, severity: major}"), 2, "rules[0].severity|`major`|low, medium"),
    (config(GOOD + "operators: [typo]"), 2, "operators[0]|Did you mean `typos`"),
    (config(GOOD.replace("seeds.csv", "seed.csv")), 2, "seed.csv: no such|mean `seeds.csv`"),
    ({"seeds.csv": "question,a\nHi there,b\n"}, 2, "seeds.csv, line 1|input: question"),
    ({"seeds.csv": "input\n"}, 2, "seeds.csv: no seeds|Give at least one"),
    (rule("{type: contains, seed_field: expcted}"), 2, "line 4|`expcted`|mean `expected`"),
    (target("type: python, call: ap.py:answer"), 2, "target.call|no such file|mean `app.py`"),
    (target("type: python, call: app.py:anwser"), 2, "target.call|`anwser`|mean `answer`"),
    (target("type: python, call: app.answer"), 2, "target.call|as `app.py:answer`"),
    (app("def answer(text, history):"), 2, "line 2|'history'|def call(text)"),
    (app("import not_installed\ndef answer(text):"), 2, "app.py, line 1|not_installed|pip install"),
    (app("def answer(text)"), 2, "app.py, line 1|SyntaxError|Mend it"),
    (app("def answer(text):", "pass"), 3, "the app returned None|Return the answer"),
    (app("def answer(text):", "yield 'hi'"), 3, "the app returned <generator|Join the pieces"),
    (app("def answer(text):", "return {'answer': 'hi'}"), 3, 'Keys found: answer|{"text": answer}'),
    (app("def answer(text):", "return text['a']"), 3, "app.py:2|TypeError|fissure check"),
    (check("ok(reply)", "return True"), 2, "line 4|`ok(reply)`|def check(case, reply)"),
    (check("ok(case, reply)", "return 'hi' in reply"), 3, "ok: The check raised|`reply.text`"),
    (check("ok(case, reply)", "assert reply"), 3, "ok: The check returned None|Return True"),
    (target(f"type: http, url: 127.0.0.1/chat, {BODY}"), 2, "line 2|must start with http://"),
    (target(f"type: http, url: DEAD, retries: 0, {BODY}"), 3, "cannot connect to 127|running"),
    (target(f"type: http, url: URL/chats, {BODY}"), 3, "HTTP 404|Check the `url`"),
    (target(f"type: http, url: URL/strict, {BODY}"), 3, "HTTP 422|request's `body`"),
    (target(f"type: http, url: URL/secure, {BODY}"), 3, "The target|HTTP 401|`headers`"),
    (target(f"type: http, url: URL/chat, {BODY}"), 3, "finds nothing|reply: {text: answer}"),
    (target('type: http, url: URL/chat, body: "{input}"'), 2, "never carries|Put {{input}}"),
    (target('type: http, url: URL/chat, body: "{{prompt}}"'), 2, "{{prompt}}|Known: "),
    (target("type: openai, base_url: URL, model: m"), 3, "HTTP 404|ends in /v1"),
    (target("type: openai, model: m"), 2, "line 2|`base_url` is missing|Add base_url: http"),
    (target('type: openai, base_url: URL, model: m, api_key: "${UNSET}"'), 2, "UNSET|Set it"),
    (config(SEEDS + TARGET + "rules: [Be kind.]\n" + JUDGE), 3, "the judge|HTTP 404|its name"),
    ("run fisure.yaml", 2, "fisure.yaml: no such file|mean `fissure.yaml`"),
    ("run app.py", 2, "app.py is Python code|Name the config"),
    ("report fissure.yaml", 2, "fissure.yaml does not open|fissure run --out"),
    ("report first.fissure", 2, "first.fissure: no such run file|under runs/"),
    ("replay suite.jsonl fissure.yaml", 2, "fissure replay fissure.yaml suite.jsonl"),
    ("replay fissure.yaml suite.jsonl", 2, "suite.jsonl: no such file|fissure export RUN"),
]


@pytest.fixture(scope="module")
def addresses():
    statuses = {"/chat": 200, "/strict": 422, "/secure": 401}
    server = Server(lambda request: Response({"answer": "hi"}, statuses.get(request.path, 404)))
    with server, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield server.url, f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.mark.parametrize(("mistake", "status", "says"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_explained(mistake, status, says, addresses, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    files = {"fissure.yaml": GOOD, "app.py": APP, "seeds.csv": "input,expected\nHello there,hi\n"}
    for name, text in (files | mistake if isinstance(mistake, dict) else files).items():
        Path(name).write_text(text.replace("URL", addresses[0]).replace("DEAD", addresses[1]))

    code = main((mistake if isinstance(mistake, str) else "run --calls 6").split())

    said = " ".join("".join(capfd.readouterr()).split())
    assert [part for part in says.split("|") if part not in said] == [], said
    assert code == status
