from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rewriting import draft_of, proposals

from fissure import render
from fissure.guards import MeaningGuard
from fissure.operators import Entities


def cases(seed, tries=100, **options):
    draft = draft_of(seed)
    edits = proposals(Entities(**options), draft, tries)
    assert [edit.payload for edit in edits if not MeaningGuard().allows(edit, draft)] == []
    return [render(draft.case.seed, [edit]) for edit in edits]


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        ("Paid on 2024-03-05.", "Paid on 5 March 2024."),
        ("Paid on 25/12/2024.", "Paid on December 25, 2024."),
        ("Paid on March 22nd, thanks", "Paid on 22nd of March, thanks"),
        ("Send $1,200.50 now", "Send 1,200.50 dollars now"),
        ("Send 30 euros now", "Send EUR 30 now"),
        ("Send £1200.", "Send £1,200.00."),
    ],
)
def test_a_date_or_amount_is_written_another_way(seed, expected):
    texts = {case.text for case in cases(seed)}
    assert expected in texts
    assert seed not in texts


@pytest.mark.parametrize(
    "seed",
    [
        "Paid on 03/04/2024.",
        "Paid on 2024-02-30.",
        "Paid on 5 March 24.",
        "Closed 3-5 March.",
        "Send €1.200 now",
        "Send 1 200 euros now",
        "Send $5 million",
        "Send $5-10",
        "Send CA$50",
        "It weighs 30 pounds",
        "Will you mark it in May?",
        "I flew Air France to London Bridge",
        "Mail anna@example.com or see example.com/Paris",
        "🙂",
    ],
)
def test_nothing_is_guessed(seed):
    assert cases(seed) == []


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.dates(date(1950, 1, 1), date(2090, 1, 1)))
def test_every_form_of_a_date_reads_as_that_date_alone(day):
    formats = ("%d %B %Y", "%B %d, %Y", "%d %b %Y", "%d/%m/%Y", "%m/%d/%Y")
    formats += tuple(f"%d{ending} of %B %Y" for ending in ("st", "nd", "rd", "th"))
    for text in {case.text for case in cases(day.isoformat(), 30)}:
        readings = set()
        for form in formats:
            try:
                readings.add(datetime.strptime(text, form).date())
            except ValueError:
                continue
        assert readings == {day}


def test_a_new_name_is_used_throughout_and_restated_in_the_fields():
    seed = {
        "input": "Pay Anna Smith $20. Tell Anna it is rent.",
        "expected": {"payee": ["Anna Smith"], "amount": 20},
        "note": "Annapolis",
    }
    found = cases(seed, kinds=["names"])
    assert len({case.text for case in found}) > 10
    for case in found:
        [name] = case.seed.fields["expected"]["payee"]
        assert name != "Anna Smith"
        assert case.text == f"Pay {name} $20. Tell {name.split()[0]} it is rent."
        assert case.seed.fields["note"] == "Annapolis"


def test_two_places_stay_two():
    for case in cases({"input": "Fly from Paris to Rome", "start": "paris", "end": "Rome"}):
        start, end = case.seed.fields["start"], case.seed.fields["end"]
        assert case.text.lower() == f"fly from {start} to {end}".lower()
        assert start.lower() != end.lower()


@pytest.mark.parametrize(
    "more",
    [
        {"documents": ["Anna holds the account."]},
        {"protect": "Anna"},
        {"input": ["Anna is my aunt.", "Pay Anna."]},
    ],
)
def test_a_name_that_the_case_relies_on_stays(more):
    assert cases({"input": "Pay Anna.", **more}) == []
