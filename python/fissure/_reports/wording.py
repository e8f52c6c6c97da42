"""Words, figures and findings as every output shows them."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fissure._stats.intervals import wilson
from fissure._types.cases import Reply
from fissure._types.edits import SITUATION
from fissure._types.findings import Finding
from fissure._types.records import as_text
from fissure._types.traces import earlier_turns, messages_in, steps_in

# What XML cannot hold, what a terminal would obey, and marks that reorder the text around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
)
_ODD_SPACE = re.compile(r"\A +| +\Z| {2,}|\r?\n|[\t\xa0]")
# Fewer tries give an interval too wide to be worth reading.
FEWEST_FOR_A_RATE = 10
_SPACES = {"\n": "↵", "\r\n": "↵", "\t": "⇥", "\xa0": "⍽"}


def shown(text: str, most: int | None = None) -> str:
    """`text` with those characters spelled out, cut after `most` characters."""
    text = text.replace("\r\n", "\n")
    if most is not None and len(text) > most:
        text = f"{text[:most]}… [{len(text) - most:,} more characters]"
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def for_shell(*words: object) -> str:
    """A command line, quoted for this system's shell."""
    texts = list(map(str, words))
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)


def spelled_spaces(text: str) -> str:
    """For a line on which white space is under test: all of it shows but a space between words."""
    return _ODD_SPACE.sub(lambda match: _SPACES.get(match[0]) or "␣" * len(match[0]), text)


def in_words(state: str) -> str:
    """A verdict's status, or what became of a bug since an earlier run."""
    return {"persisting": "still there", "unscored": "no verdict"}.get(
        state, state.replace("_", " ")
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if 0 < share < 0.0995:
        return f"{100 * share:.2g}%" if share >= 1e-5 else "<0.001%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def interval(estimate: Sequence[float] | None) -> str:
    return "{} ({} to {})".format(*map(percent, estimate)) if estimate else "not measured"


def rate(drawn: Mapping[str, Any] | None) -> str:
    """Of blind draws, given how many `failed` of those `tried`."""
    if not drawn or drawn["tried"] < FEWEST_FOR_A_RATE:
        return "too few tries to give a rate"
    low, high = map(percent, wilson(drawn["failed"], drawn["tried"]))
    return f"{drawn['failed']:,} of {drawn['tried']:,} ({low} to {high})"


def cell(value: Any) -> str:
    """Any JSON value in a few words."""
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def reply_text(reply: Reply) -> str:
    """A reply on one footing, where a format has no place for its parts."""
    if reply.error is not None:
        return f"(error) {reply.error}"
    calls = (f"[calls {call.name}({cell(call.arguments)})]" for call in reply.tool_calls)
    return " ".join(filter(None, (reply.text, *calls)))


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
    broke = (
        finding.verdict.details.get("turn") or [*messages_in(finding.case, finding.response)][-1][0]
    )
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


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )
