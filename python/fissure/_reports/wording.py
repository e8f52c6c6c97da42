"""Words, figures and findings as every output shows them."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fissure._types.findings import Finding
from fissure._types.replies import Reply
from fissure._types.secrets import redact

# What XML cannot hold, what a terminal would obey, and marks that reorder the text around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
)


def shown(text: str, most: int | None = None) -> str:
    """`text` with those characters spelled out, cut after `most` characters."""
    text = redact(text).replace("\r\n", "\n")
    if most is not None and len(text) > most:
        text = f"{text[:most]}… [{len(text) - most:,} more characters]"
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if 0 < share < 0.0995:
        return f"{100 * share:.2g}%" if share >= 1e-5 else "<0.001%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def interval(estimate: Sequence[float] | None) -> str:
    return "{} ({} to {})".format(*map(percent, estimate)) if estimate else "not measured"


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


class Group(NamedTuple):
    mode: str
    rule: str
    stage: str | None
    cause: str


def group_of(finding: Finding) -> Group:
    operators = sorted({edit.operator for edit in finding.edits})
    cause = f"study: {finding.study}" if finding.study else " + ".join(operators) or "unchanged"
    return Group(finding.mode, finding.rule, finding.stage, cause)


def most_telling(findings: Sequence[Finding]) -> list[Finding]:
    """Those that count come first. Rules take turns, and within a rule its groups do."""
    ordered = list(findings)
    for key in (group_of, lambda finding: (finding.mode, finding.rule)):
        seen: Counter[object] = Counter()
        turns = []
        for finding in ordered:
            turns.append((not finding.counts, seen[finding.counts, key(finding)]))
            seen[finding.counts, key(finding)] += 1
        ordered = [ordered[at] for at in sorted(range(len(ordered)), key=turns.__getitem__)]
    return ordered
