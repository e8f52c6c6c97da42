"""A Markdown or text document as blocks: its headings, items, rows and paragraphs."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from itertools import zip_longest

from fissure._types.languages import orders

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
COLONS, STOPS = (":", "："), (".", "!", "?", "。")
SENTENCE_END = re.compile(r"(?<=[.!?]) (?![a-z])")
# A line in bold is a heading below every other.
_IN_BOLD = 7
_EMPHASIS = re.compile(r"(?<!\w)(\*\*|__|\*)(?=\S)(.+?)(?<=\S)\1(?!\w)")
# A line at least this long, with no full stop, was probably wrapped by an editor.
_WRAPPED = 55


@dataclass(slots=True)
class Block:
    """A heading, a list item or a line of prose, with its wrapped lines joined.

    Of a paragraph, `order` is the part that is a rule, and `context` the part that is read with the
    rules below it. A line `touches` the one above if no blank line parts them. `joined` are the
    lines of the items that have become one.
    """

    kind: str
    line: int
    indent: int
    text: str
    level: int = 0
    touches: bool = False
    order: str = ""
    context: str = ""
    joined: tuple[int, ...] = ()


def blocks_of(text: str) -> list[Block]:
    text = unicodedata.normalize("NFC", text)
    text = _NOT_PROSE.sub(lambda match: "\n" * match[0].count("\n"), text)
    blocks: list[Block] = []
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
                blocks.append(Block("row", number, 0, _row(_cells(line), columns)))
            line = ""
        elif _RULER.fullmatch(line):
            if last and above and last.kind == "prose" and not above.endswith("."):
                last.kind, last.level = "heading", 1 if line[0] == "=" else 2
            line = ""
        elif marker := _ITEM.match(line):
            blocks.append(Block("item", number, indent, line[marker.end() :]))
        elif heading := _HEADING.fullmatch(line):
            level = len(line) - len(line.lstrip("#")) or _IN_BOLD
            blocks.append(Block("heading", number, indent, heading[1] or heading[2] or "", level))
        elif line and last and _continues(last, above, line, indent):
            last.text = f"{last.text} {line}".strip()
        elif line:
            blocks.append(Block("prose", number, indent, line, touches=bool(above)))
        above = line
    for block in blocks:
        block.text = _EMPHASIS.sub(r"\2", block.text)
    blocks = [block for block in blocks if block.text]
    return _with_paragraphs(blocks) if is_listed(blocks) else blocks


def is_listed(blocks: list[Block]) -> bool:
    return any(block.kind in ("item", "row") for block in blocks)


def _with_paragraphs(lines: list[Block]) -> list[Block]:
    """Joins the lines of each sentence, and parts each paragraph's order from its lead-in."""
    blocks = lines[:1]
    for block in lines[1:]:
        last = blocks[-1]
        is_open = len(last.text) >= _WRAPPED and not last.text.endswith((*COLONS, *STOPS))
        if last.kind == block.kind == "prose" and block.touches and is_open:
            last.text = f"{last.text} {block.text}"
        else:
            blocks.append(block)
    below: list[Block] = []  # the list that comes next
    for block, following in reversed(list(zip_longest(blocks, blocks[1:]))):
        is_above_list = following is not None and following.kind in ("item", "row")
        if block.kind in ("item", "row"):
            below = [block, *below[:20]] if is_above_list else [block]
        elif block.kind == "prose":
            _part(block, bool(below), below if is_above_list else [])
    return blocks


def _part(paragraph: Block, has_list_below: bool, its_list: list[Block]) -> None:
    said = SENTENCE_END.split(paragraph.text)
    is_open = said[-1].endswith(COLONS) or (its_list and not said[-1].endswith(STOPS))
    ahead = (at for at, each in enumerate(said) if has_list_below and orders.points_ahead(each))
    cut = next(ahead, len(said) - bool(is_open))
    if orders.states_a_rule(order := " ".join(said[:cut])):
        paragraph.order = order
        # Bare phrases may need the order above them to make sense.
        are_whole = (item.text.endswith(STOPS) or orders.demands(item.text) for item in its_list)
        keeps_it = cut == len(said) and not all(are_whole)
        paragraph.context = paragraph.text if keeps_it else " ".join(said[cut:])


def _continues(last: Block, above: str, line: str, indent: int) -> bool:
    if last.kind == "item":
        return indent > last.indent or (bool(above) and not line.endswith(COLONS))
    if last.kind != "prose" or not above or above.endswith((".", "!", "?", ":")):
        return False
    return indent > last.indent or (len(above) >= _WRAPPED and not line[0].isupper())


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
