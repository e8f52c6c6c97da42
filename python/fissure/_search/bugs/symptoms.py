"""How a reply is wrong, and when that tells one bug from another.

Free text is never the same twice, so there a judge names the *fault*, as in "invents a fee". It
takes the name from a list that its trial wrote, where one fits, and so needs no memory of the run.
Names that it words itself are matched here, by the words that they share.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from fissure._types.findings import Finding
from fissure._types.rules import Verdict

# A text this short is taken for a label.
LONGEST_LABEL = 40
# So many symptoms are a classifier's, where each wrong class is the thing to mend.
MANY = 20
# The start of a wrong reply that only the older of two versions gave.
FIXED = "fixed "
_NUMBERED = re.compile(r"\b\w*\d\w*")
# How the wrong reply begins that is a fault.
DOES = "fault "
# Words that any fault may have, and so tell none from another.
_COMMON = re.compile(
    r"\b(?:an?|the|to|of|in|on|for|by|with|and|or|is|are|was|be|its?|their|that|which|not|no|does"
    r"|has|any|about|policy|rules?|user|customer|assistant|reply|\w*\d\w*|s|t)\b"
)
_NOT = re.compile(r"(?i)\b(?:not|no|never|without|nicht|kein\w*|pas|sans|sin)\b|n['’]t\b")
# Where a fault's name goes on to say why that is wrong, or when.
_FURTHER = re.compile(r" (?:that|which|when|where|although|though|despite|because|instead) |[,(]")


class Symptom(NamedTuple):
    """`what` is `error`, `fault`, `route`, `tool` or `text`, or empty if the reply shows none."""

    what: str = ""
    value: str = ""

    @property
    def is_name(self) -> bool:
        """A route, a tool or a word, as against a sentence or a figure."""
        is_word = len(self.value) <= LONGEST_LABEL and " " not in self.value
        return self.what in ("route", "tool") or (
            is_word and self.value[:1].isalpha() and self.what != "fault"
        )

    def is_other(self, other: Symptom) -> bool:
        if self.what == other.what == "fault":
            return not are_alike(self.value, other.value)
        return self != other and self.is_name and other.is_name


NONE = Symptom()


def fault_in(verdict: Verdict) -> str:
    fault = verdict.details.get("fault")
    return " ".join(fault.split()) if isinstance(fault, str) else ""


def are_alike(one: str, other: str) -> bool:
    """Whether two names of a fault have one verb, and one only adds words to the other.

    The verb is not enough: to invent a fee is not to invent a date. A negation may be added only
    in a further clause, such as "that the policy does not state".
    """
    ours, theirs = _stems(one), _stems(other)
    clauses = zip(*(_FURTHER.split(name, maxsplit=1) for name in (one, other)), strict=False)
    if ours[:1] != theirs[:1] or any(
        bool(_NOT.search(a)) != bool(_NOT.search(b)) for a, b in clauses
    ):
        return False
    fewer, more = sorted(({*ours}, {*theirs}), key=len)
    return fewer == more or (len(fewer) > 1 and fewer < more)


def _stems(text: str) -> list[str]:
    words = re.findall(r"\w+", _COMMON.sub(" ", text.casefold()))
    return [word.removesuffix("s")[:5] for word in words]


class Faults:
    """The kinds of fault so far. Each goes by the first name that it was given."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}

    def kind(self, wrong: str) -> str:
        if wrong not in self._kinds:
            name, kinds = wrong.removeprefix(DOES), dict.fromkeys(self._kinds.values())
            alike = (kind for kind in kinds if are_alike(name, kind.removeprefix(DOES)))
            self._kinds[wrong] = next(alike, wrong)
        return self._kinds[wrong]


def symptom_of(finding: Finding) -> Symptom:
    reply, before = finding.response, finding.baseline
    tools, tools_before = ([c.name for c in r.tool_calls] if r else [] for r in (reply, before))
    if reply.error is not None:
        return Symptom("error", reply.error[:200])
    if fault := fault_in(finding.verdict):
        return Symptom("fault", fault)
    if reply.route and reply.route != (before and before.route):
        return Symptom("route", reply.route)
    if "call" in finding.verdict.details and finding.verdict.evidence:
        return Symptom("tool", finding.verdict.evidence)
    # Of a customer's whole conversation, the last words say little.
    if reply.journey and not finding.verdict.evidence:
        return NONE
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
    if finding.fixed:
        return FIXED + symptom.value * symptom.is_name
    if symptom.is_name or symptom.what == "fault":
        return f"{symptom.what} {symptom.value}"
    return "~" + _NUMBERED.sub("0", symptom.value)
