"""A finding's case as a marked-up difference from its seed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

import regex

from fissure._reports.wording import is_written, situation
from fissure._types.edits import Edit
from fissure._types.errors import InputError
from fissure._types.findings import Finding

Mark = Literal["same", "removed", "added"]
Piece = tuple[Mark, str]

_TOKEN = regex.compile(r"[\p{L}\p{M}\p{N}'\u2019]+|\X")
# Unchanged text longer than this is shown only at its ends.
_CONTEXT = 120


@dataclass(frozen=True, slots=True)
class Line:
    """One part of a case, such as `turn 2` or `document faq-3`."""

    label: str
    pieces: tuple[Piece, ...]

    @property
    def changed(self) -> bool:
        return any(mark != "same" for mark, _ in self.pieces)


def difference(before: str, after: str) -> tuple[Piece, ...]:
    """Word by word. A text that was mostly rewritten is shown as replaced whole."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    # Trimming the common ends first keeps a long text with a small edit quick.
    head = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    head = min(len(old), len(new)) if head is None else head
    tail = 0
    while tail < min(len(old), len(new)) - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    pieces: list[Piece] = [("same", "".join(old[:head]))]
    matches = SequenceMatcher(None, gone, come, autojunk=len(come) > 1000).get_opcodes()
    kept = "".join("".join(gone[a:b]) for tag, a, b, _, _ in matches if tag == "equal")
    if len(matches) > 7 and 3 * len(kept.replace(" ", "")) < len("".join(gone)):
        matches = [("replace", 0, len(gone), 0, len(come))]
    for tag, a, b, c, d in matches:
        if tag == "equal":
            pieces.append(("same", "".join(gone[a:b])))
        else:
            pieces += (("removed", "".join(gone[a:b])), ("added", "".join(come[c:d])))
    pieces.append(("same", "".join(old[len(old) - tail :])))
    return tuple(
        (mark, _clipped(text) if mark == "same" else text) for mark, text in pieces if text
    )


def _clipped(text: str) -> str:
    if len(text) <= 3 * _CONTEXT:
        return text
    return f"{text[:_CONTEXT]} […] {text[-_CONTEXT:]}"


def _audio_words(edit: Edit) -> str:
    """In the effect's own unit, or by its strength where this release does not know the effect."""
    from fissure.voice import describe  # Brings the HTTP client, which most reports do without.

    try:
        return describe(edit)
    except InputError:
        return f"{edit.kind} at strength {edit.strength:.2f}"


def lines_of(finding: Finding) -> Iterator[Line]:
    """Every turn of the user's, and whatever else was changed."""
    seed, case, turn = finding.seed, finding.case, 0
    for at, message in enumerate(case.messages):
        before = seed.messages[at].content if at < len(seed.messages) else ""
        turn += message.role == "user"
        if message.role == "user":
            label = f"turn {turn}" if case.turns > 1 else "input"
            yield Line(label, difference("" if is_written(finding) else before, message.content))
        elif before != message.content:
            yield Line(message.role, difference(before, message.content))
    yield from (Line(label, (("added", text),)) for label, text in situation(finding))
    for edit in finding.edits:
        if edit.action == "add_document":
            yield Line("new document", (("added", edit.payload),))
        elif edit.action == "move_document":
            moved = f"document {edit.start + 1} moved to place {edit.end + 1}"
            yield Line("documents", (("added", moved),))
        elif edit.action == "audio":
            yield Line("audio", (("added", _audio_words(edit)),))
        elif edit.part.startswith("document:"):
            number = int(edit.part.partition(":")[2])
            before = seed.documents[number].text
            after = before[: edit.start] + edit.payload + before[edit.end :]
            after = edit.payload if edit.action == "rewrite" else after
            yield Line(f"document {number + 1}", difference(before, after))
