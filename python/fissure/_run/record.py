"""What a run has done so far, and committing all of it together."""

from __future__ import annotations

from collections import Counter, defaultdict

import anyio.lowlevel

from fissure._calls.meter import Meter
from fissure._run.store import Store
from fissure._search.search import Search
from fissure._types.cases import Reply
from fissure._types.findings import Evaluation
from fissure._types.job import Budget
from fissure._types.rules import Rule


class Record:
    """Each commit holds the rows written so far, with the money, counts and events behind them.

    The meter awaits `sync` before each call leaves, so the caps hold whatever happens.
    """

    def __init__(self, store: Store, search: Search, budget: Budget) -> None:
        self.store, self._search, self._rules = store, search, search.rules
        self.meter = Meter(budget, store.meta("spent"), self.sync)
        counts = store.meta("counts", {})
        self.outcomes: Counter[str] = Counter(counts.get("outcomes", {}))
        self.statuses: dict[str, Counter[str]] = defaultdict(Counter)
        self.statuses.update({rule: Counter(n) for rule, n in counts.get("rules", {}).items()})
        self._unguided: list[int] = counts.get("unguided", [0, 0])
        # By rule, the evaluations that broke it or had an edit aimed at it.
        self._tempted: Counter[str] = Counter(counts.get("tempted", {}))
        # Replies that passed with nothing in them.
        self.blank: int = counts.get("blank", 0)
        self._checked_calls: int = store.meta("checked_calls", 0)
        # Calls made before the confirming now under way, if any.
        self._checking_since: int | None = None
        self._counted, self._commits = False, 0
        self.began = self.last_counted = self.meter.seconds

    def count(self, evaluation: Evaluation, sign: int = 1) -> None:
        outcome, self._counted = evaluation.outcome, True
        self.last_counted = self.meter.seconds
        self.outcomes[outcome] += sign
        self.blank += sign * (outcome == "pass" and _is_blank(evaluation.reply))
        aims = [edit.aim for edit in evaluation.edits]
        for rule, verdict in evaluation.verdicts.items():
            self.statuses[rule][verdict.status or "unscored"] += sign
            if verdict.status == "fail" or (rule in aims and verdict.status == "pass"):
                self._tempted[rule] += sign
        if outcome in ("pass", "fail") and evaluation.is_honest_draw:
            self._unguided[0] += sign * (outcome == "fail")
            self._unguided[1] += sign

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

    @property
    def checked_calls(self) -> int:
        """The calls that went to confirming and shrinking."""
        since = self._checking_since
        return self._checked_calls + (0 if since is None else self.meter.calls["target"] - since)

    def set_checking(self, checking: bool) -> None:
        self._checked_calls, self._counted = self.checked_calls, True
        self._checking_since = self.meter.calls["target"] if checking else None

    async def sync(self) -> None:
        """Returns once everything written so far is on disk."""
        commits = self._commits
        # Tasks that are ready to run get to add their writes first.
        await anyio.lowlevel.checkpoint()
        if commits == self._commits:
            self.commit()

    def commit(self) -> None:
        store = self.store
        store.put("spent", self.meter.record())
        if self._counted or self._checking_since is not None:
            counts = {"outcomes": self.outcomes, "rules": self.statuses, "unguided": self._unguided}
            provoked = {rule.id: self.provoked(rule) for rule in self._rules}
            more = {"blank": self.blank, "tempted": self._tempted, "provoked": provoked}
            store.put("counts", {**counts, **more})
            store.put("checked_calls", self.checked_calls)
        if chunk := self._search.journal():
            store.write("INSERT INTO journal VALUES (?)", chunk)
        store.commit()
        self._counted, self._commits = False, self._commits + 1


def _is_blank(reply: Reply) -> bool:
    shown = reply.tool_calls or reply.audio or reply.route or reply.documents or reply.filtered
    return not (reply.text.strip() or shown)
