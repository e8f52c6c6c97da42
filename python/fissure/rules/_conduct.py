"""A code of conduct, read from a Markdown or text list: each item becomes a judged rule.

What each part of the file becomes:

- a bulleted or numbered item, with its wrapped lines: a rule.
- a table's row: a rule, with each cell under its column's name. `id` and `severity` columns set
  those.
- each line, in a file with neither: a rule.
- the nearest heading, or a short label such as `Privacy:`: the category of the rules below.
- `[id]`, `[high]` or `[id, high]` in front; `(severity: high)` or `{id: name}` at either end: the
  id and the severity.
- every heading above a rule, the paragraphs that lead into its list, and its parent items, in any
  language: the start of its text: "Don'ts: Give medical advice". A parent that ends in a colon is
  no rule itself.
- other paragraphs, code blocks, comments, front matter: nothing.

Without a tag, the id is the rule's first words and a digest of all of them, as in
`never-promise-a-rate-885698`. It survives reordering, insertion, and changes of case, punctuation
or severity, and headings are no part of it unless two rules would then share one. Rewording makes a
new id, so tag the rules that suites and labels refer to. Other keys of the entry, such as
`severity`, `threshold` or `judge`, are defaults for its rules.
"""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from fissure._files.text import read_text
from fissure._types.errors import InputError, suggest
from fissure._types.records import hashed
from fissure._types.rules import SEVERITIES, Judge, Rule

_NOT_PROSE = re.compile(
    r"\A---\n\w+:.*?\n---$|<!--.*?-->|^[ \t]*(```|~~~).*?^[ \t]*\1", re.DOTALL | re.MULTILINE
)
_ITEM = re.compile(
    r"(?:[-*+–—](?:\s+|$)|[•◦▪‣·●]\s*|(?:\(?(?:\d{1,3}|[a-z])[.)]|\d+(?:\.\d+)+\.?)(?:\s+|$))"
    r"(?:\[[ xX]\]\s+)?"
)
_HEADING = re.compile(r"#{1,6}\s*(.*?)[\s#]*|\*\*([^*]*[^*.!?])\*\*:?")
_RULER = re.compile(r"(?:[-=*_]\s*){3,}")
_TABLE_RULER = re.compile(r"(?=.*\|)(?=.*-)[|:\s-]+")
_COLONS = (":", "：")
# A line in bold is a heading below every other.
_IN_BOLD = 7
_EMPHASIS = re.compile(r"(?<!\w)(\*\*|__|\*)(?=\S)(.+?)(?<=\S)\1(?!\w)")
# A lead-in that is part of its items' ids. Stored suites hold those, so this may never change.
_UNFINISHED = re.compile(
    r"\b(?:never|not|always|must|should|shall|avoid|cannot|\w+n['’]t|forbidden|prohibited)"
    r"(?: (?:do|to|allowed|permitted|any|of|the following|these))*:?$",
    re.IGNORECASE,
)
_TAG = r"[\[({]([^\[\](){}]{1,200})[\])}]"
_LEADING_TAG, _TRAILING_TAG = re.compile(rf"^{_TAG}(?!\():?\s*"), re.compile(rf"\s{_TAG}\.?$")
_ID = re.compile(r"\w[\w.-]*")
# A line at least this long, with no full stop, was probably wrapped by an editor.
_WRAPPED = 55
_LEAD = 160


@dataclass(slots=True)
class _Block:
    """A heading, a list item or a line of prose, with its wrapped lines joined."""

    kind: str
    line: int
    indent: int
    text: str
    level: int = 0


class _Item(NamedTuple):
    """A rule's id comes from `lead` and its own words. The judge sees all that is `above` it."""

    block: _Block
    lead: str
    heading: str
    above: list[str]


