"""One reader of numbers serves cells, conditions and replies, and guesses at none."""

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.verdicts import verdict

import fissure
from fissure import InputError
from fissure._types.numbers import StoredNumber, figures, readings
from fissure.rules import Number

QUICK = settings(max_examples=60, derandomize=True, deadline=None)
LARGE = {"id": "large", "type": "equals", "value": "MANAGER", "when": {"amount": {"min": 500}}}


def exempted(tmp_path, cells, rules=(LARGE,)):
    """The cells whose seeds an app that approves everything gets away with."""
    rows = [f"s{n};Claim {n};{cell}" for n, cell in enumerate(cells)]
    (tmp_path / "claims.csv").write_text("\n".join(["id;input;amount", *rows]), encoding="utf-8")
    seeds, budget = tmp_path / "claims.csv", len(cells)
    result = fissure.run(
        target=lambda _: "APPROVE", seeds=seeds, rules=list(rules), operators=[], budget=9 * budget
    )
    failed = {finding.seed_id for finding in result.findings}
    return [cell for n, cell in enumerate(cells) if f"s{n}" not in failed]


def test_a_cell_is_read_however_it_is_written(tmp_path):
    large = ["1200,50", "1e3", "１２００", "1 200,00 €", "EUR 900", "$1,200.50", "1'200", "+600"]
    small = ["499,99", "4e2", "-$900", "", "N/A", "–"]
    assert exempted(tmp_path, large + small) == small


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        (["1.500"], "Write 1500 or 1.5000"),
        (["1.500 €"], "two ways"),
        (["1,500", "12,50"], "two ways"),
        (["about 900"], "Write only the number"),
        (["500-600"], "Write only the number"),
    ],
)
def test_a_cell_that_a_condition_would_guess_at_is_refused(tmp_path, cells, advice):
    with pytest.raises(InputError, match=rf"claims\.csv, seed `s0`: `amount` is .*{advice}"):
        exempted(tmp_path, cells)


def test_a_number_that_a_workbook_stores_reads_in_one_way(tmp_path):
    def run(amount):
        book = openpyxl.Workbook()
        for row in (["input", "amount"], ["Claim it", amount], ["Claim more", 900]):
            book.active.append(row)
        book.save(seeds := tmp_path / "claims.xlsx")
        return fissure.run(target=lambda _: "MANAGER", seeds=seeds, rules=[LARGE], budget=4)

    assert run(1.125).rules["large"]["not_applicable"]
    with pytest.raises(InputError, match="two ways"):
        run("1.125")


def test_a_search_refuses_a_cell_when_it_is_given_and_not_when_it_is_restored():
    def search(amount):
        return fissure.Search([{"input": "Claim it", "amount": amount}], rules=[LARGE])

    with pytest.raises(InputError, match="two ways"):
        search("1.125")
    stored = search(StoredNumber("1.125")).snapshot()
    assert fissure.Search.restore(stored, rules=[LARGE]).ask(1)


def test_a_cell_needs_no_mending_if_its_column_or_a_rule_explains_it(tmp_path):
    assert exempted(tmp_path, ["1.500", "900.25"]) == ["1.500"]
    unknown = {**LARGE, "id": "ask", "when": {"amount": "unknown"}}
    assert exempted(tmp_path, ["600.125", "Unknown"], [LARGE, unknown]) == []


@pytest.mark.parametrize(
    ("check", "reply", "status"),
    [
        (Number(max=1000), "Fee: 1.500", "unscored"),
        (Number(max=1000), "The fee for that is $1.250 in all.", "unscored"),
        (Number(value=1.5), "It comes to 1.500", "unscored"),
        (Number(max=1000), "Fee: 1,500", "fail"),
        (Number(max=1000), "It weighs 1.500 kg and costs 12.50.", "pass"),
        (Number(max=5), "The rate is 4.125%.", "pass"),
        (Number(value=3.14159, tolerance=0.01), "About 3.142", "pass"),
        (Number(value=1250.5, pick="all"), r"\( 1{,}250.50 \)", "pass"),
        (Number(value=1250.5, pick="all"), r"\[\boxed{1\,250{,}5}\]", "pass"),
        (Number(max=1000), r"$1.5 \times 10^{3}$", "fail"),
        (Number(value=0.75, pick="all"), r"\frac{3}{4}", "pass"),
    ],
)
def test_a_reply_passes_only_if_it_does_however_it_is_read(check, reply, status):
    assert verdict(check, reply).status == status


@pytest.mark.parametrize(
    ("text", "old", "new", "rewritten"),
    [
        ("Ich zahlte 1.200 €.", 1200, 2000.5, "Ich zahlte 2.000,5 €."),
        ("**Total**—1\u202f200,50", 1200.5, 31000, "**Total**—31\u202f000,00"),
        ("残高は１，２００円", 1200, 45000, "残高は４５，０００円"),
        ("₹1,23,456 due", 123456, 7654321, "₹76,54,321 due"),
        ("It shows -$5 now", -5, 7, "It shows $7 now"),
        ("On 3/2 at 2:30, B2 cost 2k", 2000, 501, "On 3/2 at 2:30, B2 cost 501"),
    ],
)
def test_another_number_is_written_as_the_first_was(text, old, new, rewritten):
    (figure,) = (each for each in figures(text) if each.value == old)
    assert text[: figure.start] + figure.write(new) + text[figure.end :] == rewritten


@QUICK
@given(st.integers(10**5, 10**11), st.integers(0, 10**11), st.sampled_from([",.", ".,", " ,"]))
def test_what_is_rewritten_reads_back(old, new, marks):
    cell = f"{old / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert readings(figures(cell)[0].write(new / 100)) == (new / 100,)


@QUICK
@given(
    st.lists(st.sampled_from([*"0159., '-e万k€$*½２\u200b", "{,}", "\\,", "\\frac{1}{2}", "x10^9"]))
)
def test_any_text_gives_spans_that_hold_their_numbers(pieces):
    text = "".join(pieces)
    assert len(readings(text)) <= 2
    for figure in figures(text):
        assert any(map(str.isnumeric, text[figure.start : figure.end])) and figure.write(1234.5)
