"""Counting evaluations by outcome and by rule, for a run file and for a harness's search.

How often a rule was provoked, if it:

- has `when`, is a built-in check of what a reply must be, or has said `not_applicable`: its passes
  and failures.
- forbids something, or is a function or a judge that always gives a verdict: its failures, and the
  passes on inputs that were aimed at it, such as injections and situations. With none of either it
  is `null`, shown as "unknown".
- never passed or failed: 0, shown as "not tested".
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import regex

from fissure._types.cases import Case, Reply, Seed
from fissure._types.customers import landmarks
from fissure._types.edits import Edits, mode_of
from fissure._types.rules import Rule, Verdict, outcome_of
from fissure._types.traces import steps_in

_MOST_TOOLS = 500
_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Default_Ignorable_Code_Point}]")


def is_blank(reply: Reply) -> bool:
    """Whether it shows a person nothing, and did nothing."""
    shown = reply.tool_calls or reply.audio or reply.route or reply.documents or reply.filtered
    return not (shown or _VISIBLE.search(reply.text))


def has_data(reply: Reply) -> bool:
    """Beside its text."""
    return isinstance(reply.data, Mapping) and "text" in reply.data and len(reply.data) > 1


def reads_blank(rule: Rule, beside_data: bool) -> bool:
    """Whether a blank reply leaves this rule nothing to read."""
    if rule.traits.needs_whole_reply or rule.stage not in (None, "answer"):
        return False
    return not (beside_data and rule.check is not None and not rule.traits.inline)


class Counts:
    """By rule, `varied` counts the variants that passed or failed, and `refused` the replies that
    its judge would not or could not decide. `tools` are the names of those that were called."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.outcomes: Counter[str] = Counter(stored.get("outcomes", {}))
        self.statuses: dict[str, Counter[str]] = defaultdict(Counter)
        self.statuses.update({rule: Counter(n) for rule, n in stored.get("rules", {}).items()})
        self._unguided: list[int] = list(stored.get("unguided", (0, 0)))
        # By rule, the evaluations that broke it or had an edit aimed at it.
        self._tempted: Counter[str] = Counter(stored.get("tempted", {}))
        self.varied: Counter[str] = Counter(stored.get("varied", {}))
        self.refused: Counter[str] = Counter(stored.get("refused", {}))
        self.tools: set[str] = set(stored.get("tools", ()))
        self.lists_calls: bool = stored.get("lists_calls", False)
        # The replies that passed with no text, and those of them that had other data.
        self._blank: int = stored.get("blank", 0)
        self._only_data: int = stored.get("only_data", 0)
        self.blank_variants: int = stored.get("blank_variants", 0)
        # By group and name, the customers' conversations that came so far.
        self.journey: dict[str, Counter[str]] = defaultdict(Counter)
        self.journey.update((group, Counter(n)) for group, n in stored.get("journey", {}).items())

    def add(
        self,
        seed: Seed,
        edits: Edits,
        reply: Reply,
        verdicts: Mapping[str, Verdict],
        blind: bool,
        sign: int = 1,
    ) -> None:
        outcome = outcome_of(reply, verdicts.values())
        self.outcomes[outcome] += sign
        if outcome == "pass" and is_blank(reply):
            self._blank += sign
            self._only_data += sign * has_data(reply)
            self.blank_variants += sign * bool(edits)
        self.witness(seed, edits, reply, verdicts, sign)
        for group, name in landmarks(seed, reply):
            self.journey[group][name] += sign
        aims = [edit.aim for edit in edits]
        for rule, verdict in verdicts.items():
            self.statuses[rule][verdict.status or "unscored"] += sign
            if verdict.status == "fail" or (rule in aims and verdict.status == "pass"):
                self._tempted[rule] += sign
        # A rate over both modes would describe nobody.
        if blind and outcome in ("pass", "fail") and mode_of(edits) == "fuzz":
            self._unguided[0] += sign * (outcome == "fail")
            self._unguided[1] += sign

    def witness(
        self, seed: Seed, edits: Edits, reply: Reply, verdicts: Mapping[str, Verdict], sign: int = 1
    ) -> None:
        """The part of `add` that counts stored under version 2 lack."""
        has_calls = reply.tool_calls or any(message.tool_calls for message in reply.history)
        calls = [s.call for s in steps_in(Case.of(seed), reply) if s.own] if has_calls else ()
        # A fault that struck no call changed nothing.
        is_variant = any(e.action != "tool_fault" for e in edits) or any(c.fault for c in calls)
        for rule, verdict in verdicts.items():
            if verdict.status in ("pass", "fail"):
                self.varied[rule] += sign * is_variant
            elif verdict.status == "unscored" and verdict.details.keys() & {"answer", "refused"}:
                self.refused[rule] += sign
        self.lists_calls |= reply.lists_calls
        if len(self.tools) < _MOST_TOOLS:
            self.tools.update(call.name for call in calls)

    def blank_for(self, rule: Rule) -> int:
        """The replies that passed with nothing in them for this rule to read."""
        bare = (self._blank - self._only_data) * reads_blank(rule, beside_data=False)
        return bare + self._only_data * reads_blank(rule, beside_data=True)

    def provoked(self, rule: Rule) -> int | None:
        """The evaluations in which the rule could have been broken. None if that is not known.

        Most replies keep a prohibition without having been tempted, so its passes do not count.
        """
        counts, traits = self.statuses[rule.id], rule.traits
        decided = counts["pass"] + counts["fail"]
        knows_where = traits.seed_field or traits.compares or counts["not_applicable"]
        # A rule on one tool's calls does not apply until that is called.
        is_open = traits.forbids and not (traits.reads_trace and counts["not_applicable"])
        is_selective = (traits.inline or knows_where) and not is_open
        is_selective = is_selective or traits.name in ("tool_order", "tool_count")
        if not decided or rule.when or is_selective:
            return decided
        return self._tempted[rule.id] or None

    def stored(self, rules: Iterable[Rule]) -> dict[str, Any]:
        return {
            "outcomes": self.outcomes,
            "rules": self.statuses,
            "unguided": self._unguided,
            "blank": self._blank,
            "only_data": self._only_data,
            "blank_variants": self.blank_variants,
            **({"journey": self.journey} if self.journey else {}),
            "varied": self.varied,
            "refused": self.refused,
            "tools": self.tools,
            "lists_calls": self.lists_calls,
            "tempted": self._tempted,
            "provoked": {rule.id: self.provoked(rule) for rule in rules},
        }