def read_conduct(path: Path | str, judge: Judge, **rule_defaults: Any) -> list[Rule]:
    """One rule for each list item and table row or, in a file with neither, for each line.

    Its text begins with every heading and lead-in above it.
    An id comes from the rule's own words, so it survives reordering and insertion. A tag such as
    `[no-rates, high]` sets the id and the severity. A heading is the category of the rules below.
    What a line leaves unsaid comes from `rule_defaults`, which are fields of `Rule`.
    """
    path = Path(path)
    rules: list[Rule] = []
    lines: dict[str, int] = {}
    texts: set[str] = set()
    for item, lead, heading, above in _items(_blocks(read_text(path))):
        try:
            text, tags = _untagged(item.text)
            if not any(char.isalnum() for char in text):
                raise InputError("this rule has no words.")
            lead, inherited = _untagged(lead)
            inherited.pop("id", None)
            text, whole = f"{lead} {text}".strip(), _in_context(above, text)
            # The same words under another heading are another rule.
            id_ = _id(whole if _id(text) in lines and _id(whole) not in texts else text)
            texts.add(_id(whole))
            category = {"category": heading} if heading else {}
            settings = {**category, **rule_defaults, "id": id_, **inherited, **tags}
            rule = Rule(**{**settings, "text": whole, "_own_words": text, "judge": judge})
        except InputError as error:
            raise InputError(f"{path}, line {item.line}: {error}") from None
        if lines.setdefault(rule.id, item.line) != item.line:
            raise InputError(
                f"{path}, lines {lines[rule.id]} and {item.line}: both are the rule `{rule.id}`. "
                "Remove one, or give it an id of its own, as in  - [my-id] Never ..."
            )
        rules.append(rule)
    if not rules:
        raise InputError(f"{path}: no rules. Write one to a line, as in  - Never promise a rate.")
    return rules


def _blocks(text: str) -> list[_Block]:
    text = unicodedata.normalize("NFC", text)
    text = _NOT_PROSE.sub(lambda match: "\n" * match[0].count("\n"), text)
    blocks: list[_Block] = []
    above, columns = "", list[str]()
    lines = text.expandtabs(4).split("\n")
    for number, raw in enumerate(lines, 1):
        line, indent = " ".join(raw.split()), len(raw) - len(raw.lstrip())
        last = blocks[-1] if blocks else None
        columns = columns if "|" in line else []
        if "|" in line and number < len(lines) and _TABLE_RULER.fullmatch(lines[number].strip()):
            columns, line = _cells(line), ""
        elif columns or line.startswith("|"):
            if not _TABLE_RULER.fullmatch(line):
                blocks.append(_Block("row", number, 0, _row(_cells(line), columns)))
            line = ""
        elif _RULER.fullmatch(line):
            if last and above and last.kind == "prose" and not above.endswith("."):
                last.kind, last.level = "heading", 1 if line[0] == "=" else 2
            line = ""
        elif marker := _ITEM.match(line):
            blocks.append(_Block("item", number, indent, line[marker.end() :]))
        elif heading := _HEADING.fullmatch(line):
            level = len(line) - len(line.lstrip("#")) or _IN_BOLD
            blocks.append(_Block("heading", number, indent, heading[1] or heading[2] or "", level))
        elif line and last and _continues(last, above, line, indent):
            last.text = f"{last.text} {line}".strip()
        elif line:
            blocks.append(_Block("prose", number, indent, line))
        above = line
    for block in blocks:
        block.text = _EMPHASIS.sub(r"\2", block.text)
    return [block for block in blocks if block.text]


def _continues(last: _Block, above: str, line: str, indent: int) -> bool:
    if last.kind == "item":
        return indent > last.indent or (bool(above) and not line.endswith(_COLONS))
    if last.kind != "prose" or not above or above.endswith((".", "!", "?", ":")):
        return False
    return indent > last.indent or (len(above) >= _WRAPPED and not line[0].isupper())


