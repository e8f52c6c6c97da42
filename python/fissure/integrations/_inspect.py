"""An Inspect AI task whose samples come from fissure's search."""

from __future__ import annotations

import copy
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fissure._search.driver import Driver
from fissure._search.search import Search
from fissure._search.shrink import Shrink
from fissure._types.cases import Reply
from fissure._types.edits import Candidate, fingerprint
from fissure._types.errors import InputError, import_extra
from fissure._types.records import hashed, plain
from fissure._types.rules import Verdict
from fissure._types.traits import OperatorTraits

_SHRINKING_SHARE = 0.25
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# Inspect shows this logger's warnings, and keeps them in its log.
_log = logging.getLogger("fissure")


def _numbers(value: Any) -> Iterator[float]:
    """Inspect's own conversion gives 0 for what it cannot read, which would be a false finding."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _numbers(item)
        return
    try:
        yield float(_LETTERS.get(value, _WORDS.get(str(value).lower(), value)))
    except (TypeError, ValueError):
        yield math.nan


def _lowest_score(sample: Any) -> float | None:
    values = list(_numbers([score.value for score in (sample.scores or {}).values()]))
    return min(values) if values and all(0 <= value <= 1 for value in values) else None


class InspectSearch:
    """Searches an Inspect task. Its samples are the seeds, and its solver and scorers stay.

    Run `self.task` with Inspect. `samples` caps how many it is given. `score` takes a finished
    `EvalSample` and gives a score from 0 to 1, or None for no verdict; by default, the lowest of
    its scorers'. Other keywords are those of `Search`.

    Samples go out in rounds of `batch` and are told in a fixed order, so a retry of the task asks
    for the same ones, and Inspect can reuse them by their ids.
    """

    def __init__(
        self,
        task: Any,
        *,
        samples: int = 200,
        batch: int = 16,
        score: Callable[[Any], float | None] = _lowest_score,
        threshold: float = 0.5,
        **options: Any,
    ) -> None:
        inspect_ai = import_extra("inspect_ai", "inspect")
        if not isinstance(task, inspect_ai.Task):
            raise InputError(f"Give an Inspect `Task`, not {task!r:.80}.")
        if not task.scorer and score is _lowest_score:
            raise InputError("The task has no scorer. Give it one, or pass `score=`.")
        if samples < 1 or batch < 1:
            raise InputError("`samples` and `batch` must be 1 or more.")
        from fissure._bind.sections import Sections

        seeds = [_seed(sample) for sample in task.dataset]
        given = Sections.of_harness(seeds=seeds, rules=None, operators=options.get("operators"))
        if any(OperatorTraits.of(operator).adds_turns for operator in given.operators()):
            raise InputError("Inspect's solver plays the conversation, so no operator adds turns.")
        self._seeds = given.seeds()
        self._originals = {
            s.id: sample for s, sample in zip(self._seeds, task.dataset, strict=True)
        }
        self._cap, self._batch, self._options = samples, batch, options
        self._score, self._threshold = score, threshold
        # By sample id, which is a digest of the input: these stay true across retries.
        self._results: dict[str, dict[int, tuple[float, str]]] = {}
        source = inspect_ai.SampleSource.from_samples(
            self._begin(), next_samples=self._next_samples, sample_complete=self._complete
        )
        self.task = inspect_ai.task_with(copy.copy(task), dataset=source)

    @property
    def failures(self) -> list[Candidate]:
        """Each failing input, with as few edits as the budget could show to be needed."""
        smallest = (shrink.smallest for shrink in self._shrinks)
        return list({_id_of(candidate): candidate for candidate in smallest}.values())

    def _begin(self) -> list[Any]:
        # Its failures are shrunk here, one by one.
        self._search = Search(self._seeds, **{"aim": "seeds", **self._options})
        self._driver = Driver(self._search)
        self._shrinks: list[Shrink] = []
        self._sent: set[str] = set()
        self._delivered: set[tuple[str, int]] = set()
        self._trials: list[tuple[Shrink, Candidate]] = []
        self._shrinking_left = int(_SHRINKING_SHARE * self._cap)
        return self._round()

    async def _complete(self, sample: Any) -> None:
        name = str(sample.id)
        if (name, sample.epoch) in self._delivered:  # Inspect has begun the task again
            self._begin()
        self._delivered.add((name, sample.epoch))
        if sample.error is None and (score := self._score(sample)) is not None:
            result = float(score), sample.output.completion
            self._results.setdefault(name, {})[sample.epoch] = result

    async def _next_samples(self) -> list[Any] | None:
        if not self._results:
            _log.warning("fissure stops: no sample got a score from 0 to 1. Pass `score=`?")
            return None
        while True:
            self._tell()
            for request in self._driver.requests() if len(self._sent) < self._cap else ():
                if await self._driver.serve(request) is None:
                    name = request.operator.name
                    _log.warning("fissure: `%s` failed: %s", name, self._driver.faults[name])
            if samples := self._round():
                return samples
            waiting = self._trials or self._search.pending
            if not waiting and (len(self._sent) >= self._cap or self._search.exhausted):
                return None

    def _result(self, candidate: Candidate) -> tuple[float, str] | None:
        return min(self._results.get(_id_of(candidate), {}).values(), default=None)

    def _tell(self) -> None:
        for shrink, trial in self._trials:
            result = self._result(trial)
            shrink.tell(failed=result is not None and result[0] < self._threshold)
        self._trials = []
        for candidate in self._search.pending:
            if (result := self._result(candidate)) is None:
                self._driver.end(candidate, None)
                continue
            failed = result[0] < self._threshold
            verdict = Verdict(result[0], "fail" if failed else "pass")
            self._driver.end(candidate, {candidate.rule: verdict}, Reply(result[1]))
            if failed:
                self._shrinks.append(self._search.shrink(candidate))
            if failed and not candidate.edits:
                self._search.retire(candidate.seed_id, candidate.rule)

    def _round(self) -> list[Any]:
        """The next samples. An input that has been sent before is told its old result."""
        room = min(self._batch, self._cap - len(self._sent))
        samples: list[Any] = []
        # Samples are set aside for the earliest failures, so that those get shrunk to the end.
        allowance, owed = self._shrinking_left, 0
        for shrink in self._shrinks:
            if (trial := shrink.ask()) is None:
                continue
            if _id_of(trial) not in self._sent:
                if len(samples) >= room or owed >= allowance:
                    continue
                self._shrinking_left -= 1
                samples.append(self._sample(trial, "shrink"))
            owed += len(shrink.smallest.edits)
            self._trials.append((shrink, trial))
        spare = self._cap - len(self._sent) - min(owed, self._shrinking_left)
        for candidate in self._driver.take(max(min(room - len(samples), spare), 0)):
            if _id_of(candidate) not in self._sent:
                samples.append(self._sample(candidate, "search" if candidate.edits else "seed"))
        return samples

    def _sample(self, candidate: Candidate, purpose: str) -> Any:
        sample = self._originals[candidate.seed_id].model_copy(deep=True)
        sample.id = _id_of(candidate)
        self._sent.add(sample.id)
        if isinstance(sample.input, str):
            sample.input = candidate.text
        else:
            for own, edited in zip(sample.input, candidate.case.messages, strict=True):
                if own.text != edited.content:
                    own.text, own.id = edited.content, None
        about = {"seed_id": candidate.seed_id, "purpose": purpose, "edits": plain(candidate.edits)}
        fields = {**(sample.metadata or {}), **candidate.case.changed_fields}
        sample.metadata = {**fields, "fissure": about}
        return sample


def _seed(sample: Any) -> dict[str, Any]:
    said = sample.input
    turns = said if isinstance(said, str) else [{"role": m.role, "content": m.text} for m in said]
    return {"id": sample.id, "input": turns, "fields": sample.metadata or {}}


def _id_of(candidate: Candidate) -> str:
    if not candidate.edits:
        return candidate.seed_id
    return f"{candidate.seed_id}-{hashed(fingerprint(candidate.case))}"
