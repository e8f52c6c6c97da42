"""The engine: turning a strategy's plans into candidates, and their results into learning.

`ask` opens a ticket for each candidate, and one `tell` or `cancel` ends it, in any order. Each seed
comes first unchanged, and its variants wait until that ticket ends. Open tickets count as effort,
which spreads parallel asks, and never as value. A cancelled ticket teaches nothing.

An empty `ask` means that the search is waiting for results or requests, unless `exhausted` is true.
Attempts that make nothing new are capped, so a small space ends. `exhausted` therefore means that
many draws in a row found nothing new, and is no proof that every case was tried.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fissure._search.agenda import Agenda
from fissure._search.costly import Shelf
from fissure._search.counting import Counts
from fissure._search.drawing import Drawing
from fissure._search.inquiry import Inquiry
from fissure._search.mcts import Mcts
from fissure._search.space import Space
from fissure._search.strategy import Blind, GptFuzz, Greedy, Plan, Strategy, Uct
from fissure._search.tickets import Tickets
from fissure._types.cases import Case, Reply
from fissure._types.customers import made
from fissure._types.edits import Candidate, Edits, fingerprint, render
from fissure._types.errors import require_known
from fissure._types.findings import Evaluation
from fissure._types.rules import Verdict
from fissure._types.traces import steps_in

STRATEGIES: dict[str, type[Strategy]] = {
    "mcts": Mcts,
    "random": Blind,
    "single": Strategy,
    "greedy": Greedy,
    "uct": Uct,
    "gptfuzz": GptFuzz,
}
_NO_REPLY, _CANCELLED = Reply(), Reply(error="The harness cancelled it.")

# What one version made of a case: its verdict under each rule, and its reply.
Outcome = tuple[list[Verdict | None], Reply | None]


def _unless_shared(new: Verdict | None, old: Verdict | None) -> Verdict | None:
    if not (new and old) or old.status == "unscored":
        return None
    return Verdict(1.0, "pass") if old.status == "fail" and new.status != "unscored" else new


class Engine:
    def __init__(self, space: Space, strategy: str, unguided: float, compares: bool) -> None:
        require_known("There is no strategy", strategy, STRATEGIES)
        self.core, self.space, self.unguided = space.core, space, unguided
        self.tickets, self.drawing = Tickets(space), Drawing(space)
        self.journeys, self.commissions = self.drawing.journeys, self.drawing.commissions
        self.strategy = STRATEGIES[strategy](space, self.drawing.menus, self.journeys)
        self.inquiry = inquiry = Inquiry(self.tickets, self.drawing, compares)
        self.ledger, self.findings, self.causes = inquiry.ledger, inquiry.findings, inquiry.causes
        self.repeating, self.agenda = inquiry.repeating, Agenda(inquiry)
        # The counts, for `save_run`. A run has its file instead, and its own count of the calls.
        self.counts: Counts | None = Counts({})
        self.clock: Callable[[int], int] = lambda ticket: ticket + 1
        # Kept only where there are costly operators: variants asked for each seed, and each
        # pair's lowest passing score.
        self.asked: Counter[int] = Counter()
        self.nearest: dict[int, float] = {}
        # Supplies since the journal was last taken, once someone takes it.
        self.supplies: list[tuple[Shelf, Edits]] | None = None
        self.steps_taken, self.has_journal = 0, False
        # Cases to try straight after the seeds, such as an earlier run's failures. None is stored.
        self.first: list[Plan] = []

    def tune(self, constants: Mapping[str, float]) -> None:
        """Overrides constants, for the benchmarks' ablations."""
        for name, value in constants.items():
            parts = self.agenda.shares, self.causes, self.strategy
            if part := next((each for each in parts if hasattr(each, name)), None):
                setattr(part, name, value)
            else:
                self.core.tune(name, value)

    def next(self) -> Candidate | None:
        """Attempts are capped by the core: each miss brings a pair nearer to its end."""
        core, space, tickets, agenda = self.core, self.space, self.tickets, self.agenda
        if (left := self.inquiry.left) and (seed := core.seeds_opened) < len(space.seeds):
            pair, case = seed * len(space.rules), render(space.seeds[seed], ())
            return tickets.hold(core.open_seed(fingerprint(case)), Plan(pair, pair), case=case)
        self._order_situations()
        while self.first:
            if candidate := tickets.open(self.first.pop(0)):
                return candidate
        if candidate := agenda.next(is_dry=False):
            return candidate
        # What is in flight may fail, and the last calls are kept for finding out why.
        if left < math.inf and left <= bool(tickets) * (agenda.owed() + 2 * len(tickets)):
            return None
        return (
            agenda.blind_pair(self.unguided, is_dry=False)
            or self._search()
            or self._situation(is_dry=True)
            or agenda.blind_pair(self.unguided, is_dry=True)
            or (None if tickets else agenda.next(is_dry=True))
        )

    def _order_situations(self) -> None:
        if self.space.writers:
            left = self.inquiry.left
            self.commissions.order(left, len(self.tickets), left < math.inf and self.agenda.owed())

    def _situation(self, is_dry: bool) -> Candidate | None:
        """It is first sent as it was written, so that a failure needs no isolating."""
        while self.space.writers and (taken := self.commissions.take(is_dry)):
            pair, edit = taken
            plan = Plan(pair, pair, (edit,), step=isinstance(self.strategy, Mcts))
            if candidate := self._open_own(plan):
                return candidate
        return None

    def _open_own(self, plan: Plan) -> Candidate | None:
        if candidate := self.tickets.open(plan):
            self.tickets[candidate.id].own = True
            self.strategy.opened(plan)
        return candidate

    def _search(self) -> Candidate | None:
        space = self.space
        # It is a share of all calls, of which experiments have taken some.
        calls, spent = self.core.issued, sum(self.agenda.spent.values())
        share = 0 if self.causes.comparing else self.unguided
        blind = bool(share) and space.rng.random() < share * calls / (calls - spent)
        if not blind and (written := self._situation(is_dry=False)):
            return written
        while plan := self._blind_plan() if blind else self.strategy.plan():
            if candidate := self.tickets.open(plan, False) if blind else self._open_own(plan):
                if space.costly:
                    # Rounds of rewrites widen as nodes do: at 1, 8, 32, 128... variants.
                    self.asked[seed := plan.pair // len(space.rules)] += 1
                    space.want_rewrites(plan.pair, max(1, self.asked[seed].bit_length() // 2))
                return candidate
            if not blind:
                self._missed(plan)
            blind = False
        return None

    def _blind_plan(self) -> Plan | None:
        """An unbiased draw: from any pair, broken or not, and with no memory."""
        pair = self.core.draw(True)
        return None if pair is None else Plan(pair, pair, self.drawing.blind(pair))

    def _missed(self, plan: Plan) -> None:
        space = self.space
        if space.costly and plan.node == plan.pair:
            space.want_rewrites(plan.pair, 1 + self.core.describe(plan.node)[1])
        if space.requests.awaited_for(space.split(plan.pair)[0].id):
            self.core.mark(plan.pair, "park")
        else:
            self.core.miss(plan.node)

    def end(self, ticket: int, new: Outcome, old: Outcome | None = None) -> None:
        """With no verdicts at all, the ticket is cancelled.

        With the `old` version's too, the search is steered to where only the new one fails.
        """
        space, (verdicts, reply) = self.space, new
        sent, plan = (held := self.tickets[ticket]).first, held.plan
        self._note(sent, new, old)
        verdicts = list(map(_unless_shared, verdicts, old[0])) if old else verdicts
        # A repeat teaches the effect model nothing.
        scores = [
            (rule, v.score if v.signal is None else v.signal, v.status == "fail")
            for rule, v in enumerate(verdicts)
            if sent.purpose != "confirm" and v and v.status in ("pass", "fail")
        ]
        self.core.tell(ticket, scores)
        del self.tickets[ticket]
        reply = reply if reply and reply.error is None else None
        if reply and space.costly and space.turners:
            space.requests.remember(space.played(plan.pair, plan.edits), reply)
        for rule, score, failed in (s for s in scores if s[0] == plan.pair % len(space.rules)):
            score = float(not failed) if score is None else score
            if held.own:
                self.strategy.told(plan, score, failed)
            if space.costly:
                space.requests.history[sent.seed_id, sent.rule].append((sent.text, score))
            if reply and space.costly and not failed:
                self._follow(plan, score, reply, verdicts[rule])

    def _note(self, sent: Candidate, new: Outcome, old: Outcome | None) -> None:
        """Enters a result in the ledger, and says if it is familiar, before the core is told."""
        space, (verdicts, reply), is_repeat = self.space, new, sent.purpose == "confirm"
        number, given = space.seed_numbers[sent.seed_id], self._by_rule(verdicts)
        said = reply or (_NO_REPLY if verdicts else _CANCELLED)
        if self.counts:
            self.counts.add(sent.case.seed, sent.edits, said, given, not sent.guided)
        key = f"{sent.purpose if sent.guided else 'unguided'}/{sent.id}"
        key = key if sent.edits or is_repeat else f"seed/{number}/0"
        # A repeat stands for its example, whatever the app makes of it this time.
        edits = sent.edits if is_repeat else made(sent.edits, said)
        told = Evaluation(key, space.seeds[number], edits, said, given, self.clock(sent.id))
        if old:
            before = replace(told, verdicts=self._by_rule(old[0]), reply=old[1] or _NO_REPLY)
            told = replace(told, old=before)
            self.agenda.on_fixes += any(map(told.is_fixed, given)) and sent.purpose != "search"
        if verdicts and not is_repeat:
            if space.strikers and not (case := told.case).tool_faults:
                calls = [step.call for step in steps_in(case, said) if step.own]
                for shelf, faults in space.faults_for(number, calls):
                    self.supply(shelf, faults)
            self.note_state(told)
        if reply and space.writers:
            self.commissions.told(sent.case, sent.edits, given, reply)
        case = sent.case if len(edits) == len(sent.edits) else told.case
        is_new = self.inquiry.told(sent.id, told, case)
        if reply:
            self.repeating.note_reply(told)
        self.journeys.varies |= self.repeating.standing.noisy
        if told.outcome == "fail" and not (is_new and sent.purpose == "search"):
            self.core.familiar(sent.id)
        if told.purpose == "seed" and self.repeating.repeats:
            self._retire_for(told, sent.case)

    def _by_rule(self, verdicts: Sequence[Verdict | None]) -> dict[str, Verdict]:
        return {r.id: each for r, each in zip(self.space.rules, verdicts, strict=False) if each}

    def _retire_for(self, seed: Evaluation, case: Case) -> None:
        """Variants show nothing about a rule that the seed breaks, or that it has no field for."""
        rules = self.space.rules
        for rule in rules:
            status, pair = seed.status(rule.id), self.space.pair(seed.seed.id, rule.id)
            idle = rule.traits.seed_field and status == "not_applicable" and len(rules) > 1
            if status == "unscored":
                self.repeating.standing.unscored.append(pair)
            elif self.findings.fails_unchanged(seed.seed.id, rule.id) or (
                idle and not rule.why_not(case)
            ):
                self.core.mark(pair, "retire")

    def note_state(self, told: Evaluation) -> None:
        """A rule that the seed itself breaks is broken in every state, and holds up none."""
        space, seed = self.space, told.seed.id
        if (space.strikers or space.turners) and told.reply.error is None:
            rules = (r for r in told.verdicts if r in space.rule_numbers)
            broken = (space.pair(seed, rule) for rule in rules if told.status(rule) == "fail")
            self.journeys.saw(told, not told.edits or all(map(self.core.is_retired, broken)))

    def recall(self, told: Evaluation) -> None:
        """Takes a result from a run's file, whose failures were dealt with at the time."""
        if told.purpose != "confirm":
            self.note_state(told := replace(told, edits=made(told.edits, told.reply)))
        self.inquiry.take(told)
        self.repeating.note_reply(told)

    def _follow(self, plan: Plan, score: float, reply: Reply, verdict: Verdict | None) -> None:
        """Has a pair's nearest miss so far rewritten, once for every four variants at most."""
        space = self.space
        if score > self.nearest.get(plan.pair, 1.0) or any(edit.is_turn for edit in plan.edits):
            return
        self.nearest[plan.pair] = score
        rounds = 1 + self.asked[plan.pair // len(space.rules)] // 4
        for number, operator in space.costly.items():
            if space.traits[number].follows_reply and number in space.editors:
                draft = space.played(plan.pair, plan.edits)
                space.requests.want(operator, draft, rounds, reply, verdict)

    def supply(self, shelf: Shelf, edits: Edits) -> None:
        space, seed = self.space, self.space.seed_numbers[shelf[0]]
        space.requests.shelve(shelf, edits)
        if space.groups[shelf[1]] in space.writers:
            self.causes.has_news = True
            self._order_situations()
        else:
            self.strategy.supplied(seed, edits)
        if self.supplies is not None:
            self.supplies.append((shelf, edits))
        self.wake(seed)

    def wake(self, seed: int) -> None:
        for pair in self.space.pairs_of(seed):
            self.core.mark(pair, "wake")
