import json

import openpyxl
import pytest

from fissure import InputError
from fissure._files.seeds import SeedFile, read_seeds, respelled

CLEAN = 'id,input,label\n7,"Hi, café for €2?",fee\n8,Where is my card?,card\n'
EXPECTED = [
    ("7", "Hi, café for €2?", {"label": "fee"}),
    ("8", "Where is my card?", {"label": "card"}),
]
ROWS = [{"id": id_, "input": text, **fields} for id_, text, fields in EXPECTED]
SEMICOLONS = "id;input;label\r\n7;Hi, café for €2?;fee\r\n8;Where is my card?;card\r\n"


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_seeds(SeedFile(path=path, **options))

    return read


def facts(seeds):
    return [(seed.id, seed.text, seed.fields) for seed in respelled(seeds, ["label"])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(
            ("s.csv", CLEAN.encode(encoding))
            for encoding in ("utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32")
        ),
        ("s.csv", SEMICOLONS),
        ("s.csv", "sep=;\n" + SEMICOLONS),
        ("s.csv", CLEAN.replace("\n", "\r")),
        ("s.csv", CLEAN.replace("\n", "\r\r\n")),
        ("s.csv", "Test inputs, March;;\n;;\n" + SEMICOLONS + ";;\n\n"),
        ("s.csv", "Input\n" + CLEAN),
        ("s.CSV", CLEAN.replace("id,input,label", "ID,Input ,Label ")),
        ("s.csv", 'id, input, label\n7, "Hi, café for €2?", fee\n8, Where is my card?, card'),
        ("s.csv", CLEAN.replace("\n8", "\n\ufeffid,input,label\n8")),
        ("s.csv", f"```csv\n{CLEAN}```\n"),
        ("s.tsv", SEMICOLONS.replace(";", "\t")),
        ("s.txt", SEMICOLONS.replace(";", "\t").encode("utf-16")),
        ("s.json", json.dumps(ROWS, indent=2)),
        ("s.json", json.dumps({"seeds": ROWS})),
        ("s.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("s.yaml", json.dumps(ROWS)),
    ],
    ids=lambda value: value if len(value) < 8 else "",
)
def test_files_as_people_save_them_give_the_same_seeds(read, name, content):
    assert facts(read(name, content)[0]) == EXPECTED


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet("Fragen")
    for row in (["Title"], [], ["Nr", "Frage"], [7.0, "Wo?"], [12, 42]):
        page.append(row)
    page["A5"].number_format = "0000"
    book.save(path := tmp_path / "s.xlsx")
    seeds, _ = read_seeds(SeedFile(path=path, input="frage", id="Nr"))
    assert facts(seeds) == [("7", "Wo?", {}), ("0012", "42", {})]

    page["B4"] = "=A1"
    book.save(path)
    with pytest.raises(InputError, match="sheet Fragen, cell B4: a formula with no saved result"):
        read_seeds(SeedFile(path=path, input="Frage"))


def test_seed_text_is_exact(read):
    text = ' {{x}} ${HOME} "q" \\n\n\'=1 _x0041_ \u2028 🙂 '
    quoted = text.replace('"', '""')
    assert read("s.csv", f'input,n\n"{quoted}",1\n')[0][0].text == text
    assert read("s.jsonl", json.dumps(text, ensure_ascii=False))[0][0].text == text
    assert len(read("s.csv", "input\n" + "a word " * 30_000)[0][0].text) == 210_000


def test_one_column_keeps_its_commas_and_plain_lines_their_quotes(read):
    assert read("s.csv", "input\nHi, you; there\n")[0][0].text == "Hi, you; there"
    assert [s.text for s in read("s.txt", '"Hi" you\n\n# 2\n')[0]] == ['"Hi" you', "# 2"]
    assert read("s.tsv", 'id\tinput\n1\t"Hi" you\n')[0][0].text == '"Hi" you'


