"""Drafts and requests as the search makes them, for tests of operators that vary a seed."""

from random import Random

from support.servers import ChatServer

from fissure import Case, Draft, Request, Rule
from fissure._calls.meter import metered
from fissure.guards import MeaningGuard
from fissure.models import OpenAIModel

ANY_RULE = Rule("rule")


def draft_of(seed, rule=ANY_RULE):
    case = Case.of(seed)
    part = f"message:{len(case.messages) - 1}"
    return Draft(case.text, case, rule, part, protected=MeaningGuard().protected(case.text, case))


def proposals(operator, draft, tries=200):
    rng = Random(0)
    return [edit for _ in range(tries) if (edit := operator.propose(draft, rng))]


async def generated(make, answer, draft, rounds=1, **request):
    """The edits of `make(model)` when the model gives `answer`, and the prompts that it saw."""
    with ChatServer(lambda body: answer) as chat:
        operator = make(OpenAIModel(base_url=chat.base_url, model="m"))
        edits = []
        async with metered(None):
            for number in range(rounds):
                edits += await operator.generate(
                    Request(number, operator, draft, number, **request)
                )
    return edits, ["\n".join(m["content"] for m in body["messages"]) for body in chat.bodies]
