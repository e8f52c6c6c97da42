"""An Inspect AI task whose samples come from fissure's search.

- A sample with an error, or with a value that is not a score from 0 to 1, is neither a pass nor a
  failure. If the first round has no score at all, the search stops with a warning.
- A scorer that gives several values counts by its lowest. If a high one is bad, pass `score=`.
- Inspect's cache may be on. A repeat goes past it, to the model.
- Two models of one name, with other settings, are `NAME` and `NAME #2` in `searches`.
- Each sample's `metadata["fissure"]` holds its candidate's seed, edits and purpose.
- Ids come from the input, so a retried task reuses the samples that finished.
- Inspect's accuracy is over searched inputs, and is not the app's failure rate.
"""

from __future__ import annotations

import copy
import logging
import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from fissure._search.driver import Driver
from fissure._search.search import Search
from fissure._types.cases import Reply
from fissure._types.edits import Candidate, fingerprint
from fissure._types.errors import InputError, import_extra
from fissure._types.records import hashed, plain
from fissure._types.rules import Rule, Verdict
from fissure._types.traits import OperatorTraits

_UNSCORED = Verdict(status="unscored", reason="The scorer gave no score from 0 to 1.")
_LONGEST_REASON = 500
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# Inspect shows this logger's warnings, and keeps them in its log.
_log = logging.getLogger("fissure")
# A key of a sample's metadata. It stands alone, since a sample's summary keeps only plain values.
_REPEAT = "fissure_repeat"
_in_repeat = ContextVar("in_repeat", default=False)


@cache
def _keep_repeats_from_the_cache() -> None:
    """A cached fluke would fail every repeat. Any solver or scorer can ask for the cache, so this
    is a hook on each call. A message's metadata is part of the key, and no model is sent it."""
    hooks = import_extra("inspect_ai.hooks", "inspect")

    class Repeats(hooks.Hooks):  # type: ignore[misc, name-defined]
        async def on_sample_start(self, data: Any) -> None:
            _in_repeat.set(bool(data.summary.metadata.get(_REPEAT)))

        async def on_before_model_generate(self, data: Any) -> None:
            if data.cache and data.input and _in_repeat.get():
                marked = {**(data.input[-1].metadata or {}), _REPEAT: uuid.uuid4().hex}
                data.input[-1] = data.input[-1].model_copy(update={"metadata": marked})

    hooks.hooks("fissure_repeats", "Sends fissure's repeats past the cache.")(Repeats)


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


def _lowest(scores: Iterable[Any]) -> float | None:
    values = list(_numbers([score.value for score in scores]))
    return min(values) if values and all(0 <= value <= 1 for value in values) else None


def _lowest_score(sample: Any) -> float | None:
    return _lowest((sample.scores or {}).values())


# A sample's verdicts by scorer, and its reply. With one score for the sample, the scorer is "".
_Result = tuple[dict[str, Verdict], str]


@dataclass
class _OfModel:
    """`results` are by sample id and epoch. Ids follow from inputs, so they outlast a retry."""

    results: dict[str, dict[int, _Result]] = field(default_factory=dict)
    delivered: set[tuple[str, int]] = field(default_factory=set)
    sent: set[str] = field(default_factory=set)
    warned: set[str] = field(default_factory=set)
    driver: Driver | None = None


