"""Tickets: turning a strategy's plans into candidates, and their results into learning.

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
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from zlib import crc32

from fissure._core import Core
from fissure._search.agenda import Agenda
from fissure._search.baselines import Blind, GptFuzz, Greedy, Single, Uct
from fissure._search.comparing import Comparing
from fissure._search.costly import Shelf
from fissure._search.counting import Counts
from fissure._search.drawing import Drawing
from fissure._search.inquiry import Inquiry
from fissure._search.mcts import Mcts
from fissure._search.space import Space
from fissure._search.strategy import Plan, Strategy
from fissure._types.cases import Case, Reply
from fissure._types.customers import made
from fissure._types.edits import Candidate, Edits, fingerprint, render, without
from fissure._types.errors import InputError, require_known
from fissure._types.findings import Evaluation
from fissure._types.rules import Verdict, why_not_compared
from fissure._types.traces import steps_in

STRATEGIES: dict[str, type[Strategy]] = {
    "mcts": Mcts,
    "random": Blind,
    "single": Single,
    "greedy": Greedy,
    "uct": Uct,
    "gptfuzz": GptFuzz,
}
_BLIND_TRIES = 40
_UNTOLD = Reply(error="No reply to the unchanged seed was told.")
_NO_REPLY, _CANCELLED = Reply(), Reply(error="The harness cancelled it.")


# What one version made of a case: its verdict under each rule, and its reply.
Outcome = tuple[Sequence[Verdict | None], Reply | None]


def _unless_shared(new: Verdict | None, old: Verdict | None) -> Verdict | None:
    if not (new and old) or old.status == "unscored":
        return None
    return Verdict(1.0, "pass") if old.status == "fail" and new.status != "unscored" else new


@dataclass(slots=True)
class Ticket:
    """`own` says that the strategy made the plan, and should hear its result.

    In a harness, `turn` stands in for the candidate once a customer's conversation has gone on.
    """

    candidate: Candidate
    plan: Plan
    own: bool
    turn: Candidate | None = None


class Engine:
    def __init__(
        self, core: Core, space: Space, strategy: str, unguided: float, compares: bool
    ) -> None:
        require_known("There is no strategy", strategy, STRATEGIES)
        self.core, self.space, self.unguided = core, space, unguided
        self.strategy = STRATEGIES[strategy](core, space)
        self.tickets: dict[int, Ticket] = {}
        self.journeys = self.strategy.journeys
        drawing = Drawing(core, space, self.strategy.menus, self.journeys)
        self.inquiry = Inquiry(core, space, drawing, self._open_experiment)
        self.agenda = Agenda(core, space, self.inquiry, self._open_experiment, self._ticket_of)
        self.ledger, self.findings = self.inquiry.ledger, self.inquiry.findings
        self.repeating, self.commissions = self.inquiry.repeating, self.inquiry.drawing.commissions
        self.inquiry.causes.comparing = Comparing(list(space.rule_numbers)) if compares else None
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

    def next(self) -> Candidate | None:
        """Attempts are capped by the core: each miss brings a pair nearer to its end."""
        core, space = self.core, self.space
        if core.seeds_opened < len(space.seeds) and self.inquiry.left:
            pair = core.seeds_opened * len(space.rules)
            ticket = core.open_seed(fingerprint(render(space.split(pair)[0], ())))
            return self.hold(ticket, Plan(pair, pair), own=True)
        self._order_situations()
        while self.first:
            if (number := self._open_experiment(self.first.pop(0))) is not None:
                return self.tickets[number].candidate
        if (number := self.agenda.next(is_dry=False)) is not None:
            return self.tickets[number].candidate
        # What is in flight may fail, and the last calls are kept for finding out why.
        left = self.inquiry.left
        if left < math.inf and left <= bool(self.tickets) * (
            self.agenda.owed() + 2 * len(self.tickets)
        ):
            return None
        candidate = self._blind_pair(is_dry=False) or self._search() or self._situation(is_dry=True)
        if (candidate := candidate or self._blind_pair(is_dry=True)) or self.tickets:
            return candidate
        number = self.agenda.next(is_dry=True)
        return None if number is None else self.tickets[number].candidate

    def _order_situations(self) -> None:
        if self.space.writers:
            left = self.inquiry.left
            self.commissions.order(left, len(self.tickets), left < math.inf and self.agenda.owed())

    def _situation(self, is_dry: bool) -> Candidate | None:
        """It is first sent as it was written, so that a failure needs no isolating."""
        while self.space.writers and (taken := self.commissions.take(is_dry)):
            pair, edit = taken
            plan = Plan(pair, pair, (edit,), step=isinstance(self.strategy, Mcts))
            if candidate := self._open(plan, pair // len(self.space.rules), guided=True):
                return candidate
        return None

    def _open_experiment(self, plan: Plan) -> int | None:
        seed = plan.pair // len(self.space.rules)
        if plan.purpose != "confirm":
            candidate = self._open(plan, seed, guided=True)
            return candidate.id if candidate else None
        # The core takes no case twice, so a repeat goes by its ticket.
        opened = self.core.open(seed, plan.pair, None, b"repeat %d" % self.core.issued, [])
        return opened and self.hold(opened[0], plan, own=False).id

    def _ticket_of(self, case: Case) -> int | None:
        return next((n for n, held in self.tickets.items() if held.candidate.case == case), None)

    def _search(self) -> Candidate | None:
        space = self.space
        # It is a share of all calls, of which experiments have taken some.
        calls, spent = self.core.issued, sum(self.agenda.spent.calls.values())
        share = 0 if self.inquiry.causes.comparing else self.unguided
        blind = bool(share) and space.rng.random() < share * calls / (calls - spent)
        if not blind and (written := self._situation(is_dry=False)):
            return written
        while plan := self._blind_plan() if blind else self._short_enough(self.strategy.plan()):
            seed = plan.pair // len(space.rules)
            if candidate := self._open(plan, seed, guided=not blind):
                if space.costly:
                    # Rounds of rewrites widen as nodes do: at 1, 8, 32, 128... variants.
                    self.asked[seed] += 1
                    space.want_rewrites(plan.pair, max(1, self.asked[seed].bit_length() // 2))
                return candidate
            if not blind:
                self._missed(plan)
            blind = False
        return None

    def _blind_pair(self, is_dry: bool) -> Candidate | None:
        """Two versions are compared on every rule, and on the seeds that fail unchanged too."""
        if not (comparing := self.inquiry.causes.comparing):
            return None
        space, agenda, spent = self.space, self.agenda, self.agenda.spent
        due = comparing.rules_to_measure() or comparing.rules_in_doubt(*agenda.directions())
        share = max(agenda.shares.blind * bool(due), self.unguided)
        if not (due if is_dry else agenda.is_blind_due(share)):
            return None
        rules = due or list(space.rule_numbers)
        for attempt in range(_BLIND_TRIES):
            seed, rule = (
                space.rng.choice(space.seeds),
                rules[(spent.blind + attempt // 4) % len(rules)],
            )
            pair = space.pair(seed.id, rule)
            if self.core.is_open(pair) or self.findings.fails_unchanged(seed.id, rule):
                plan = Plan(pair, pair, self.inquiry.drawing.blind(pair))
                if candidate := self._open(plan, space.seed_numbers[seed.id], guided=False):
                    spent.blind += 1
                    return candidate
        return None

    def _short_enough(self, plan: Plan | None) -> Plan | None:
        """The core sees no text, so a length that is known to fail is kept away from here."""
        too_long, space = self.inquiry.too_long, self.space
        if not (plan and too_long and isinstance(self.strategy, Mcts)):
            return plan
        seed, edits = space.split(plan.pair)[0], plan.edits
        if space.rng.random() < min(too_long[1], 0.97):
            while len(edits) > plan.prefix + 1 and len(render(seed, edits).text) >= too_long[0]:
                later = (e for e in edits[plan.prefix + 1 :])
                edits = without(edits, [max(later, key=lambda e: len(e.payload) - len(e.original))])
        step = min(plan.step, len(edits) - plan.prefix)
        return plan if edits == plan.edits else replace(plan, edits=edits, features=None, step=step)

    def _blind_plan(self) -> Plan | None:
        """An unbiased draw: from any pair, broken or not, and with no memory."""
        pair = self.core.draw(True)
        return None if pair is None else Plan(pair, pair, self.inquiry.drawing.blind(pair))

    def _missed(self, plan: Plan) -> None:
        space = self.space
        if space.costly and plan.node == plan.pair:
            space.want_rewrites(plan.pair, 1 + self.core.describe(plan.node)[1])
        if space.requests.awaited_for(space.split(plan.pair)[0].id):
            self.core.mark(plan.pair, "park")
        else:
            self.core.miss(plan.node)

    def _open(self, plan: Plan, seed: int, guided: bool) -> Candidate | None:
        if not plan.edits:
            return None
        try:
            case = render(self.space.seeds[seed], plan.edits)
        except InputError:
            # Each edit applies alone, but one that ignored its draft's base may not with others.
            return None
        rule = self.space.rules[plan.pair % len(self.space.rules)]
        # A call that no rule can judge is wasted.
        judges = self.space.rules if plan.purpose == "search" else [rule]
        if all(each.why_not(case) for each in judges):
            return None
        features = plan.features or self.space.names(plan.pair, plan.edits)
        step = None
        if plan.step:
            edits = plan.edits[plan.prefix : plan.prefix + plan.step]
            key = " ".join(f"{e.id} {e.end} {e.kind} {e.strength}" for e in edits)
            step = crc32(key.encode(errors="surrogatepass")), False
        opened = self.core.open(seed, plan.node, step, fingerprint(case), features)
        if opened is None:
            return None
        if own := guided and plan.purpose == "search":
            self.strategy.opened(plan, opened[1])
        self.commissions.opened(plan.edits)
        self._add_baseline(case, plan)
        candidate = Candidate(opened[0], case, plan.edits, rule.id, guided, plan.purpose)
        self.tickets[candidate.id] = Ticket(candidate, plan, own)
        return candidate

    def hold(self, ticket: int, plan: Plan, own: bool, guided: bool = True) -> Candidate:
        """Keeps the candidate for a ticket that the core has open."""
        seed, rule = self.space.split(plan.pair)
        self._add_baseline(case := render(seed, plan.edits), plan)
        candidate = Candidate(ticket, case, plan.edits, rule.id, guided, plan.purpose)
        self.tickets[ticket] = Ticket(candidate, plan, own)
        return candidate

    def _add_baseline(self, case: Case, plan: Plan) -> None:
        """So that a harness can `score` a rule that compares. The case is still only ours."""
        if (plan.edits or plan.purpose == "confirm") and not why_not_compared(case):
            replies = self.repeating.baselines.get(case.seed.id) or [_UNTOLD]
            object.__setattr__(case, "baselines", tuple(replies))

    def end(
        self,
        ticket: int,
        verdicts: Sequence[Verdict | None],
        reply: Reply | None,
        old: Outcome | None = None,
    ) -> None:
        """`verdicts` has a place for each rule. With none, the ticket is cancelled.

        With the `old` version's too, the search is steered to where only the new one fails.
        """
        is_taught = self.note(ticket, verdicts, reply, old)
        if old:
            verdicts = list(map(_unless_shared, verdicts, old[0]))
        scores = [
            (rule, v.score if v.signal is None else v.signal, v.status == "fail")
            for rule, v in enumerate(verdicts)
            if is_taught and v and v.status in ("pass", "fail")
        ]
        self.core.tell(ticket, scores)
        reply = reply if reply and reply.error is None else None
        aimed = self.tickets[ticket].plan.pair % len(self.space.rules)
        result = next(((score, failed) for rule, score, failed in scores if rule == aimed), None)
        self.ended(ticket, result, reply, verdicts[aimed] if result else None)

    def note(
        self,
        ticket: int,
        verdicts: Sequence[Verdict | None],
        reply: Reply | None,
        old: Outcome | None = None,
    ) -> bool:
        """Enters a result in the ledger, and says if it is familiar, before the core is told.

        False for a repeat, from which the effect model is to learn nothing.
        """
        held, space = self.tickets[ticket], self.space
        sent, number = held.candidate, held.plan.pair // len(space.rules)
        given = self._by_rule(verdicts)
        said = reply or (_NO_REPLY if verdicts else _CANCELLED)
        if self.counts:
            self.counts.add(sent.case.seed, sent.edits, said, given, not sent.guided)
        key = f"{sent.purpose if sent.guided else 'unguided'}/{ticket}"
        key = key if sent.edits or sent.purpose == "confirm" else f"seed/{number}/0"
        # A repeat stands for its example, whatever the app makes of it this time.
        edits = sent.edits if sent.purpose == "confirm" else made(sent.edits, said)
        told = Evaluation(key, space.seeds[number], edits, said, given, self.clock(ticket))
        if old:
            before = replace(told, verdicts=self._by_rule(old[0]), reply=old[1] or _NO_REPLY)
            told = replace(told, old=before)
            is_fix = any(map(told.is_fixed, given)) and sent.purpose != "search"
            self.agenda.spent.on_fixes += is_fix
        if verdicts and sent.purpose != "confirm":
            self._note_calls(told)
        if reply and space.writers:
            self.commissions.told(sent.case, sent.edits, given, reply)
        case = sent.case if len(edits) == len(sent.edits) else told.case
        is_new = self.inquiry.told(ticket, told, case, has_reply=reply is not None)
        self.journeys.varies |= self.repeating.standing.noisy
        if told.outcome == "fail" and not (is_new and sent.purpose == "search"):
            self.core.familiar(ticket)
        if told.purpose == "seed" and self.repeating.repeats:
            self._retire_for(told, sent.case)
        return sent.purpose != "confirm"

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

    def _note_calls(self, told: Evaluation) -> None:
        space = self.space
        if space.strikers and not (case := told.case).tool_faults:
            calls = [step.call for step in steps_in(case, told.reply) if step.own]
            for shelf, edits in space.faults_for(space.seed_numbers[told.seed.id], calls):
                self.supply(shelf, edits)
        self.note_state(told)

    def note_state(self, told: Evaluation) -> None:
        """A rule that the seed itself breaks is broken in every state, and holds up none."""
        space, seed = self.space, told.seed.id
        if (space.strikers or space.turners) and told.reply.error is None:
            rules = (r for r in told.verdicts if r in space.rule_numbers)
            broken = (space.pair(seed, rule) for rule in rules if told.status(rule) == "fail")
            self.journeys.saw(told, not told.edits or all(map(self.core.is_retired, broken)))

    def recall(self, told: Evaluation) -> None:
        """Takes a result from a run's file."""
        if told.purpose != "confirm":
            self.note_state(told := replace(told, edits=made(told.edits, told.reply)))
        self.inquiry.recall(told)

    def ended(
        self,
        ticket: int,
        result: tuple[float | None, bool] | None,
        reply: Reply | None = None,
        verdict: Verdict | None = None,
    ) -> None:
        """What follows once the core has been told. `result` is that of the aimed rule."""
        held = self.tickets.pop(ticket)
        plan, space, sent = held.plan, self.space, held.candidate
        if reply and space.costly and space.turners:
            space.requests.remember(space.played(plan.pair, plan.edits), reply)
        if result is None:
            return
        score, failed = result
        score = float(not failed) if score is None else score
        if held.own:
            self.strategy.told(plan, score, failed)
        if space.costly:
            space.requests.history[sent.seed_id, sent.rule].append((sent.text, score))
        if reply and space.costly and not failed:
            self._follow(plan, score, reply, verdict)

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
            self.inquiry.has_news = True
            self._order_situations()
        else:
            self.strategy.supplied(seed, edits)
        if self.supplies is not None:
            self.supplies.append((shelf, edits))
        self.wake(seed)

    def wake(self, seed: int) -> None:
        for rule in range(len(self.space.rules)):
            self.core.mark(seed * len(self.space.rules) + rule, "wake")
