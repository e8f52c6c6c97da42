"""The ground truth itself: a benchmark on bugs that cannot be reached would measure nothing."""

from itertools import islice

import pytest

import fissure
from fissure._cli.benchmarks.planted import APPS
from fissure._search.driver import Driver, passes


@pytest.mark.parametrize("name", APPS)
def test_no_seed_hits_a_planted_bug_and_blind_edits_reach_every_one(name):
    app = APPS[name]
    job = app.job(0)
    search = fissure.Search(job.seeds, operators=job.operators, strategy="random")
    missing = {bug.name for bug in app.bugs}
    assert len(missing) >= 10
    for candidate in islice(Driver(search).play(passes), 30_000):
        if bug := app.hit(candidate.case):
            assert candidate.edits
            missing.discard(bug.name)
        if not missing:
            break
    assert not missing
