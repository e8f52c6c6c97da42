"""DeepEval: a metric as a check, and regression cases as a dataset.

Calls to `model` are limited and charged like a judge's. A metric object, as in
`rules=[DeepEvalMetric(metric=my_metric)]`, brings its own model. fissure cannot see those calls, so
it refuses such a rule under a cap on `dollars` or `tokens`. Unless they are already set, fissure
sets `DEEPEVAL_TELEMETRY_OPT_OUT` and `DEEPEVAL_DISABLE_DOTENV` before it imports DeepEval.
"""

from __future__ import annotations

import copy
import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from fissure._calls.pool import complete
from fissure._files.writing import write_file
from fissure._types.cases import Case, Document, Message, Reply
from fissure._types.endpoints import Model
from fissure._types.errors import CallError, InputError, import_extra, require_known
from fissure._types.records import plain
from fissure._types.rules import Verdict


def _deepeval(module: str) -> ModuleType:
    # Left alone, it reports its use to its makers, and loads `.env` into the app's environment.
    os.environ.setdefault("DEEPEVAL_TELEMETRY_OPT_OUT", "1")
    os.environ.setdefault("DEEPEVAL_DISABLE_DOTENV", "1")
    return import_extra(f"deepeval.{module}", "deepeval")


@dataclass(kw_only=True, eq=False)
class DeepEvalMetric:
    """Passes where the metric does.

    `metric` is the name of a class in `deepeval.metrics`, or a metric object. `call` is a class or
    function of your own that makes one. A class is given `params`, `threshold` and `model`. The
    seed's field `seed_field` is the expected output.
    """

    metric: Any = None
    call: Callable[..., Any] | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    model: Model | None = None
    seed_field: str | None = None
    timeout: float = 600.0

    def __post_init__(self) -> None:
        if (self.metric is None) == (self.call is None):
            raise InputError("give either a `metric`, such as GEval, or a `call` that makes one.")
        metrics = _deepeval("metrics")
        made = self.call or self.metric
        if isinstance(made, str):
            known = [name for name in dir(metrics) if name.endswith(("Metric", "GEval"))]
            require_known("DeepEval has no metric", made, known)
            made = getattr(metrics, made)
        if callable(made):
            made = self._make(made)
        elif self.params or self.model or self.threshold is not None:
            raise InputError("a metric object has its own `params`, `threshold` and `model`.")
        if not isinstance(made, metrics.BaseMetric | metrics.BaseConversationalMetric):
            raise InputError(f"{made!r:.80} is not a DeepEval metric.")
        self._metric = made
        # A model that DeepEval asks by itself is outside every cap.
        self.unmetered = self.model is None and getattr(made, "model", None) is not None
        self._whole_conversation = isinstance(made, metrics.BaseConversationalMetric)
        self.name = type(made).__name__
        self.description = getattr(made, "criteria", None) or f"DeepEval's {self.name} passes."

    def _make(self, factory: Callable[..., Any]) -> Any:
        keywords = dict(self.params)
        if self.threshold is not None:
            keywords["threshold"] = self.threshold
        if self.model is not None:
            keywords["model"] = _as_deepeval_model(self.model)
        model = inspect.signature(factory).parameters.get("model")
        if model is not None and model.default is None and not keywords.get("model"):
            raise InputError(
                "this metric asks a model, and DeepEval would choose a hosted one. "
                "Give the rule a `model`."
            )
        if "evaluation_params" in keywords:
            cases = _deepeval("test_case")
            talks = "Conversational" in getattr(factory, "__name__", "")
            names = cases.MultiTurnParams if talks else cases.SingleTurnParams
            keywords["evaluation_params"] = [names(name) for name in keywords["evaluation_params"]]
        try:
            return factory(**keywords)
        except TypeError as error:
            raise InputError(f"`params`: {error}.") from None

    async def __call__(self, case: Case, reply: Reply) -> Verdict:
        expected = _expected(case, self.seed_field)
        if self.seed_field and not expected:
            return Verdict(status="not_applicable", reason=f"The seed has no `{self.seed_field}`.")
        test_case = self._test_case(case, reply, expected)
        # A metric keeps its last result in itself, and calls overlap.
        metric = copy.copy(self._metric)
        quiet = "_show_indicator" in inspect.signature(metric.a_measure).parameters
        await metric.a_measure(test_case, **({"_show_indicator": False} if quiet else {}))
        if metric.error or metric.skipped or metric.score is None:
            raise CallError(str(metric.error or "the metric gave no score"))
        score, passed = float(metric.score), metric.is_successful()
        reason = str(metric.reason or f"{self.name} scored {score:.3g}.")
        if passed is None:
            return Verdict(score, reason=reason)
        if metric.threshold not in (None, score) and (score > metric.threshold) != passed:
            score = 1 - score  # this metric's low scores are the good ones
        status: Any = "pass" if passed else "fail"
        return Verdict(score if 0 <= score <= 1 else None, status, reason)

    def _test_case(self, case: Case, reply: Reply, expected: str | None) -> Any:
        cases = _deepeval("test_case")
        tools = [
            cases.ToolCall(
                name=call.name,
                input_parameters=call.arguments if isinstance(call.arguments, dict) else None,
                output=call.result,
            )
            for call in reply.tool_calls
        ]
        given = _texts(case.documents)
        work = {"retrieval_context": _texts(reply.documents) or given, "tools_called": tools}
        if not self._whole_conversation:
            return cases.LLMTestCase(
                input=case.text,
                actual_output=reply.text,
                expected_output=expected,
                context=given,
                **work,
            )
        turns = [cases.Turn(**turn) for turn in _turns(reply.history or case.messages)]
        turns.append(cases.Turn(role="assistant", content=reply.text, **work))
        return cases.ConversationalTestCase(turns=turns, expected_outcome=expected, context=given)


