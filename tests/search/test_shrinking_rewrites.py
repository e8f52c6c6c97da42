import pytest

import fissure

SEED = "I lost my card today"


def shrunk(rewrite, start, end, payload, fails):
    search = fissure.Search([SEED])
    (unchanged,) = search.ask()
    base = fissure.Edit("style", "style", "rewrite", payload=rewrite)
    span = fissure.Edit(
        "slip",
        "slip",
        start=start,
        end=end,
        payload=payload,
        original=rewrite[start:end],
        base=base.id,
    )
    case = fissure.render(unchanged.case.seed, (base, span))
    shrink = search.shrink(fissure.Candidate(0, case, (base, span), unchanged.rule))
    while trial := shrink.ask():
        shrink.tell(failed=fails(trial.text))
    return shrink.smallest.text


@pytest.mark.parametrize(
    ("rewrite", "start", "end", "payload", "smallest"),
    [
        ("I Lost My Card Today", 10, 14, "Crad", "I lost my crad today"),
        ("My card is gone", 3, 7, "crad", "I lost my crad today"),
        ("My card is gone", 15, 15, " crad", "I lost my card today crad"),
    ],
)
def test_an_idle_rewrite_goes_and_the_edit_on_it_stays(rewrite, start, end, payload, smallest):
    assert shrunk(rewrite, start, end, payload, lambda text: "crad" in text.lower()) == smallest


def test_a_rewrite_that_the_failure_needs_stays():
    assert (
        shrunk("My card is gone", 3, 7, "crad", lambda text: "crad is" in text) == "My crad is gone"
    )
