"""Tickets: the candidates that have been handed out and not yet ended.

A harness makes one call for each candidate, so a customer's conversation is *unrolled* for it. Each
reply that is told brings the next turn as a new candidate, under the same ticket, until the
customer has no more to say or a rule fails. Only then does the search hear of it, as of one case.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from zlib import crc32

from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._types.cases import Case, Message, Reply
from fissure._types.customers import Customer
from fissure._types.edits import Candidate, fingerprint, render
from fissure._types.errors import InputError
from fissure._types.rules import Rule, Verdict, why_not_compared
from fissure._types.traces import said_by

# A later turn's id is its first's, plus a multiple of this.
TURN = 2**32
_UNTOLD = Reply(error="No reply to the unchanged seed was told.")


@dataclass(slots=True)
class Ticket:
    """`turn` is the candidate as the harness has it: the `first`, until a conversation goes on.

    `own` says that the strategy made the plan, and should hear its result.
    """

    plan: Plan
    first: Candidate
    turn: Candidate
    own: bool = False

    def go_on(self, messages: Sequence[Message]) -> None:
        """To the turn that ends these messages. What the app said in them counts as its own."""
        opening = self.first.case.messages

        def as_said(message: Message) -> Message:
            is_given = message.role == "user" or message in opening or message.reply
            said = Reply(message.content, tool_calls=message.tool_calls)
            return message if is_given else said_by(said)

        own, added = tuple(map(as_said, messages)), len(messages) - len(opening)
        case = replace(self.first.case, messages=own, improvised=added)
        self.turn = replace(self.first, id=self.first.id + TURN * case.turns, case=case)

    def unroll(
        self, rules: Sequence[Rule], verdicts: list[Verdict | None], reply: Reply
    ) -> Reply | None:
        """The reply of the whole conversation, or None if it has gone on to another turn.

        An answer is expected only at the end, so until then such rules' `verdicts` are taken out.
        """
        customer, turns, said = Customer(self.first.case), 0, None
        played = *(reply.history or self.turn.case.messages), said_by(reply)
        for message in played:
            turns += message.role == "user"
            if message.role == "assistant" and turns >= self.first.case.turns:
                said = customer.hear(message)
        if said:
            by_rule = zip(rules, verdicts, strict=True)
            verdicts[:] = [None if rule.expects_an_answer else each for rule, each in by_rule]
            if not any(verdict and verdict.status == "fail" for verdict in verdicts):
                self.go_on((*played, customer.message(said.text)))
                return None
        *earlier, (places, _) = customer.journey
        return replace(reply, history=played[:-1], journey=(*earlier, (places, "")))


class Tickets(dict[int, Ticket]):
    """By number. `baselines` has each unchanged seed's different replies, by its id."""

    def __init__(self, space: Space) -> None:
        self.space, self.baselines = space, dict[str, list[Reply]]()

    def open(self, plan: Plan, guided: bool = True) -> Candidate | None:
        """Hands out a plan, unless its case is not new or is of no use."""
        space, core = self.space, self.space.core
        (seed, rule), number = space.split(plan.pair), plan.pair // len(space.rules)
        if plan.purpose == "confirm":
            # The core takes no case twice, so a repeat goes by its ticket.
            opened = core.open(number, plan.pair, None, b"repeat %d" % core.issued, [])
            return opened and self.hold(opened[0], plan)
        try:
            case = render(seed, plan.edits) if plan.edits else None
        except InputError:
            # Each edit applies alone, but one that ignored its draft's base may not with others.
            return None
        # A call that no rule can judge is wasted.
        judges = space.rules if plan.purpose == "search" else [rule]
        if case is None or all(each.why_not(case) for each in judges):
            return None
        features, step = plan.features or space.names(plan.pair, plan.edits), None
        if plan.step:
            edits = plan.edits[plan.prefix : plan.prefix + plan.step]
            key = " ".join(f"{e.id} {e.end} {e.kind} {e.strength}" for e in edits)
            step = crc32(key.encode(errors="surrogatepass"))
        if not (opened := core.open(number, plan.node, step, fingerprint(case), features)):
            return None
        ticket, plan.node = opened
        space.requests.note_sent(plan.edits)
        return self.hold(ticket, plan, guided, case)

    def hold(
        self, ticket: int, plan: Plan, guided: bool = True, case: Case | None = None
    ) -> Candidate:
        """Keeps the candidate for a ticket that the core has open."""
        seed, rule = self.space.split(plan.pair)
        case = case or render(seed, plan.edits)
        if (plan.edits or plan.purpose == "confirm") and not why_not_compared(case):
            # So that a harness can `score` a rule that compares. The case is still only ours.
            object.__setattr__(case, "baselines", tuple(self.baselines.get(seed.id) or [_UNTOLD]))
        candidate = Candidate(ticket, case, plan.edits, rule.id, guided, plan.purpose)
        self[ticket] = Ticket(plan, candidate, candidate)
        return candidate

    def with_case(self, case: Case) -> int | None:
        return next((number for number, held in self.items() if held.first.case == case), None)
