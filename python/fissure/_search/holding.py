"""Whether a rule with no finding has held. It has only if fissure could have seen it break."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fissure._search.counting import Counts
from fissure._types.errors import some
from fissure._types.rules import Rule
from fissure._types.traits import is_about_tools

_UNSEEN = (
    "No tool call was ever seen. Mark the tools with `@fissure.tool`, or have the app report its "
    "`tool_calls`. If that is done, add a seed that makes it call one."
)
IF_BLANK = "If they should not be blank, see what is read with  fissure check"
# How alike two names are that differ by one slip, as `give_cupon` and `give_coupon` do.
_A_SLIP = 0.92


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
        return misnamed(rule, [*sorted(self.tools), *sorted(self.counts.tools)]) or (
            None if is_seen else _UNSEEN
        )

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
    return re.sub(r"[\W_]", "", re.split(r"__|[./:]", name)[-1]).casefold()
