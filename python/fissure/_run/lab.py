"""What a study is given to work with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fissure._calls.fanout import crew
from fissure._run.evaluator import Evaluator
from fissure._run.ledger import Ledger
from fissure._run.store import Store
from fissure._run.suspects import Suspects
from fissure._types.cases import Seed
from fissure._types.findings import Evaluation, Finding
from fissure._types.rules import Rule
from fissure._types.studies import Trial


@dataclass
class RunLab:
    """Meets `Lab`. `calls_left` is what was left when the study first started."""

    name: str
    seeds: Sequence[Seed]
    rules: Sequence[Rule]
    random_seed: int
    calls_left: int
    width: int
    evaluator: Evaluator
    ledger: Ledger
    suspects: Suspects
    store: Store

    @property
    def stateful(self) -> bool:
        return self.evaluator.sender.stateful

    def has(self, key: str) -> bool:
        return self.evaluator.has_reply(self._key(key))

    def note(self, name: str, value: Any) -> None:
        self.store.put(f"note/{self._key(name)}", value)

    def noted(self, name: str) -> Any:
        return self.store.meta(f"note/{self._key(name)}")

    def _key(self, key: str) -> str:
        return f"{self.name}/{key}".encode(errors="backslashreplace").decode()

    async def evaluate(self, trials: Sequence[Trial]) -> list[Evaluation]:
        results: dict[int, Evaluation] = {}

        async def one(place: int, trial: Trial) -> None:
            if self.evaluator.compares and trial.edits:
                await self.evaluator.baseline(trial.seed)
            results[place] = await self.evaluator.evaluate(
                self._key(trial.key),
                trial.seed,
                trial.edits,
                conversation=trial.conversation,
                scored=trial.scored,
            )
            await self.evaluator.check_alive()

        async with crew(self.ledger) as team:
            for place, trial in enumerate(trials):
                while team.running >= self.width:
                    await team.change()
                if team.stop:
                    break
                team.start(one, place, trial)
        return [results[place] for place in range(len(trials))]

    def suspect(self, evaluation: Evaluation) -> None:
        replies = self.evaluator.replies_to(evaluation.seed)
        self.suspects.add(evaluation, replies[0] if replies else None)

    def report(self, finding: Finding) -> None:
        self.suspects.report(finding)