def test_yaml_seeds_keep_their_spelling(read):
    seeds, _ = read("s.yaml", "- no\n- {id: 007, input: 1.10, due: 2024-01-02}\n")
    assert facts(seeds) == [("1", "no", {}), ("007", "1.10", {"due": "2024-01-02"})]


def test_identical_seeds_are_merged_with_a_warning(read):
    seeds, warnings = read("s.csv", "input,label\nHi,a\nHi,b\nHi,a\n")
    assert [seed.fields["label"] for seed in seeds] == ["a", "b"]
    assert "line 4 repeats line 2" in warnings[0]


def test_conversations_documents_and_audio_are_read_beside_the_file(read, tmp_path):
    (tmp_path / "a.wav").write_bytes(b"RIFF")
    (tmp_path / "fees.md").write_text("No fees.")
    table = 'messages,documents,audio\n"[""Hi"", ""Fees?""]","[{""path"": ""fees.md""}]",a.wav\n'
    [seed], _ = read("s.csv", table)
    assert [message.content for message in seed.messages] == ["Hi", "Fees?"]
    assert seed.documents[0].text == "No fees."
    assert seed.audio.path == str(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Kde je moje karta? Děkuji, příliš dlouho čekám."),
        ("cp1251", "Где моя карта?"),
        ("cp1252", "Où est ma carte ? Elle a déjà coûté 20 €."),
        ("cp1254", "Kartım nerede? Teşekkürler, henüz gelmiş değil."),
        ("cp1257", "Kur mano kortelė? Ačiū, laukiu užsakymo."),
        ("cp932", "カードはどこですか"),
    ],
)
def test_a_windows_code_page_is_read(read, encoding, text):
    assert read("s.csv", f"input\n{text}\n".encode(encoding))[0][0].text == text


def test_any_other_encoding_is_read_once_it_is_named(read):
    text = "Πού είναι η κάρτα μου;"
    assert read("s.txt", text.encode("cp1253"), encoding="cp1253")[0][0].text == text
    assert read("s.txt", text.encode("utf-8-sig"), encoding="cp1253")[0][0].text == text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.csv", "Frage;Antwort\nWo?;Da\n", "line 1: no `input` column. Found: Frage, Antwort."),
        ("s.csv", 'id,input\n1,"a\nb"\n1,c\n', "line 2 and line 4 share the id `1`"),
        ("s.csv", "input,label\nHi, you,a\n", "line 2: 3 cells, but the header has 2"),
        ("s.csv", 'input,label\n"Hi,a\nYo,b\n', "line 2: a quote opens a cell"),
        ("s.csv", "input,label\n,a\n", "line 2: `input` is empty"),
        ("s.csv", "input,Input\na,b\n", "two columns are named `input`"),
        ("s.csv", "input,audio\na,gone.wav\n", "gone.wav does not exist"),
        ("s.csv", "input\n", "no seeds"),
        ("s.csv", "input\né\n".encode() + "é".encode("cp1252"), "line 3: this is not valid utf-8"),
        ("s.csv", b"PK\x03\x04", "a zip archive"),
        ("s.xlsx", "input\nHi\n", "not a readable xlsx"),
        ("s.json", '[\n{"input": "a"},\n{"text": "b"}]', "line 3: no `input`. Found: text"),
        ("s.jsonl", '{"input": "a"}\n{"input": \n', "starts on line 2"),
        ("s.json", '[{"input": "a",}]', "comma"),
        ("s.yaml", "- input:\xa0Hi\n", "line 1: a no-break space"),
        ("s.yaml", "- Note: hello\n", "Put quotes around a text"),
        ("s.yaml", "- Where is order #123?\n", "line 1: ` #` starts a comment"),
    ],
)
def test_bad_seeds_are_refused_with_file_place_and_cause(read, name, content, message):
    with pytest.raises(InputError) as caught:
        read(name, content)
    assert name in str(caught.value)
    assert message in str(caught.value)
