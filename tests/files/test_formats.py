import csv
import json

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fissure import InputError
from fissure._files.structured import read_json_items, read_yaml
from fissure._files.tables import read_table, write_table
from fissure._files.text import read_text

quick = settings(derandomize=True, max_examples=30, deadline=None, database=None)
TRICKY = [*"=+-@'\",;\t\r\n\0\x1b\ud800\ufeff \\é", "_x0041_", "_x005F_", "_x0041"]
CELLS = st.lists(st.sampled_from(TRICKY) | st.characters(), max_size=8).map("".join)
LAUGHS = "a0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@quick
@given(texts=st.lists(CELLS, min_size=1, max_size=6))
@example(texts=["=1+1", "'=1", " x ", "a\r\nb", "_x0041\x1b", "#N/A", "007"])
def test_a_written_table_reads_back_unchanged(folder, name, texts):
    rows = [{"id": str(at), "text": text} for at, text in enumerate(texts)]
    write_table(folder / name, rows)
    assert read_table(folder / name, required=["text"]) == rows


def test_a_written_cell_is_never_a_formula(folder):
    rows = [{"text": "=1+1", "other": "@A1\x1b", "number": -2}]
    write_table(folder / "f.csv", rows)
    write_table(folder / "f.xlsx", rows)
    lines = (folder / "f.csv").read_text("utf-8-sig").splitlines()
    assert list(csv.reader(lines))[1] == ["'=1+1", "'@A1_x001B_", "-2"]
    cells = openpyxl.load_workbook(folder / "f.xlsx").active[2]
    assert [cell.data_type for cell in cells] == ["s", "s", "n"]


def test_rows_know_their_lines(folder):
    (path := folder / "l.csv").write_text('Title\n\nID,Text\n1,"a\nb"\n\n2,c\n')
    rows = read_table(path, required=["text"], optional=["id"])
    assert [(row.line, row["id"]) for row in rows] == [(4, "1"), (7, "2")]


@pytest.mark.parametrize("name", ["any.csv", "any.json", "any.yaml"])
@quick
@given(pieces=st.lists(st.sampled_from([*'a:,;"[]{}&*!|-#\n\t \0\xe9', "<<", "---"]), max_size=25))
def test_any_file_is_read_or_refused_by_name(folder, name, pieces):
    (folder / name).write_bytes("".join(pieces).encode("latin-1"))
    try:
        assert all("a" in row for row in read_table(folder / name, required=["a"]))
    except InputError as error:
        assert name in str(error)


@quick
@given(
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(st.characters(max_codepoint=0xD7FF)),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("ab "), inner),
        max_leaves=8,
    )
)
def test_json_reads_the_same_as_yaml_and_as_json_lines(folder, value):
    (path := folder / "v").write_text(json.dumps(value))
    assert read_yaml(path) == value
    assert read_json_items(path) == [(1, v) for v in (value if type(value) is list else [value])]


def test_yaml_merges_keep_the_mapping_s_own_keys(folder):
    (path := folder / "m.yaml").write_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\n")
    assert read_yaml(path)["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_yaml, LAUGHS, "aliases repeat over 100,000 values"),
        (read_yaml, "a: &a [*a]", "no anchor before it"),
        (read_yaml, "[" * 100_000, "deeper than the limit of 64"),
        (read_yaml, "a: 1\nb: 2\na: 3", "line 3: `a` is already set on line 1"),
        (read_yaml, "a: !!python/name:os.getcwd", "tags are not read"),
        (read_yaml, "a: 1\n---\nb: 2", "second document"),
        (read_json_items, "[" * 100_000, "deeper than the limit of 64"),
        (read_json_items, "[" * 70 + "]" * 70, "deeper than the limit of 64"),
        (read_json_items, '{}\n{"a": 1, "a": 2}', "line 2: the key `a` occurs twice"),
    ],
    ids=range(9),
)
def test_structures_past_the_limits_are_refused(folder, reader, content, message):
    (folder / "bad").write_text(content)
    with pytest.raises(InputError, match=message):
        reader(folder / "bad")


def test_a_file_that_is_too_large_or_absent_is_refused(tmp_path):
    with (tmp_path / "seeds.csv").open("wb") as file:
        file.truncate(101 * 2**20)
    with pytest.raises(InputError, match="over the limit of 100 MB"):
        read_text(tmp_path / "seeds.csv")
    with pytest.raises(InputError, match=r"no such file\. Did you mean `seeds\.csv`"):
        read_text(tmp_path / "seed.csv")
