"""How a reply is wrong, and when that tells one bug from another."""

from __future__ import annotations

import re
from typing import NamedTuple

from fissure._types.findings import Finding

# A text this short is taken for a label.
LONGEST_LABEL = 40
# So many symptoms are a classifier's, where each wrong class is the thing to mend.
MANY = 20
_NUMBERED = re.compile(r"\b\w*\d\w*")


class Symptom(NamedTuple):
    """`what` is `error`, `route`, `tool` or `text`, or empty where the reply shows nothing."""

    what: str = ""
    value: str = ""

    @property
    def is_name(self) -> bool:
        """A route, a tool or a word, as against a sentence or a figure."""
        is_word = len(self.value) <= LONGEST_LABEL and " " not in self.value
        return self.what in ("route", "tool") or (is_word and self.value[:1].isalpha())

    def is_other(self, other: Symptom) -> bool:
        return self != other and self.is_name and other.is_name


NONE = Symptom()


def symptom_of(finding: Finding) -> Symptom:
    reply, before = finding.response, finding.baseline
    tools, tools_before = ([c.name for c in r.tool_calls] if r else [] for r in (reply, before))
    if reply.error is not None:
        return Symptom("error", reply.error[:200])
    if reply.route and reply.route != (before and before.route):
        return Symptom("route", reply.route)
    if "call" in finding.verdict.details and finding.verdict.evidence:
        return Symptom("tool", finding.verdict.evidence)
    # A further turn or a fault changes the calls of a correct app too.
    is_like = all(edit.action not in ("turn", "tool_fault") for edit in finding.edits)
    if tools and tools != tools_before and is_like and not finding.verdict.evidence:
        return Symptom("tool", ", ".join(dict.fromkeys(tools)))
    text = " ".join((finding.verdict.evidence or reply.text)[:400].split())
    return Symptom("text", text) if text else NONE


def are_other_names(one: Finding, other: Finding) -> bool:
    """Whether two failures went to different routes, tools or labels, and so are not one."""
    return symptom_of(one).is_other(symptom_of(other))


def wrong_reply_of(finding: Finding) -> str:
    """A name as it is. A text follows a `~`, less its numbers, which change with each reply."""
    symptom = symptom_of(finding)
    if symptom.is_name:
        return f"{symptom.what} {symptom.value}"
    return "~" + _NUMBERED.sub("0", symptom.value)
