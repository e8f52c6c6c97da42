"""One finding in the terminal: its input as a difference from the seed, and the replies."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fissure._reports.markup import Piece, lines_of
from fissure._reports.wording import (
    facts_of,
    has_trace,
    replies_of,
    reply_text,
    shown,
    spelled_spaces,
    transcript,
)
from fissure._types.findings import Finding

_STYLES = {"same": "", "removed": "red strike", "added": "bold green underline"}
_BRACKETS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
_LONGEST_REPLY, _MOST_ROWS = 240, 12


def print_finding(console: Console, number: int, finding: Finding, once: str = "") -> None:
    """`once` is the title of the bug that the case was found for."""
    console.print()
    console.print(
        Text.assemble(
            (f"{number}. {shown(finding.rule)}", "bold"), (shown(f"  {facts_of(finding)}"), "dim")
        )
    )
    if once:
        console.print(Text(shown(f"   Found as: {once}"), "dim"))
    console.print(example(console, finding))


def example(console: Console, finding: Finding) -> Padding:
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(overflow="fold")
    lines, said = list(lines_of(finding)), list(transcript(finding)) if has_trace(finding) else []
    lines = [line for line in lines if not said or not line.label.startswith(("turn", "input"))]
    if len(lines) > _MOST_ROWS:
        rows.add_row("", f"… {len(lines) - _MOST_ROWS:,} earlier lines are in the report")
    for line in lines[-_MOST_ROWS:]:
        rows.add_row(
            line.label, _marked(line.pieces, console.color_system is None or console.no_color)
        )
    end = max((at for at, each in enumerate(said, 2) if each.offends), default=len(said))
    for who, text, offends in said[:end][-_MOST_ROWS:]:
        rows.add_row(f"{who}{' ✗' * offends}", clipped(text), style="red" if offends else None)
    replies = replies_of(finding)
    for label, reply in (
        replies if finding.other or not said else replies[-1:] * bool(finding.response.error)
    ):
        rows.add_row(label, clipped(reply_text(reply)))
    if finding.verdict.reason:
        rows.add_row("why", clipped(finding.verdict.reason))
    return Padding(rows, (0, 0, 0, 3), expand=False)


def _marked(pieces: Sequence[Piece], plain: bool) -> Text:
    text, last = Text(), "same"
    for mark, piece in pieces:
        # Not every terminal strikes text through, and none does in what is copied from it.
        if (last, mark) == ("removed", "added") and not plain:
            text.append("→", "dim")
        last = mark
        piece = shown(piece if mark == "same" or piece.strip() else spelled_spaces(piece))
        text.append(_BRACKETS[mark].format(piece) if plain else piece, _STYLES[mark])
    return text


def clipped(text: str) -> Text:
    text = shown(" ".join(text.split()))
    return Text(text if len(text) <= _LONGEST_REPLY else f"{text[:_LONGEST_REPLY]}…")
