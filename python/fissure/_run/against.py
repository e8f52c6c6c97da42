"""A run against an older target: its part in each case, and what keeps the two from being compared.

The old target has an evaluator of its own, and its rows have the same keys in a table of their
own. So each of its calls is paid for once too, and a resume needs nothing more.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from fissure._calls.fanout import together
from fissure._run.evaluator import Answered, Evaluator
from fissure._run.runfile import OLD_TABLE, TABLE
from fissure._search.comparing import SUSPECTED
from fissure._stats.sequential import Pairs, e_value_paired
from fissure._types.cases import Reply, Seed
from fissure._types.edits import Edits
from fissure._types.errors import EndpointStopped
from fissure._types.findings import Evaluation

_OLD = "The old target"


class Both:
    """Sends a case to the target, and to the old one if there is one."""

    def __init__(self, new: Evaluator) -> None:
        job, self._new = new.job.of_old(), new
        self.old = Evaluator(job, new.record, OLD_TABLE, _OLD) if job else None

    async def send(self, key: str, seed: Seed, edits: Edits) -> list[Answered]:
        """The new version's answer is first."""
        if not (old := self.old):
            return [await self._new.send(key, seed, edits)]
        old.rules = self._new.rules
        return await together(
            partial(each, key, seed, edits) for each in (self._new.send, self._send_old)
        )

    async def _send_old(self, key: str, seed: Seed, edits: Edits) -> Answered:
        assert self.old
        try:
            if edits and any(rule.traits.compares for rule in self.old.rules):
                await self.old.baseline(seed)
            return await self.old.send(key, seed, edits)
        except EndpointStopped as stop:
            raise EndpointStopped(f"{_OLD} has stopped: {stop}") from None

    async def judge(self, new: Answered, *old: Answered) -> Evaluation:
        """The old reply goes first, so a finished row has both. Like replies are judged once."""
        if not self.old:
            return await self._new.judge(new)
        before = await self.old.judge(old[0])
        is_alike = _said(before.reply) == _said(new.evaluation.reply) and not before.reply.error
        judged = (rule.id for rule in self._new.rules if is_alike and rule.check is None)
        known = {id_: before.verdicts[id_] for id_ in judged if before.status(id_) != "unscored"}
        return replace(await self._new.judge(new, given=known), old=before)

    async def check_alive(self) -> None:
        await self._new.check_alive()
        if self.old:
            await self.old.check_alive()

    def _unpaired(self) -> Pairs:
        """The cases that gave an error on one version alone, or on both."""
        query = f"""
            SELECT total(a > b), total(a < b), total(a AND b), count(*) FROM (
                SELECT new.outcome = 'error' AS a, old.outcome IN ('error', 'unscored') AS b
                FROM {TABLE} AS new JOIN {OLD_TABLE} AS old USING (key)
                WHERE new.outcome IS NOT NULL AND key NOT GLOB 'crash/*'
            )"""
        return Pairs(*map(int, next(self._new.record.store.rows(query)))) if self.old else Pairs()

    def gap(self) -> str | None:
        """Why there can be no verdict. An error is no finding, but nor is it as good as a reply."""
        lost = self._unpaired()
        if e_value_paired(lost) >= SUSPECTED:
            last = f" Last: {self._new.last_error}" if self._new.last_error else ""
            return (
                f"The target gave errors on {lost.worse:,} cases that the old one answered.{last}"
            )
        return self.warning() if 2 * (lost.better + lost.both) > lost.tried else None

    def warning(self) -> str | None:
        lost = self._unpaired()
        if not (self.old and lost.better):
            return None
        last = f" Last: {self.old.last_error}" if self.old.last_error else ""
        count = lost.better + lost.both
        return (
            f"{_OLD} got no verdict on {count:,} of {lost.tried:,} cases, which are left out.{last}"
        )


def _said(reply: Reply) -> Reply:
    return replace(reply, latency=None, usage=None)
