"""One finding: its case as a marked-up difference from its seed, and what was said."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import Literal, NamedTuple

import regex
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fissure._reports.wording import cell, counted, reply_text, shown, spelled_spaces
from fissure._types.cases import Reply
from fissure._types.edits import SITUATION, Edit
from fissure._types.errors import InputError, cut_short
from fissure._types.findings import Finding
from fissure._types.records import as_text
from fissure._types.traces import earlier_turns, messages_in, steps_in

Mark = Literal["same", "removed", "added"]
Piece = tuple[Mark, str]
_TOKEN = regex.compile(r"[\p{L}\p{M}\p{N}'\u2019]+|\X")
# Unchanged text longer than this is shown only at its ends.
_CONTEXT = 120
_STYLES = {"same": "", "removed": "red strike", "added": "bold green underline"}
_BRACKETS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
_LONGEST_REPLY, _MOST_ROWS = 240, 12


def replies_of(finding: Finding) -> list[tuple[str, Reply]]:
    """The reply to set its own against, if there is one, and then its own, each with a label."""
    if finding.other:
        versions = [_at_its_turn(finding, reply) for reply in (finding.response, finding.other)]
        return list(zip(("old", "new"), versions[:: 1 if finding.fixed else -1], strict=True))
    if finding.baseline and not is_written(finding):
        return [("before", finding.baseline), ("after", finding.response)]
    return [("reply", finding.response)]


def _at_its_turn(finding: Finding, reply: Reply) -> Reply:
    """One version may go on after the turn in which the other broke the rule."""
    last = [*messages_in(finding.case, finding.response)][-1][0]
    broke = finding.verdict.details.get("turn") or last
    earlier = earlier_turns(finding.case, reply)
    return next((said for turn, _, said in earlier if turn == broke), reply)


class Said(NamedTuple):
    """A message or a tool call. It `offends` if the verdict points at it."""

    who: str
    text: str
    offends: bool = False


def transcript(finding: Finding, most: int = 300) -> Iterator[Said]:
    """The whole conversation, with each turn's calls before its words, and those cut at `most`."""
    details = finding.verdict.details
    messages = [*messages_in(finding.case, finding.response)]
    for turn, message, own in messages:
        is_due = own and turn == details.get("turn", messages[-1][0])
        for number, call in enumerate(message.tool_calls, 1):
            end = f"raised {call.error}" if call.error else f"gave {cell(call.result)[:most]}"
            end = "" if call.result is None and not (call.error or call.fault) else end
            fault = f" (injected fault: {call.fault})" * bool(call.fault)
            text = f"{call.name}({cell(call.arguments)[:most]}) {end}".strip() + fault
            yield Said("tool call", text, is_due and number == details.get("call"))
        if message.content:
            yield Said(message.role, message.content, is_due and "call" not in details)


def has_trace(finding: Finding) -> bool:
    """Whether the last reply alone would not show what happened."""
    steps = steps_in(finding.case, finding.response)
    return "turn" in finding.verdict.details or any(
        step.call.fault or step.call.error or step.turn < finding.case.turns for step in steps
    )


def is_written(finding: Finding) -> bool:
    """Whether its request is wholly a writer's, so that its seed is nothing to compare it with."""
    return any(SITUATION in edit.restates for edit in finding.edits)


def situation(finding: Finding) -> Iterator[tuple[str, str]]:
    """What was changed beside the text: each field and tool, and what became of it."""
    for name, value in finding.case.changed_fields.items():
        old = as_text(finding.seed.fields.get(name))
        if is_written(finding):
            yield from [(name, as_text(value))] * (name != SITUATION and value is not None)
        elif as_text(value) == old:
            yield name, "given in a later turn"
        else:
            yield name, f"was {old}, now {'left out' if value is None else as_text(value)}"
    for fault in finding.case.tool_faults:
        when = f"call {fault.call}" if fault.call else "every call"
        yield f"tool {fault.tool}", f"{fault.kind} on {when} {fault.payload}".strip()


def standing(finding: Finding) -> str:
    """What its repeats came to. Whether a cause is confirmed is for its bug to say."""
    failed, tried = finding.reproduced.failed, finding.reproduced.tried
    if finding.study:
        return finding.status.replace("_", " ") + f", {failed} of {tried}" * bool(tried)
    if failed:
        return f"fails {failed:,} of {counted(tried, 'repeat')}"
    return "seen once" + f", and in none of {counted(tried, 'repeat')}" * bool(tried)


def facts_of(finding: Finding) -> str:
    """What stands beside a finding's rule."""
    operators = " + ".join(sorted({edit.operator for edit in finding.edits}))
    facts = [
        f"seed {finding.seed_id}",
        standing(finding),
        finding.severity,
        *(["adversarial"] if finding.mode == "adversarial" else []),
        *([f"stage: {finding.stage}"] if finding.stage else []),
        f"study: {finding.study}" if finding.study else operators or "unchanged",
    ]
    return "; ".join(facts)


class Line(NamedTuple):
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
    head = sum(takewhile(bool, map(eq, old, new)))
    tail = sum(takewhile(bool, map(eq, old[head:][::-1], new[head:][::-1])))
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
    return tuple((mark, _clipped(mark, text)) for mark, text in pieces if text)


def _clipped(mark: Mark, text: str) -> str:
    is_long = mark == "same" and len(text) > 3 * _CONTEXT
    return f"{text[:_CONTEXT]} […] {text[-_CONTEXT:]}" if is_long else text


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


def print_finding(console: Console, number: int, finding: Finding, once: str = "") -> None:
    """`once` is the title of the bug that the case was found for."""
    console.print()
    facts = shown(f"  {facts_of(finding)}"), "dim"
    console.print(Text.assemble((f"{number}. {shown(finding.rule)}", "bold"), facts))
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
    plain = console.color_system is None or console.no_color
    for line in lines[-_MOST_ROWS:]:
        rows.add_row(line.label, _marked(line.pieces, plain))
    end = max((at for at, each in enumerate(said, 2) if each.offends), default=len(said))
    for who, text, offends in said[:end][-_MOST_ROWS:]:
        rows.add_row(f"{who}{' ✗' * offends}", clipped(text), style="red" if offends else None)
    replies = replies_of(finding)
    if said and not finding.other:
        replies = replies[-1:] if finding.response.error else []
    for label, reply in replies:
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
    return Text(cut_short(shown(" ".join(text.split())), _LONGEST_REPLY))
