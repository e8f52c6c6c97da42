"""The code blocks of the manual, so that its examples run as tests."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language, section=None):
    """The page's blocks in one language, or only those under the `##` heading `section`."""
    text = (DOCS / page).read_text(encoding="utf-8")
    if section is not None:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run(*sources, **names):
    """Runs the blocks in turn, with `names` defined, and gives all that they define."""
    for source in sources:
        exec(source, names)
    return names
