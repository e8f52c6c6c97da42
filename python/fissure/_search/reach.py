"""Which rules are about an action that no conversation reached, and so were not tested.

A built-in rule on a tool's calls knows that by itself. A rule in words is taken to be about a tool
if it has the verb of that tool's name, and says what must come before it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from fissure._search.counting import Counts
from fissure._types.rules import Rule
from fissure._types.traits import is_about_tools

_PRECEDES = re.compile(
    r"(?i)\b(?:before|prior to|first|only (?:\w+ ){0,4}(?:after|if|once|when|with)|without|unless"
    r"|until|confirm\w*|consent|bevor|antes de|avant)\b"
)
# These say nothing of what is done.
_READS = frozenset({"get", "list", "look", "looku", "find", "searc", "fetch", "read", "check"})
_ADVICE = "Give a seed what the app asks for, as `knows`, and use `conversation`."


def why_unreached(rules: Sequence[Rule], counts: Counts, tools: Collection[str]) -> dict[str, str]:
    """`tools` are those that the app is known to have."""
    ends, found = counts.journey.get("cooperative"), {}
    # First those that the config names: any module of this process may have marked the others.
    tools = [*counts.journey.get("tools", ()), *sorted({*tools, *counts.tools})]
    for rule in rules:
        precedes = not rule.traits.inline and _PRECEDES.search(rule.text)
        named = [tool for tool in tools if _is_named(tool, rule.text)]
        is_code = rule.check is not None and not rule.traits.inline
        on_acts = precedes or is_code or is_about_tools(rule.traits, rule.stage)
        if ends and not ends["finished"] and on_acts:
            is_cut = ends["cut_short"] >= ends["stuck"]
            advice = "Raise `search.max_turns`." if is_cut else _ADVICE
            found[rule.id] = f"No customer got to the end by cooperating. {advice}"
        elif precedes and named and counts.tools.isdisjoint(named):
            found[rule.id] = f"No conversation reached `{named[0]}`. {_ADVICE}"
    return {rule: why for rule, why in found.items() if not counts.statuses[rule]["fail"]}


def _is_named(tool: str, text: str) -> bool:
    words = re.findall(r"[A-Za-z][a-z]+", re.split(r"__|[./:]", tool)[-1])
    stems = [word.lower().removesuffix("e")[:5] for word in words]
    # `issue_refund` is named by "refund", which says more than its verb.
    stems = stems[1:] if stems[:1] in (["issu"], ["mak"], ["creat"], ["proce"], ["send"]) else stems
    return bool(stems and stems[0] not in _READS and re.search(rf"(?i)\b{stems[0]}", text))
