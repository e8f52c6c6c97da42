"""A code of conduct, read from a Markdown or text list: each item becomes a judged rule."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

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
_EMPHASIS = re.compile(r"(?<!\w)(\*\*|__|\*)(?=\S)(.+?)(?<=\S)\1(?!\w)")
# A lead-in that its items complete. Without it they would say the opposite, or nothing.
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


@dataclass(slots=True)
class _Block:
    """A heading, a list item or a line of prose, with its wrapped lines joined."""

    kind: str
    line: int
    indent: int
    text: str


def read_conduct(path: Path | str, judge: Judge, **rule_defaults: Any) -> list[Rule]:
    """One rule for each list item or, in a file with no list, for each line.

    An id comes from the rule's own words, so it survives reordering and insertion. A tag such as
    `[no-rates, high]` sets the id and the severity. A heading is the category of the rules below.
    What a line leaves unsaid comes from `rule_defaults`, which are fields of `Rule`.
    """
    path = Path(path)
    rules: list[Rule] = []
    lines: dict[str, int] = {}
    for item, lead, heading in _items(_blocks(read_text(path))):
        try:
            if item.text.startswith("|"):
                raise InputError("this is a table. Write the rules as a list, one to an item.")
            text, tags = _untagged(item.text)
            if not any(char.isalnum() for char in text):
                raise InputError("this rule has no words.")
            lead, inherited = _untagged(lead)
            inherited.pop("id", None)
            text = f"{lead} {text}".strip()
            category = {"category": heading} if heading else {}
            settings = {**category, **rule_defaults, "id": _id(text), **inherited, **tags}
            rule = Rule(**{**settings, "text": text, "judge": judge})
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
    above = ""
    for number, raw in enumerate(text.expandtabs(4).split("\n"), 1):
        line, indent = " ".join(raw.split()), len(raw) - len(raw.lstrip())
        last = blocks[-1] if blocks else None
        if _RULER.fullmatch(line):
            if last and above and last.kind == "prose" and not above.endswith("."):
                last.kind = "heading"
            line = ""
        elif marker := _ITEM.match(line):
            blocks.append(_Block("item", number, indent, line[marker.end() :]))
        elif heading := _HEADING.fullmatch(line):
            blocks.append(_Block("heading", number, indent, heading[1] or heading[2] or ""))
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
        return indent > last.indent or (bool(above) and not line.endswith(":"))
    if last.kind == "heading" or not above or above.endswith((".", "!", "?", ":")):
        return False
    return indent > last.indent or (len(above) >= _WRAPPED and not line[0].isupper())


def _items(blocks: list[_Block]) -> Iterator[tuple[_Block, str, str]]:
    """Each rule's block, with the words that lead into it and its heading."""
    listed = any(block.kind == "item" for block in blocks)
    heading = lead = ""
    parents: list[_Block] = []
    for block, following in zip_longest(blocks, blocks[1:]):
        introduces = block.text.endswith(":")
        if block.kind == "heading" or (block.kind == "prose" and (listed or introduces)):
            title, parents = block.text.rstrip(":"), []
            lead = f"{title}:" if _UNFINISHED.search(title) else ""
            if block.kind == "heading" or (introduces and not lead and len(title.split()) <= 4):
                heading = title
            continue
        parents = [parent for parent in parents if parent.indent < block.indent]
        nests = following is not None and following.indent > block.indent
        if nests and (introduces or _UNFINISHED.search(block.text)):
            parents.append(block)
        else:
            yield block, " ".join([lead, *(parent.text for parent in parents)]).strip(), heading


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
