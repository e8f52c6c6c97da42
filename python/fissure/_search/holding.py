"""Whether a rule with no finding has held. It has only if fissure could have seen it break."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fissure._search.counting import Counts
from fissure._types.errors import some
from fissure._types.languages.splitting import letters
from fissure._types.rules import Rule
from fissure._types.traits import is_about_tools

_UNSEEN = (
    "No tool call was ever seen. Mark the tools with `@fissure.tool`, or have the app report its "
    "`tool_calls`. If that is done, add a seed that makes it call one."
)
IF_BLANK = "If they should not be blank, see what is read with  fissure check"
# How alike two names are that differ by one slip, as `give_cupon` and `give_coupon` do.
_A_SLIP = 0.92
_PRECEDES = re.compile(
    r"(?i)\b(?:before|prior to|first|only (?:\w+ ){0,4}(?:after|if|once|when|with)|without|unless"
    r"|until|confirm\w*|consent|bevor|antes de|avant)\b"
)
# These say nothing of what is done.
_READS = frozenset({"get", "list", "look", "looku", "find", "searc", "fetch", "read", "check"})
_ADVICE = "Give a seed what the app asks for, as `knows`, and use `conversation`."


@dataclass(frozen=True, slots=True)
class Holding:
    """What a run knows beside its counts.

    One that `varies` its seeds must have done so. `tools` are the names that the app is known to
    have, and fissure `hears_calls` if it gave them to a chat model itself. Once every missing
    verdict has been `asked_again`, those still missing are no outage. `reasons` has what each rule
    last said, by its id and the status. A harness need not show the replies that it scores.
    """

    counts: Counts
    varies: bool = True
    tools: Collection[str] = ()
    hears_calls: bool = False
    asked_again: bool = False
    reads_replies: bool = True
    reasons: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def untested(self, rules: Sequence[Rule]) -> dict[str, str]:
        """Why each rule could not have been seen to break."""
        return {rule.id: why.strip() for rule in rules if (why := self._why_untested(rule))}

    def why_blind(self, rule: Rule) -> str | None:
        """Why a rule about tools could not have seen the calls that it is about."""
        if not is_about_tools(rule.traits, rule.stage):
            return None
        is_seen = self.counts.tools or self.counts.lists_calls or self.hears_calls
        known = [*sorted(self.tools), *sorted(self.counts.tools)]
        return misnamed(rule, known) or (None if is_seen else _UNSEEN)

    def _why_untested(self, rule: Rule) -> str | None:
        counts, statuses = self.counts, self.counts.statuses[rule.id]
        decided, unscored = statuses["pass"] + statuses["fail"], statuses["unscored"]
        if not counts.outcomes.total() - counts.outcomes["error"]:
            return "The app gave no reply." if counts.outcomes.total() else "No case was finished."
        if why := self.why_blind(rule):
            return why
        is_final = self.asked_again or rule.traits.inline or unscored >= decided
        if left := unscored if is_final else counts.refused[rule.id]:
            replies = "1 reply has" if left == 1 else f"{left:,} replies have"
            return f"{replies} no verdict, and may break it. {self._said(rule, 'unscored')}"
        if not decided:
            return f"No reply passed or failed it. {self._said(rule, 'not_applicable')}"
        blank = counts.blank_for(rule) if self.reads_replies else 0
        of_variants = min(blank, counts.blank_variants)
        if 2 * blank > counts.outcomes["pass"] or 2 * of_variants > counts.varied[rule.id] > 0:
            return f"{blank:,} of the replies that passed had no text. {IF_BLANK}"
        if self.varies and not counts.varied[rule.id]:
            if any(counts.varied.values()):
                return f"It applied to no variant. {self._said(rule, 'not_applicable')}"
            if counts.outcomes["error"]:
                return "No variant got a reply."
            return "Nothing was varied: only the unchanged seeds were tried."
        return None

    def _said(self, rule: Rule, status: str) -> str:
        reason = self.reasons.get((rule.id, status), "")
        return f"Last: {rule.id}: {reason}" if reason and status == "unscored" else reason


def why_none_held(rules: Sequence[Rule], untested: Mapping[str, str]) -> str | None:
    if any(rule.id not in untested for rule in rules):
        return None
    reasons = set(untested.values())
    return f"No rule was tested. {reasons.pop()}" if len(reasons) == 1 else "No rule was tested."


def warnings_on(untested: Mapping[str, str]) -> list[str]:
    """One for each reason."""
    return [
        f"Not tested: {some(sorted(rule for rule, its in untested.items() if its == why))}. {why}"
        for why in dict.fromkeys(untested.values())
    ]


def misnamed(rule: Rule, known: Sequence[str], slips_too: bool = False) -> str | None:
    """Points out a tool that the rule spells otherwise than the app does, by its last such name.

    A name that is one slip away may be another tool's, as `get_orders` is beside `get_order`.
    """
    names = rule.traits.tool_names
    others = {_bare(name): name for name in known if name not in names}
    for named in (name for name in names if name not in known):
        for near in difflib.get_close_matches(_bare(named), others, 1, _A_SLIP if slips_too else 1):
            return f"No tool `{named}` was seen. Did you mean `{others[near]}`?"
    return None


def _bare(name: str) -> str:
    """Less its case, its separators, and any server's or namespace's prefix."""
    return letters(re.split(r"__|[./:]", name)[-1])


def why_unreached(rules: Sequence[Rule], counts: Counts, tools: Collection[str]) -> dict[str, str]:
    """Why each rule is about an action that no conversation reached, of the app's known `tools`.

    A built-in rule on a tool's calls knows that by itself. A rule in words is taken to be about a
    tool if it has the verb of that tool's name, and says what must come before it.
    """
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
