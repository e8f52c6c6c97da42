"""A customer's conversation for a harness, which makes one call for each candidate.

Each reply that is told brings the conversation's next turn as a new candidate, until the customer
has no more to say or a rule fails. Only then does the search hear of it, as of one case.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fissure._types.cases import Message, Reply
from fissure._types.customers import Customer
from fissure._types.edits import Candidate
from fissure._types.rules import Rule, Verdict
from fissure._types.traces import said_by

# A later turn's id is its first's, plus a multiple of this.
TURN = 2**32


def continued(first: Candidate, messages: Sequence[Message]) -> Candidate:
    """The turn that ends these messages. What the app said in them counts as its own."""
    opening, added = first.case.messages, len(messages) - len(first.case.messages)
    replies = (
        m if m.reply else said_by(Reply(m.content, tool_calls=m.tool_calls)) for m in messages
    )
    own = (
        m if m.role == "user" or m in opening else r for m, r in zip(messages, replies, strict=True)
    )
    case = replace(first.case, messages=tuple(own), improvised=added)
    return replace(first, id=first.id + TURN * case.turns, case=case)


def unroll(
    first: Candidate,
    turn: Candidate,
    rules: Sequence[Rule],
    verdicts: list[Verdict | None],
    reply: Reply,
) -> Candidate | Reply:
    """The next turn, or the reply of the whole conversation.

    An answer is expected only at the end, so until then such rules' `verdicts` are taken out.
    """
    customer, played = (
        Customer(first.case),
        (*(reply.history or turn.case.messages), said_by(reply)),
    )
    turns, said = 0, None
    for message in played:
        turns += message.role == "user"
        if message.role == "assistant" and turns >= first.case.turns:
            said = customer.hear(message)
    if said:
        verdicts[:] = (
            None if r.expects_an_answer else v for r, v in zip(rules, verdicts, strict=True)
        )
        if not any(verdict and verdict.status == "fail" for verdict in verdicts):
            return continued(first, (*played, customer.message(said.text)))
    *earlier, (places, _) = customer.journey
    return replace(reply, history=played[:-1], journey=(*earlier, (places, "")))
