"""Scripted judges on loopback servers."""

import json
from contextlib import asynccontextmanager

from support.servers import ChatServer, in_turn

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
