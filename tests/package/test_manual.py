"""The manual's links, and the configs that it shows."""

import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator
from support.pages import DOCS

PAGES = [*DOCS.glob("*.md"), DOCS.parent / "README.md", *DOCS.parent.glob("examples/**/README.md")]
LEAST = {"seeds": "seeds.csv", "target": "app.py:answer", "rules": [{"type": "responds"}]}


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / name if name else page
        assert path.exists(), name
        assert not anchor or anchor in anchors(path), (name, anchor)


def test_every_config_fits_the_schema():
    schema = json.loads((DOCS.parent / "fissure.schema.json").read_bytes())
    validator, checked = Draft202012Validator(schema), 0
    for page in (page for page in PAGES if page.name != "ci.md"):
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            keys = yaml.safe_load(block)
            if block.startswith("  "):
                keys = {"target": {"type": "http", "url": "http://127.0.0.1", **keys}}
            if isinstance(keys, dict) and "templates" not in keys:
                validator.validate(LEAST | keys)
                checked += 1
    assert checked > 20
