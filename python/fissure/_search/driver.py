"""The one loop around ask and tell, for the runner, the benchmarks and other harnesses' tasks.

Its callers only decide when to send.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

import anyio

from fissure._search.costly import serve
from fissure._search.search import Search, leave_reporting
from fissure._search.telling import Verdicts
from fissure._types.cases import Reply
from fissure._types.drafts import Request, RewriteGuard
from fissure._types.edits import Candidate, Edit
from fissure._types.errors import Stop
from fissure._types.findings import Evaluation
from fissure._types.secrets import described


class Driver:
    """`backlog` holds candidates to hand out before any new one, such as those left by a stop."""

    def __init__(self, search: Search, rewrite_guard: RewriteGuard | None = None) -> None:
        self.search, self._rewrite_guard = search, rewrite_guard
        self.backlog = search.pending
        leave_reporting(search)
        self._unserved: list[Request] = []
        self._faults: dict[str, str] = {}

    @property
    def faults(self) -> dict[str, str]:
        """The last error of each operator that raised, cheap or costly."""
        proposals = self.search.proposals.items()
        return {name: each.fault for name, each in proposals if each.fault} | self._faults

    def take(self, count: int = 1) -> list[Candidate]:
        taken, self.backlog = self.backlog[:count], self.backlog[count:]
        return taken + self.search.ask(count - len(taken))

    def end(
        self,
        candidate: Candidate,
        verdicts: Verdicts | None,
        reply: Reply | None = None,
        old: Evaluation | None = None,
    ) -> None:
        """With no verdicts it is cancelled."""
        if verdicts is None:
            self.search.cancel(candidate)
        else:
            before = {"verdicts": old.verdicts, "reply": old.reply} if old else None
            self.search.tell(candidate, verdicts=verdicts, reply=reply, old=before)

    def requests(self) -> list[Request]:
        requests, self._unserved = [*self._unserved, *self.search.requests()], []
        return requests

    async def serve(self, request: Request) -> int | None:
        """How many edits passed the guard, or None if the operator failed."""
        edits: list[Edit] | None = None
        try:
            edits = await serve(request, self._rewrite_guard)
        except Stop:
            self._unserved.append(request)
            raise
        except Exception as error:
            self._faults[request.operator.name] = described(error)
        kept = self.search.supply(request, edits or [])
        return None if edits is None else kept

    def play(
        self, answer: Callable[[Candidate], Verdicts], in_flight: int = 1
    ) -> Iterator[Candidate]:
        """For an app in this process. Each candidate is yielded, and then answered."""
        waiting = deque(self.take(in_flight))
        while waiting:
            yield (candidate := waiting.popleft())
            self.end(candidate, answer(candidate))
            for request in self.requests():
                anyio.run(self.serve, request)
            waiting += self.take(in_flight - len(waiting))


def passes(candidate: Candidate) -> Verdicts:
    """An answer for looking at variants without any call."""
    return {candidate.rule: True}
