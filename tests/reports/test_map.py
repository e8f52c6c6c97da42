"""The viewer's map, without a browser."""

import re

import fissure
from fissure._cli.view.index import Watched
from fissure._cli.view.pages import Page
from fissure._cli.view.triage import Triage


def test_its_second_fact_varies_under_the_rule(tmp_path):
    fields = {"item": ["lamp", "desk"], "days": {"min": 2, "max": 90}}
    result = fissure.run(
        target=lambda text: "NO" if re.search(r"[6-9]\d", text) else "Fine.",
        seeds=[{"input": "My desk came 12 days ago.", "item": "desk", "days": 12}],
        operators=[{"type": "values", "fields": fields}, "courtesy"],
        rules=[
            {"id": "calm", "type": "not_contains", "value": "NO", "when": {"item": "desk"}},
            {"id": "lit", "type": "not_contains", "value": "dark", "when": {"item": "lamp"}},
        ],
        budget=60,
        out=tmp_path / "r",
    )
    runs = [Triage(Watched(result.path), None, None)]
    assert "days by item" in Page(runs, {"x": "days"}).html("map", "")
    assert "days by wording" in Page(runs, {"x": "days", "rule": "calm"}).html("map", "")
