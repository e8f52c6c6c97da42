"""Tickets: turning a strategy's plans into candidates, and their results into learning.

`ask` opens a ticket for each candidate, and one `tell` or `cancel` ends it, in any order. Each seed
comes first unchanged, and its variants wait until that ticket ends. Open tickets count as effort,
which spreads parallel asks, and never as value. A cancelled ticket teaches nothing.

An empty `ask` means that the search is waiting for results or requests, unless `exhausted` is true.
Attempts that make nothing new are capped, so a small space ends. `exhausted` therefore means that
many draws in a row found nothing new, and is no proof that every case was tried.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from zlib import crc32

from fissure._core import Core
from fissure._search.baselines import Blind, GptFuzz, Greedy, Single, Uct
from fissure._search.bounding import Bounding
from fissure._search.costly import Shelf
from fissure._search.counting import Counts
from fissure._search.failures import Failures
from fissure._search.isolating import Isolating
from fissure._search.mcts import Mcts
from fissure._search.repeating import Repeating
from fissure._search.space import Space
from fissure._search.spreading import Spreading
from fissure._search.strategy import Plan, Strategy
from fissure._types.cases import Case, Reply
from fissure._types.causes import Cause
from fissure._types.edits import Candidate, Edits, fingerprint, render, without
from fissure._types.errors import InputError, require_known
from fissure._types.findings import Evaluation, Finding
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
_UNTOLD = Reply(error="No reply to the unchanged seed was told.")
_NO_REPLY, _CANCELLED = Reply(), Reply(error="The harness cancelled it.")
# Room for 5,000 short results, or fewer long ones.
_AN_EVALUATION, _LOGGED_CHARACTERS = 2_000, 10_000_000


@dataclass(slots=True)
class Ticket:
    """`own` says that the strategy made the plan, and should hear its result."""

    candidate: Candidate
    plan: Plan
    own: bool


class Engine:
    def __init__(self, core: Core, space: Space, strategy: str, unguided: float) -> None:
        require_known("There is no strategy", strategy, STRATEGIES)
        self.core, self.space, self.unguided = core, space, unguided
        self.strategy = STRATEGIES[strategy](core, space)
        self.tickets: dict[int, Ticket] = {}
        self.failures = Failures(core, space)
        self.isolating = Isolating(core, space, self.failures)
        self.bounding = Bounding(core, space, self.failures)
        self.spreading = Spreading(core, space, self.failures)
        self.baselines: dict[str, Reply] = {}
        self.repeating = Repeating(core, space, self.failures, self.baselines)
        # The counts and the first results, for `save_run`. A run has its file instead.
        self.keeps_results = True
        self.counts, self.logged, self._room = Counts({}), list[Evaluation](), _LOGGED_CHARACTERS
        # Kept only where there are costly operators: variants asked for each seed, and each
        # pair's lowest passing score.
        self.asked: Counter[int] = Counter()
        self.nearest: dict[int, float] = {}
        # Supplies since the journal was last taken, once someone takes it.
        self.supplies: list[tuple[Shelf, Edits]] | None = None
        self.steps_taken, self.results_taken, self.has_journal = 0, 0, False

    def next(self) -> Candidate | None:
        """Attempts are capped by the core: each miss brings a pair nearer to its end."""
        core, space = self.core, self.space
        if core.seeds_opened < len(space.seeds):
            pair = core.seeds_opened * len(space.rules)
            ticket = core.open_seed(fingerprint(render(space.split(pair)[0], ())))
            return self.hold(ticket, Plan(pair, pair), own=True)
        candidate = self._repeat(False) or self._isolate() or self._spread() or self._search()
        return candidate or self._repeat(is_dry=not self.tickets)

    def _repeat(self, is_dry: bool) -> Candidate | None:
        if not self.repeating.has_work or not (trial := self.repeating.trial(is_dry)):
            return None
        name, plan = trial
        # The core takes no case twice, so a repeat goes by its ticket. It learns nothing from one.
        digest = b"repeat %d" % self.core.issued  # No case has this fingerprint.
        opened = self.core.open(plan.pair // len(self.space.rules), plan.pair, None, digest, [])
        assert opened is not None
        check = self.repeating.checks[name]
        check.out[check.key] = opened[0]
        return self.hold(opened[0], plan, own=False)

    def _search(self) -> Candidate | None:
        space = self.space
        blind = bool(self.unguided) and space.rng.random() < self.unguided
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

    def _isolate(self) -> Candidate | None:
        for checking in (self.isolating, self.bounding):
            while plan := checking.trial():
                seed = plan.pair // len(self.space.rules)
                if candidate := self._open(plan, seed, guided=True):
                    checking.opened(plan, candidate.id)
                    return candidate
                case, out = render(self.space.seeds[seed], plan.edits), self.tickets.items()
                checking.opened(plan, next((n for n, t in out if t.candidate.case == case), None))
        return None

    def has_checks(self) -> bool:
        return bool(self.isolating.trial() or self.bounding.trial() or self.repeating.has_work)

    def _spread(self) -> Candidate | None:
        for pair, cause, example in self.spreading.due():
            edits = self.strategy.spread(pair, cause, example.edits)
            plan, seed = Plan(pair, pair, edits, purpose="spread"), pair // len(self.space.rules)
            if Cause((cause,)).matches(self.space.seeds[seed], edits) and (
                candidate := self._open(plan, seed, guided=True)
            ):
                self.failures.known.spread_calls += 1
                return candidate
        return None

    def _short_enough(self, plan: Plan | None) -> Plan | None:
        """The core sees no text, so a length that is known to fail is kept away from here."""
        too_long, space = self.failures.known.too_long, self.space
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
        pair, space = self.core.draw(True), self.space
        if pair is None:
            return None
        # Half are kept honest, so that each mode gets a rate of its own.
        honest = space.rng.random() < 0.5
        turns = space.next_turns(pair, (), 1) if space.can_turn(pair, ()) else []
        start = tuple(move.edit for move in turns if not honest or move.edit.mode == "fuzz")
        return Plan(pair, pair, space.stack(pair, start, space.max_edits, honest))

    def _missed(self, plan: Plan) -> None:
        space = self.space
        if space.costly and plan.node == plan.pair:
            rounds = 1 + self.core.describe(plan.node)[1]
            space.want_rewrites(plan.pair, rounds, least=rounds)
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
            step = crc32(key.encode(errors="surrogatepass")), plan.last
        opened = self.core.open(seed, plan.node, step, fingerprint(case), features)
        if opened is None:
            return None
        if own := guided and plan.purpose == "search":
            self.strategy.opened(plan, opened[1])
        self._add_baseline(case, plan.edits)
        candidate = Candidate(opened[0], case, plan.edits, rule.id, guided, plan.purpose)
        self.tickets[candidate.id] = Ticket(candidate, plan, own)
        return candidate

    def hold(self, ticket: int, plan: Plan, own: bool, guided: bool = True) -> Candidate:
        """Keeps the candidate for a ticket that the core has open."""
        seed, rule = self.space.split(plan.pair)
        self._add_baseline(case := render(seed, plan.edits), plan.edits)
        candidate = Candidate(ticket, case, plan.edits, rule.id, guided, plan.purpose)
        self.tickets[ticket] = Ticket(candidate, plan, own)
        return candidate

    def _add_baseline(self, case: Case, edits: Edits) -> None:
        """So that a harness can `score` a rule that compares. The case is still only ours."""
        if edits and not why_not_compared(case):
            object.__setattr__(case, "baselines", (self.baselines.get(case.seed.id, _UNTOLD),))

    def end(self, ticket: int, verdicts: Sequence[Verdict | None], reply: Reply | None) -> None:
        """`verdicts` has a place for each rule. With none, the ticket is cancelled."""
        scores = [
            (rule, v.score if v.signal is None else v.signal, v.status == "fail")
            for rule, v in enumerate(verdicts)
            if v and v.status in ("pass", "fail")
        ]
        if not self.note(ticket, verdicts, reply):
            scores = []
        self.core.tell(ticket, scores)
        reply = reply if reply and reply.error is None else None
        aimed = self.tickets[ticket].plan.pair % len(self.space.rules)
        result = next(((score, failed) for rule, score, failed in scores if rule == aimed), None)
        self.ended(ticket, result, reply, verdicts[aimed] if result else None)

    def note(self, ticket: int, verdicts: Sequence[Verdict | None], reply: Reply | None) -> bool:
        """Keeps a result's failures, and says if they are familiar, before the core is told.

        False for a repeat, from which the search is to learn nothing.
        """
        sent, failures, rules = self.tickets[ticket].candidate, self.failures, self.space.rules
        given = {
            rule.id: verdict for rule, verdict in zip(rules, verdicts, strict=False) if verdict
        }
        if self.keeps_results or sent.purpose == "confirm":
            self._count(sent, given, reply or (_NO_REPLY if verdicts else _CANCELLED))
        if reply and not sent.edits:
            self.baselines.setdefault(sent.seed_id, reply)
        if sent.purpose == "confirm":
            return False
        if reply and (self.space.strikers or self.space.turners):
            self._note_calls(self.tickets[ticket], reply, given)
        found: dict[str, Finding | None] = {}
        for rule, verdict in zip(rules, verdicts, strict=False):
            if verdict and verdict.status == "fail":
                seed = self.space.seeds[self.space.seed_numbers[sent.seed_id]]
                failure = Evaluation("", seed, sent.edits, reply or Reply(), given, ticket + 1)
                baseline = self.baselines.get(seed.id)
                found[rule.id] = Finding.of(failure, rule, rules=rules, baseline=baseline)
            elif verdict and verdict.status != "unscored":
                found[rule.id] = None
                if verdict.status == "pass":
                    failures.note_pass(rule.id, len(sent.text))
                    self.bounding.doubt(sent, rule.id)
        failures.remember(sent, found)
        isolated = self.isolating.told(ticket, found) | self.bounding.told(ticket, found)
        news = [
            failures.keep(each) for rule, each in found.items() if each and rule not in isolated
        ]
        if (
            failures.isolates
            and any(found.values())
            and not (sent.purpose == "search" and any(news))
        ):
            self.core.familiar(ticket)
        if self.repeating.repeats:
            self._as_a_run_would(sent, given, found)
        return True

    def _count(self, sent: Candidate, verdicts: dict[str, Verdict], reply: Reply) -> None:
        self.counts.add(sent.case.seed, sent.edits, reply, verdicts, not sent.guided)
        if sent.purpose == "confirm" or self._room > 0 or not sent.edits:
            number = self.space.seed_numbers[sent.seed_id]
            key = f"{sent.purpose if sent.guided else 'unguided'}/{sent.id}"
            key = key if sent.edits or sent.purpose == "confirm" else f"seed/{number}/0"
            told = Evaluation(
                key, self.space.seeds[number], sent.edits, reply, verdicts, sent.id + 1
            )
            self.repeating.told(sent.id, told)
            self.log(told)

    def log(self, told: Evaluation) -> None:
        """The seeds' results, and others while there is room, less the bulky parts of a reply."""
        if self._room > 0 or told.purpose == "seed":
            reply = told.reply
            if reply.data is not None or reply.audio or reply.tokens:
                told = replace(told, reply=replace(reply, data=None, audio=None, tokens=()))
            self.logged.append(told)
            self._room -= (
                _AN_EVALUATION + len(reply.text) + sum(len(d.text) for d in reply.documents)
            )

    def _as_a_run_would(
        self, sent: Candidate, verdicts: Mapping[str, Verdict], found: Mapping[str, Finding | None]
    ) -> None:
        """Variants show nothing about a rule that the seed breaks, or that it has no field for."""
        rules = self.space.rules
        for rule in rules if not sent.edits else ():
            status = verdicts[rule.id].status if rule.id in verdicts else None
            idle = rule.traits.seed_field and status == "not_applicable" and len(rules) > 1
            if status in (None, "unscored"):
                self.repeating.standing.unscored.append(self.space.pair(sent.seed_id, rule.id))
            elif status == "fail" or (idle and not rule.why_not(sent.case)):
                self.core.mark(self.space.pair(sent.seed_id, rule.id), "retire")
        for finding in filter(None, found.values()) if sent.purpose == "search" else ():
            self.repeating.suspect(finding)

    def _note_calls(self, ticket: Ticket, reply: Reply, verdicts: Mapping[str, Verdict]) -> None:
        sent, space = ticket.candidate, self.space
        calls = [step.call for step in steps_in(sent.case, reply) if step.own]
        if not sent.case.tool_faults:
            for shelf, edits in space.faults_for(space.seed_numbers[sent.seed_id], calls):
                self.supply(shelf, edits)
        # A rule that the seed itself breaks is broken in every state.
        broken = (space.pair(sent.seed_id, r) for r, v in verdicts.items() if v.status == "fail")
        if reply.error is None and (not sent.edits or all(map(self.core.is_retired, broken))):
            self.strategy.saw(ticket.plan, calls)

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
        if score > self.nearest.get(plan.pair, 1.0) or any(e.action == "turn" for e in plan.edits):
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
        self.strategy.supplied(seed, edits)
        if self.supplies is not None:
            self.supplies.append((shelf, edits))
        self.wake(seed)

    def wake(self, seed: int) -> None:
        for rule in range(len(self.space.rules)):
            self.core.mark(seed * len(self.space.rules) + rule, "wake")
