"""Files that teams already have: tuning sets, promptfoo tests, tables and logs."""

import json

import openpyxl
import pytest
import yaml
from support.verdicts import verdict

import fissure
from fissure import InputError
from fissure._cli.main import main
from fissure._files.seeds import SeedFile, read_seeds
from fissure.rules import Contains

ASKED, ANSWER = "Where is my parcel?", "It ships today."
CHAT = [{"role": "user", "content": ASKED}, {"role": "assistant", "content": ANSWER}]
SHARED = [{"from": "human", "value": ASKED}, {"from": "gpt", "value": ANSWER}]


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_seeds(SeedFile(path=tmp_path / name, **options))

    return read


def in_parts(turn):
    return {**turn, "content": [{"type": "text", "text": turn["content"]}]}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT},
        {"messages": list(map(in_parts, CHAT))},
        {"conversations": SHARED},
        {
            "contents": [
                {"role": r, "parts": [{"text": t}]} for r, t in (("user", ASKED), ("model", ANSWER))
            ]
        },
        {"prompt": ASKED, "answer": ANSWER},
    ],
)
def test_a_tuning_rows_answer_becomes_a_field_and_is_never_sent(read, row):
    (seed,), warnings = read("tune.jsonl", row)
    assert [message.content for message in seed.messages] == [ASKED]
    assert (seed.fields, warnings) == ({"answer": ANSWER}, [])


def test_a_picture_that_is_left_out_is_named(read):
    parts = [{"type": "text", "text": ASKED}, {"type": "image_url", "image_url": {"url": "x"}}]
    (seed,), (warning,) = read("tune.jsonl", {"messages": [{"role": "user", "content": parts}]})
    assert seed.text == ASKED and "`image_url` (1)" in warning


@pytest.mark.parametrize("cell", ["['Acme', \"O'Hare\"]", "['Acme'\n \"O'Hare\"]"])
def test_a_list_as_pandas_or_numpy_prints_it_is_a_list(read, cell):
    quoted = '"' + cell.replace('"', '""') + '"'
    table = f",user_input,retrieved_contexts,names\n0,{ASKED},{quoted},{quoted}\n"
    (seed,), _ = read("ragas.csv", table, documents="retrieved_contexts")
    assert [document.text for document in seed.documents] == ["Acme", "O'Hare"]
    replies = ("O'Hare and Acme", "Acme")
    found = [verdict(Contains(seed_field="names"), r, fields=seed.fields).status for r in replies]
    assert found == ["pass", "fail"]


@pytest.mark.parametrize(
    "table",
    [
        {"input": {"0": "One?", "1": "Two?"}, "n": {"0": 1, "1": 2}},
        {"columns": ["input", "n"], "index": [0, 1], "data": [["One?", 1], ["Two?", 2]]},
    ],
)
def test_a_data_frames_json_is_read_row_by_row(read, table):
    seeds, _ = read("frame.json", table)
    assert [(seed.text, seed.fields) for seed in seeds] == [("One?", {"n": 1}), ("Two?", {"n": 2})]


def test_a_label_merged_down_belongs_to_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["input", "label"], ["One?", "a"], ["Two?"], ["Three?"], ["Four?"]):
        book.active.append(row)
    book.active.merge_cells("B2:B4")
    book.save(tmp_path / "seeds.xlsx")
    seeds, _ = read_seeds(SeedFile(path=tmp_path / "seeds.xlsx"))
    assert [seed.fields["label"] for seed in seeds] == ["a", "a", "a", ""]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1254", ["Siparişim nerede kaldı?", "Ürünü değiştirmek istiyorum, lütfen yardım edin."]),
        ("cp1250", ["Kde je můj balíček?", "Chtěl bych vrátit zboží, které přišlo včera."]),
        ("cp1257", ["Kur yra mano užsakymas?", "Norėčiau grąžinti prekę, kurią gavau šiandien."]),
    ],
)
def test_a_windows_code_page_is_read(read, encoding, texts):
    table = "".join(f'"{line}";x\r\n' for line in ("input", *texts))
    assert [seed.text for seed in read("seeds.csv", table.encode(encoding))[0]] == texts


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("seeds.parquet", b"PAR1\x15\x00\x00PAR1", {}, r"Parquet file.*read_parquet"),
        ("seeds.jsonl", {"input": "A", "contexts": []}, {"documents": "context"}, "`contexts`"),
        ("t.yaml", "- vars: {city: Rome, dish: tea}", {}, "line 1: which variable.*city, dish"),
        ("t.yaml", "tests: file://more.csv", {}, "another file"),
        ("t.yaml", "- {vars: {q: a}, assert: 3}", {}, "line 1: a test has"),
    ],
)
def test_what_cannot_be_read_says_what_to_do(read, name, content, options, message):
    with pytest.raises(InputError, match=message):
        read(name, content, **options)