def _expected(case: Case, seed_field: str | None) -> str | None:
    value = case.seed.fields.get(seed_field) if seed_field else None
    return None if value is None else str(value)


def _turns(messages: Sequence[Message]) -> list[dict[str, str]]:
    said = (message for message in messages if message.role in ("user", "assistant"))
    return [{"role": message.role, "content": message.content} for message in said]


def _texts(documents: tuple[Document, ...]) -> list[str] | None:
    return [document.text for document in documents] or None


def _as_deepeval_model(model: Model) -> Any:
    """The metric's calls then go through fissure, and are limited, retried and charged."""

    class Charged(_deepeval("models").DeepEvalBaseLLM):  # type: ignore[misc]
        def load_model(self) -> Any:
            return self

        def get_model_name(self) -> str:
            return model.model

        def generate(self, prompt: str, schema: Any = None) -> str:
            raise CallError("the metric must ask its model with `a_generate`")

        async def a_generate(self, prompt: str, schema: Any = None) -> str:
            answer = await complete(model, [Message("user", prompt)], temperature=0)
            if answer.filtered or answer.finish_reason == "length":
                raise CallError("the model's answer was filtered or cut short")
            return answer.text

    return Charged()


def export_goldens(source: str | Path, out: str | Path, *, seed_field: str | None = None) -> int:
    """Writes a run's findings, or a suite's cases, for `add_goldens_from_json_file`.

    The seed's field `seed_field` is the expected output. A DeepEval dataset holds one kind of
    golden, so if any case has several turns, all are conversational. Returns how many there are.
    """
    from fissure._run.suites.suitefile import cases_and_warnings

    source, out = Path(source), Path(out)
    if out.resolve() == source.resolve():
        raise InputError(f"The goldens would replace {source}.")
    cases = cases_and_warnings(source)[0]
    known = {name for each in cases for name in each.case.seed.fields}
    if cases and seed_field is not None:
        require_known(f"{source}: no seed has", seed_field, known)
    conversational = any(each.case.turns > 1 for each in cases)
    goldens = []
    for each in cases:
        case, expected = each.case, _expected(each.case, seed_field)
        golden: dict[str, Any] = {"input": case.text, "expected_output": expected}
        if conversational:
            story = f"A conversation that broke the rule `{each.rule}`."
            turns = _turns(case.messages)
            golden = {"scenario": story, "turns": turns, "expected_outcome": expected}
        about = {"rule": each.rule, "mode": each.mode, "seed_id": case.seed.id}
        about["seed_input"] = each.seed.text
        about |= {"tool_faults": plain(case.tool_faults)} if case.tool_faults else {}
        golden |= {
            "name": each.id,
            "context": _texts(case.documents),
            "comments": each.note or None,
            "additional_metadata": {**about, "fields": plain(case.seed.fields)},
        }
        goldens.append({key: value for key, value in golden.items() if value is not None})
    write_file(out, f"{json.dumps(goldens, indent=2)}\n".encode())
    return len(goldens)
