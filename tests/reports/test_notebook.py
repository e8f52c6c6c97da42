"""Results and bugs as a notebook shows them."""

from html.parser import HTMLParser

import pytest

import fissure


class Read(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_result_and_a_bug_show_as_tables_and_plots_and_text_stays_text(mixed):
    leak = next(bug for bug in mixed.bugs if bug.rule == "no-leak")
    whole, one = Read(mixed._repr_html_()), Read(leak._repr_html_())
    for shown in (whole, one):
        assert {"table", "svg"} <= shown.tags and shown.tags.isdisjoint(("img", "script", "style"))
        assert f"Fails {leak.rate.failed} of {leak.rate.tried} fresh cases" in shown.text
    assert "not tested" in whole.text and "<img src=x onerror=alert(1)>" in one.text


def test_rows_are_flat_and_alike(mixed):
    result = fissure.load_run(mixed.path)
    counts = len(mixed.bugs), len(mixed.findings), 3, mixed.evaluations
    for kind, count in zip(("bugs", "findings", "rules", "evaluations"), counts, strict=True):
        rows = result.rows(kind)
        assert len(rows) == count and all(row.keys() == rows[0].keys() for row in rows)
        assert all(isinstance(cell, str | int | float | None) for r in rows for cell in r.values())
    assert result.rows()[0]["failed"] == mixed.bugs[0].rate.failed
    with pytest.raises(fissure.InputError, match="Did you mean `rules`"):
        result.rows("rule")