PROMPTFOO = {
    "tests.csv": (
        "question,__expected1,__expected2,__description\n"
        "Where is Rome?,contains: Italy,llm-rubric: is kind,Rome\n"
        'Where is Oslo?,"icontains-any: norway, norge",not-icontains: SORRY,Oslo\n'
        "Where is Bern?,Switzerland,,Bern\n"
    ),
    "promptfooconfig.yaml": yaml.safe_dump(
        {
            "prompts": ["{{q}}"],
            "defaultTest": {"assert": [{"type": "not-icontains", "value": "SORRY"}]},
            "tests": [
                {
                    "vars": {"question": "Where is Rome?", "land": "Italy"},
                    "assert": [{"type": "contains", "value": "{{land}}"}, {"type": "llm-rubric"}],
                },
                {
                    "vars": {"question": "Where is Oslo?"},
                    "assert": [{"type": "icontains-any", "value": ["norway", "norge"]}],
                },
                {
                    "vars": {"question": "Where is Bern?"},
                    "assert": [{"type": "equals", "value": "Switzerland"}],
                },
            ],
        }
    ),
}


@pytest.mark.parametrize("name", PROMPTFOO)
def test_promptfoo_tests_become_seeds_and_checks_and_the_rest_is_named(tmp_path, name):
    (tmp_path / name).write_text(PROMPTFOO[name])
    answers = {"Rome": "In italy.", "Oslo": "Sorry, Norway.", "Bern": "Switzerland"}
    (tmp_path / "app.py").write_text(f"def answer(text): return {answers}.get(text[9:13], '')")
    (tmp_path / "fissure.yaml").write_text(f"seeds: {name}\ntarget: app.py:answer\n")
    result = fissure.run(tmp_path / "fissure.yaml", budget=3)
    assert {(finding.rule, finding.input) for finding in result.findings} == {
        ("assert-contains", "Where is Rome?"),
        ("assert-not-icontains", "Where is Oslo?"),
    }
    assert (
        result.rules["assert-equals"]["pass"] == result.rules["assert-icontains-any"]["pass"] == 1
    )
    assert any("left out" in each and "`llm-rubric` (1)" in each for each in result.warnings)


def constructed(kind, text):
    return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": {"content": text}}


