"""The benchmark of correct apps, in brief."""

import runpy
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def bench():
    return runpy.run_path(str(Path(__file__).parents[2] / "benches" / "correct.py"))


@pytest.mark.parametrize(("app", "language"), [("json-desk", "fr"), ("returns", "en")])
def test_a_correct_app_is_green_under_every_operator(bench, app, language):
    result = bench["run"](app, language, 0, calls=60)
    assert not result.findings and result.exit_status == 0
