"""A user's own function as a judge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fissure._types.cases import Case
from fissure._types.replies import Reply
from fissure._types.rules import Rule, Verdict
from fissure.rules._function import DEFAULT_TIMEOUT, Function, checked
from fissure.rules._scoring import own_verdict


@dataclass(frozen=True, slots=True)
class FunctionJudge:
    """Asks a function about one rule at a time. Its results are read as a check's are."""

    ask: Function

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        return [await own_verdict(self.ask(case, reply, rule), rule) for rule in rules]


def function_judge(*, call: Callable[..., Any], timeout: float = DEFAULT_TIMEOUT) -> FunctionJudge:
    """A judge from `call(case, reply, rule)`, which returns a bool, a score or a Verdict."""
    return FunctionJudge(checked(call, timeout, "judge", ("case", "reply", "rule")))
