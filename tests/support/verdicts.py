"""One rule's verdict on one reply, through the same scoring that a run uses."""

import asyncio
from dataclasses import replace

from fissure._types.cases import Case, Message, Reply
from fissure.rules import rule_for, score


def verdict(check, reply, *, fields=None, baselines=(), text="Wher is my card?", **rule):
    case = replace(
        Case.of({"input": "Where is my card?", **(fields or {})}),
        messages=(Message("user", text),),
        baselines=tuple(map(Reply.of, baselines)),
    )
    return asyncio.run(score([rule_for(check, id="r", **rule)], case, Reply.of(reply)))["r"]