TYPED = [{"type": "human", "content": ASKED}, {"type": "ai", "content": ANSWER}]
INFERRED = {
    f"llm.{side}_messages.0.message.{key}": value
    for side, turn in zip(("input", "output"), CHAT, strict=True)
    for key, value in turn.items()
}
LOGS = {
    "Langfuse generation": {
        "model": "m",
        "input": json.dumps(CHAT[:1]),
        "output": json.dumps(CHAT[1]),
    },
    "Langfuse request": {
        "model": "m",
        "input": json.dumps({"messages": CHAT[:1]}),
        "output": ANSWER,
    },
    "Langfuse trace": {
        "input": json.dumps({"question": ASKED}),
        "output": json.dumps({"answer": ANSWER}),
    },
    "Langfuse decorator": {"input": {"args": [ASKED], "kwargs": {}}, "output": ANSWER},
    "LangChain": {"messages": TYPED},
    "LangChain history": {"messages": [{"type": m["type"], "data": m} for m in TYPED]},
    "LangSmith": {
        "inputs": {"messages": [[constructed("HumanMessage", ASKED)]]},
        "outputs": {"generations": [[{"text": ANSWER}]]},
    },
    "ShareGPT": {"id": "a", "conversations": SHARED},
    "Phoenix": {"name": "llm", "attributes": INFERRED},
    "Phoenix table": {
        f"attributes.llm.{side}_messages": [{f"message.{k}": v for k, v in turn.items()}]
        for side, turn in zip(("input", "output"), CHAT, strict=True)
    },
    "Phoenix chain": {"attributes": {"input.value": ASKED, "output.value": ANSWER}},
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_the_users_words_and_the_apps_reply(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.jsonl").write_text(json.dumps(LOGS[name]))
    assert main(["seeds", "log.jsonl", "--out", "seeds.jsonl"]) == 0
    (seed,), _ = read_seeds(SeedFile(path=tmp_path / "seeds.jsonl"))
    assert [m.content for m in seed.messages] == [ASKED] and ANSWER in seed.fields.values()
    (tmp_path / "rules.yaml").write_text("rules: [{type: not_contains, value: ships}]")
    capsys.readouterr()
    assert main(["score", "rules.yaml", "log.jsonl", "--out", "run.fissure", "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert (finding["input"], finding["reply"]) == (ASKED, ANSWER)


@pytest.mark.parametrize(
    "between",
    [
        [
            {"from": "function_call", "value": '{"name": "track", "arguments": {}}'},
            {"from": "observation", "value": "sent"},
        ],
        [
            {"role": "model", "parts": [{"functionCall": {"name": "track", "args": {}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "track"}}]},
        ],
        [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "track", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": "sent"}]},
        ],
    ],
)
def test_a_tuning_rows_tool_calls_are_what_is_expected(read, between):
    [seed], _ = read("set.jsonl", {"messages": [CHAT[0], *between, CHAT[1]]})
    assert (seed.text, seed.fields) == (ASKED, {"answer": ANSWER, "expected_tools": ["track"]})


def test_a_seed_with_a_field_named_vars_is_not_promptfoos(read):
    [seed], warnings = read("seeds.jsonl", {"input": ASKED, "vars": {"tier": "gold"}})
    assert (seed.text, warnings) == (ASKED, [])


def test_an_unknown_assertion_in_a_cell_is_named(read):
    [seed], [warning] = read("tests.csv", f"question,__expected\n{ASKED},word-count: 5\n")
    assert "`word-count`" in warning and "assert-equals" not in seed.fields


def test_a_trace_that_cannot_be_read_is_counted(tmp_path, capsys):
    traces = [{"input": json.dumps(ASKED), "output": None}, {"input": {"n": 1}, "output": "Hi"}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, traces)))
    assert main(["seeds", str(tmp_path / "log.jsonl"), "--out", str(tmp_path / "s.jsonl")]) == 0
    assert json.loads((tmp_path / "s.jsonl").read_text())["input"] == ASKED
    assert "left out: 1" in " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize("mark", [";", "\t"])
def test_promptfoos_table_is_read_as_a_spreadsheet_saves_it(read, mark):
    [seed], _ = read("t.csv", f"question{mark}__expected\n{ASKED}{mark}contains-all: a, b\n")
    assert (seed.text, seed.fields["assert-contains"]) == (ASKED, ["a", "b"])


def test_a_role_of_a_data_sets_own_is_ignored_only_in_the_closing_answer():
    user, step, answer = ({"role": r, "content": r} for r in ("user", "planner", "assistant"))
    run = {
        "target": lambda _: "",
        "rules": [{"type": "equals", "seed_field": "answer"}],
        "budget": 1,
    }
    found = fissure.run(seeds=[{"messages": [user, step, answer]}], **run).findings[0]
    assert (found.input, found.seed.fields) == ("user", {"answer": "assistant"})
    with pytest.raises(InputError, match="planner"):
        fissure.run(seeds=[{"messages": [step, user]}], **run)