class InspectSearch:
    """Searches an Inspect task. Its samples are the seeds, and its solver and scorers stay.

    Run `self.task` with Inspect. Each scorer is a rule, and each model gets a search of its own, of
    at most `samples` samples. `score` instead takes a finished `EvalSample`, and gives one score
    from 0 to 1, or None for no verdict. Other keywords are those of `Search`, with `repeats=3`.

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
        from fissure._config.bind.sections import Sections

        _keep_repeats_from_the_cache()
        seeds = [_seed(sample) for sample in task.dataset]
        given = Sections.of_harness(seeds=seeds, rules=None, operators=options.get("operators"))
        if any(OperatorTraits.of(operator).adds_turns for operator in given.operators()):
            raise InputError("Inspect's solver plays the conversation, so no operator adds turns.")
        self._seeds = given.seeds()
        self._originals = {
            s.id: sample for s, sample in zip(self._seeds, task.dataset, strict=True)
        }
        self._cap, self._batch, self._options = samples, batch, {"repeats": 3, **options}
        self._score, self._threshold = score, threshold
        self._by_scorer = score is _lowest_score and "rules" not in options
        self._models: dict[str, _OfModel] = defaultdict(_OfModel)
        self._settings: dict[str, dict[str, int]] = defaultdict(dict)
        # Every search begins with these. Their scores show the scorers' names.
        self._first = Search(self._seeds, **self._options).ask(min(batch, samples))
        source = inspect_ai.SampleSource.from_samples(
            list(map(self._sample, self._first)),
            next_samples=self._next_samples,
            sample_complete=self._complete,
        )
        self.task = inspect_ai.task_with(copy.copy(task), dataset=source)

    @property
    def searches(self) -> dict[str, Search]:
        """By the model's name. Read their `bugs`, or give one to `fissure.save_run`."""
        return {name: each.driver.search for name, each in self._models.items() if each.driver}

    def _of_model(self) -> _OfModel:
        """Inspect calls back inside the task, where its model is the default."""
        model = import_extra("inspect_ai.model", "inspect").get_model()
        settings = repr((model.config, model.api.base_url, model.model_args))
        namesakes = self._settings[str(model)]
        number = namesakes.setdefault(settings, len(namesakes) + 1)
        return self._models[f"{model}" + f" #{number}" * (number > 1)]

    async def _complete(self, sample: Any) -> None:
        state, name = self._of_model(), str(sample.id)
        if (name, sample.epoch) in state.delivered:  # Inspect has begun the task again
            state.delivered, state.driver = set(), None
        state.delivered.add((name, sample.epoch))
        state.results.get(name, {}).pop(sample.epoch, None)
        if sample.error is None and (verdicts := self._verdicts(sample)):
            state.results.setdefault(name, {})[sample.epoch] = verdicts, sample.output.completion

    def _verdicts(self, sample: Any) -> dict[str, Verdict]:
        if not self._by_scorer:
            return {} if (value := self._score(sample)) is None else {"": self._verdict(value)}
        scores = (sample.scores or {}).items()
        return {name: self._verdict(_lowest([each]), each.explanation) for name, each in scores}

    def _verdict(self, value: float | None, reason: object = None) -> Verdict:
        if value is None:
            return _UNSCORED
        status: Any = "fail" if value < self._threshold else "pass"
        return Verdict(float(value), status, str(reason or "")[:_LONGEST_REASON])

    async def _next_samples(self) -> list[Any] | None:
        state = self._of_model()
        results = (verdicts for epochs in state.results.values() for verdicts, _ in epochs.values())
        if state.driver is None:
            names = {name: v for verdicts in results for name, v in verdicts.items()}
            if all(verdict is _UNSCORED for verdict in names.values()):
                _log.warning("fissure stops: no sample got a score from 0 to 1. Pass `score=`?")
                return None
            options = dict(self._options)
            if self._by_scorer:
                options["rules"] = [Rule(name) for name in sorted(names)]
            state.driver = Driver(Search(self._seeds, **options))
            state.sent = set(map(_id_of, state.driver.take(len(self._first))))
        driver = state.driver
        while True:
            for candidate in driver.search.pending:
                self._tell(driver, candidate, state.results.get(_id_of(candidate), {}))
            if (room := min(self._batch, self._cap - len(state.sent))) <= 0:
                return None
            for request in driver.requests():
                await driver.serve(request)
            # An input that has been sent before is told its old result.
            fresh = {_id_of(c): c for c in driver.take(room) if _id_of(c) not in state.sent}
            state.sent.update(fresh)
            for name in driver.faults.keys() - state.warned:
                state.warned.add(name)
                _log.warning("fissure: `%s` failed: %s", name, driver.faults[name])
            if fresh or driver.search.exhausted:
                return list(map(self._sample, fresh.values())) or None

    def _tell(self, driver: Driver, candidate: Candidate, epochs: Mapping[int, _Result]) -> None:
        """Of several epochs, the worst counts."""
        if not epochs:
            driver.end(candidate, None)
            return
        verdicts, text = min(
            (epochs[epoch] for epoch in sorted(epochs)),
            key=lambda each: min(2 if v.score is None else v.score for v in each[0].values()),
        )
        known = {rule.id for rule in driver.search.rules}
        told = {name or candidate.rule: v for name, v in verdicts.items() if name in {"", *known}}
        driver.end(candidate, told, Reply(text))

    def _sample(self, candidate: Candidate) -> Any:
        sample = self._originals[candidate.seed_id].model_copy(deep=True)
        sample.id = _id_of(candidate)
        if isinstance(sample.input, str):
            sample.input = candidate.text
        else:
            for own, edited in zip(sample.input, candidate.case.messages, strict=True):
                if own.text != edited.content:
                    own.text, own.id = edited.content, None
        purpose = candidate.purpose
        purpose = "seed" if purpose == "search" and not candidate.edits else purpose
        about = {"seed_id": candidate.seed_id, "purpose": purpose, "edits": plain(candidate.edits)}
        fields = {**(sample.metadata or {}), **candidate.case.changed_fields}
        sample.metadata = {**fields, "fissure": about, _REPEAT: purpose == "confirm"}
        return sample


def _seed(sample: Any) -> dict[str, Any]:
    said = sample.input
    turns = said if isinstance(said, str) else [{"role": m.role, "content": m.text} for m in said]
    return {"id": sample.id, "input": turns, "fields": sample.metadata or {}}


def _id_of(candidate: Candidate) -> str:
    variant = f"-{hashed(fingerprint(candidate.case))}" * bool(candidate.edits)
    return f"{candidate.seed_id}{variant}" + f"-{candidate.id}" * (candidate.purpose == "confirm")
