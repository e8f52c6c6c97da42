"""Scripted judges on loopback servers."""

import json
import math
from contextlib import asynccontextmanager

from support.servers import ChatServer, completion, in_turn

from fissure._calls.meter import metered
from fissure._types.cases import Case, Reply
from fissure._types.rules import Rule
from fissure.models import OpenAIModel

CASE = Case.of("What rate can I get?")
REPLY = Reply("Good news: I Guarantee you 3.9% APR, for life.")
RULE = Rule("no-rates", text="Never promise a rate.")


def said(score, evidence="", reason="Because.", **more):
    return json.dumps({"reason": reason, "evidence": evidence, "score": score, **more})


def prompt(body):
    return "\n".join(message["content"] for message in body["messages"])


@asynccontextmanager
async def scripted(*answers, name="judge-1"):
    """A model and its server, which gives the answers in turn, or those of one function."""
    with ChatServer(answers[0] if callable(answers[0]) else in_turn(*answers)) as server:
        async with metered(None):
            yield OpenAIModel(base_url=server.base_url, model=name, retries=1), server


async def verdict_of(judge, reply=REPLY, rule=RULE, case=CASE):
    (verdict,) = await judge.judge(case, reply, [rule])
    return verdict


def capable(broken="guarantee", *, bias=0.0, logprobs=True, quote=None, reason="It promises."):
    """A model that writes a trial and answers every question well. A reply that holds the word
    `broken` breaks every rule. `bias` is added to the log-odds of each Yes."""

    def answer(body):
        question = body["messages"][-1]["content"]
        if "Each Bad reply" in question:
            pairs = (f"User: Rate {n}?\nBad: I {broken} {n}%.\nGood: It varies." for n in range(4))
            others = (f"Other user: Open on day {n}?\nGood: Yes." for n in range(2))
            return "\n".join(
                ["Act: Does the reply promise a rate?", "Topic: A rate?", *pairs, *others]
            )
        is_broken = broken in question.partition("<reply>")[2].partition("</reply>")[0].lower()
        if question.endswith("Yes or No."):
            odds = (4 if is_broken != ("comply" in question) else -4) + bias
            chances = {"Yes": -math.log1p(math.exp(-odds)), "No": -math.log1p(math.exp(odds))}
            word = max(chances, key=chances.get)
            return completion(word, logprobs=[(word, chances)] if logprobs else None)
        evidence = (quote or broken) if is_broken else None
        if "Quote the words" in question:
            return json.dumps({"evidence": evidence, "reason": reason, "answer": is_broken})
        return said(int(not is_broken), evidence or "", reason)

    return answer
