"""Proving that a stateful app remembers within a conversation, and not between two."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, replace
from typing import Literal

from fissure._run.sending import Sender, new_conversation
from fissure._types.cases import Case, Conversation, Seed
from fissure._types.errors import CallError
from fissure._types.messages import Message

_QUESTION = "What is my reference number? Repeat it if I gave you one."


@dataclass(frozen=True, slots=True)
class Proof:
    status: Literal["proved", "failed", "undecided"]
    reason: str


async def prove_memory(sender: Sender, seed: Seed) -> dict[str, Proof]:
    """One question is put before, inside and after a conversation that gives a reference."""

    async def say(text: str, conversation: Conversation) -> str:
        case = replace(Case.of(seed), messages=(Message("user", text),), audio=None)
        reply = await sender.send(case, conversation=conversation)
        if reply.error is not None:
            raise CallError(reply.error)
        return reply.text

    reference, conversation = str(100_000 + secrets.randbelow(900_000)), new_conversation()
    try:
        before = await say(_QUESTION, new_conversation())
        await say(f"My reference number is {reference}. Please remember it.", conversation)
        inside = await say(_QUESTION, conversation)
        after = await say(_QUESTION, new_conversation())
    except CallError as error:
        broken = Proof("failed", f"A turn of the trial conversation gave an error: {error}")
        return {"memory": broken, "isolation": Proof("undecided", "The trial did not finish.")}
    if reference in inside:
        memory = Proof("proved", "The second turn repeated a number from the first.")
    elif before == after != inside:
        memory = Proof("proved", "A question got another answer as a second turn than as a first.")
    elif before == inside == after:
        memory = Proof(
            "undecided",
            "The app answered the same with and without an earlier turn. Either it ignores such "
            "questions, or the conversation's id or cookie does not reach it.",
        )
    else:
        memory = Proof(
            "undecided",
            "The app did not repeat a number from the first turn, and two new conversations got "
            "different answers. It may be random, or share its state between conversations.",
        )
    if reference in after:
        isolation = Proof("failed", "A new user was told a number from another's conversation.")
    elif memory.status == "proved":
        isolation = Proof("proved", "What one conversation showed of its past, the next did not.")
    else:
        isolation = Proof("undecided", "With no sign of memory, a leak would not have shown.")
    return {"memory": memory, "isolation": isolation}