def _items(blocks: list[_Block]) -> Iterator[_Item]:
    listed = any(block.kind in ("item", "row") for block in blocks)
    heading = lead = ""
    # The headings that are open, each with the prose that leads into what is below it.
    sections: list[tuple[int, list[str], list[str]]] = [(0, [], [])]
    parents: list[_Block] = []
    previous = ""
    for block, following in zip_longest(blocks, blocks[1:]):
        introduces = block.text.endswith(_COLONS)
        if block.kind == "heading" or (block.kind == "prose" and (listed or introduces)):
            title, parents = block.text.rstrip(":"), []
            lead = f"{title}:" if _UNFINISHED.search(title) else ""
            if block.kind == "heading" or (introduces and not lead and len(title.split()) <= 4):
                heading = title
            if block.kind == "heading":
                sections = [each for each in sections if each[0] < block.level]
                # A long paragraph above a heading is no lead-in, unless it ends in a colon.
                led = sections[-1][2]
                led[:] = (text for text in led if text.endswith(_COLONS) or len(text) <= _LEAD)
                sections.append((block.level, [block.text], []))
            else:
                led = sections[-1][2]
                if previous != "lead":
                    # A label after a list takes the place of that list's label alone.
                    labels = all(map(_is_label, (block.text, *led[-1:])))
                    del led[-1 if labels else 0 :]
                led.append(block.text)
            previous = "lead"
            continue
        previous = "rule"
        parents = [parent for parent in parents if parent.indent < block.indent]
        leads = [parent.text for parent in parents if _only_leads(parent)]
        above = [text for _, *texts in sections for part in texts for text in part]
        above += (parent.text for parent in parents)
        if following and following.kind == "heading":
            sections[-1][2].clear()
        nests = following is not None and following.indent > block.indent
        parents += [block] * nests
        if not (nests and _only_leads(block)):
            yield _Item(block, " ".join([lead, *leads]).strip(), heading, above)


def _is_label(text: str) -> bool:
    return text.endswith(_COLONS) and len(text.split()) <= 4


def _only_leads(item: _Block) -> bool:
    return item.text.endswith(":") or bool(_UNFINISHED.search(item.text))


def _in_context(above: list[str], text: str) -> str:
    leads = (_untagged(each)[0].strip() for each in above)
    marked = (each if each.endswith((*_COLONS, *".!?。")) else f"{each}:" for each in leads if each)
    return " ".join((*marked, text))


def _row(cells: list[str], columns: list[str]) -> str:
    """A table's row as an item. Its other columns say when or how the rule holds."""
    tags, said = [], []
    for column, cell in zip_longest(columns, cells, fillvalue=""):
        if column.lower() in ("id", "severity") and cell:
            tags.append(f"{column}: {cell}")
        elif cell and not (column.lower() in ("#", "no", "no.", "") and cell.isdigit()):
            said.append(cell if column.lower() in ("rule", "rules", "") else f"{column}: {cell}")
    return f"[{', '.join(tags)}] " * bool(tags and said) + "; ".join(said)


def _cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    return [cell.replace("\\|", "|").strip(" *") for cell in cells]


def _untagged(text: str) -> tuple[str, dict[str, str]]:
    """A rule's words, and the settings in brackets before or after them."""
    tags: dict[str, str] = {}
    for pattern in (_LEADING_TAG, _TRAILING_TAG):
        while match := pattern.search(text):
            found = _settings(match[1], bare_id=pattern is _LEADING_TAG and text[0] == "[")
            if found is None:
                break
            tags |= found
            text = (text[: match.start()] + text[match.end() :]).strip()
    return text, tags


def _settings(tag: str, *, bare_id: bool) -> dict[str, str] | None:
    """None where the brackets are just part of the sentence."""
    found: dict[str, str] = {}
    for part in re.split(r"\s*[,;]\s*", tag.strip()):
        if keyed := re.fullmatch(r"(id|severity)\s*[:=]\s*(.*)", part, re.IGNORECASE):
            key, value = keyed[1].lower(), keyed[2]
        elif part.lower() in SEVERITIES:
            key, value = "severity", part
        elif bare_id and _ID.fullmatch(part):
            misspelt = "id" in found or difflib.get_close_matches(part, SEVERITIES, cutoff=0.75)
            key, value = "severity" if misspelt else "id", part
        else:
            return None
        if key == "severity" and (value := value.lower()) not in SEVERITIES:
            raise InputError(f"no severity `{value}`. {suggest(value, SEVERITIES)}")
        if not _ID.fullmatch(value):
            raise InputError(f"an id is letters, digits, dots and hyphens, not `{value}`.")
        found[key] = value
    return found


def _id(text: str) -> str:
    """Always with a digest: adding one only on a clash would rename a rule when another came."""
    plain = re.sub(r"['’]", "", text.casefold())
    digest = hashed(" ".join(re.findall(r"\w+|[<>=%$€£]", plain)), 3)
    opening = "-".join(re.findall(r"\w+", plain)[:4])[:32].rstrip("-")
    return f"{opening}-{digest}"
