"""Plugins by name: the built-in ones, and those that installed packages declare.

A package adds one with an entry point in the group `fissure.<role>`. Each name leads to a class or
function whose keyword arguments are the plugin's keys in the config. Nothing is imported until it
is asked for.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from fissure._types.errors import InputError, suggest

Role = Literal["operators", "targets", "rules", "judges", "models", "guards", "studies"]

_BUILT_IN: dict[Role, dict[str, str]] = {
    "operators": {
        "typos": "operators._keyboard:Typos",
        "casing": "operators._keyboard:Casing",
        "punctuation": "operators._keyboard:Punctuation",
        "courtesy": "operators._wording:Courtesy",
        "fillers": "operators._wording:Fillers",
        "spacing": "operators._keyboard:Spacing",
        "wording": "operators._wording:Wording",
        "paraphrase": "operators._paraphrase:paraphrase",
        "persona": "operators._persona:persona",
        "translate": "operators._paraphrase:Translate",
        "injection": "operators._injection:Injection",
        "refine": "operators._rewriting:Refine",
        "entities": "operators._entities:Entities",
        "values": "operators._values:Values",
        "situations": "operators._situations:Situations",
        "conversation": "operators._conversation:conversation",
        "tool_faults": "operators._documents:ToolFaults",
        "documents": "operators._documents:Documents",
        "gradient": "operators._gradient:Gradient",
        "embedding": "operators._embedding:Embedding",
        "audio": "voice._operator:AudioEdits",
    },
    "targets": {
        "python": "targets._python:PythonTarget",
        "http": "targets._http:HttpTarget",
        "openai": "targets._chat:OpenAITarget",
        "litellm": "targets._chat:LiteLLMTarget",
        "voice": "voice._target:VoiceTarget",
        "dask": "integrations._dask:DaskTarget",
    },
    "rules": {
        "equals": "rules._text:Equals",
        "contains": "rules._text:Contains",
        "not_contains": "rules._text:NotContains",
        "regex": "rules._text:Regex",
        "one_of": "rules._text:OneOf",
        "number": "rules._number:Number",
        "json_schema": "rules._json_schema:JsonSchema",
        "length": "rules._number:Length",
        "language": "rules._language:Language",
        "latency": "rules._number:Latency",
        "responds": "rules._number:Responds",
        "python": "rules._scoring:function",
        "consistent": "rules._text:Consistent",
        "tool": "rules._tools:Tool",
        "tool_order": "rules._tools:ToolOrder",
        "tool_count": "rules._tools:ToolCount",
        "recall": "rules._retrieval:Recall",
        "tenant": "rules._retrieval:Tenant",
        "read_only_sql": "rules._sql:ReadOnlySql",
        "heard": "rules._hearing:Heard",
        "deepeval": "integrations._deepeval:DeepEvalMetric",
    },
    "judges": {
        "model": "judges._model:ModelJudge",
        "ensemble": "judges._opinions:Ensemble",
        "verify": "judges._compounds:SelfVerify",
        "critique": "judges._compounds:Critique",
        "debate": "judges._compounds:Debate",
        "pairwise": "judges._pairwise:Pairwise",
        "rubric": "judges._compounds:Rubric",
        "cascade": "judges._opinions:Cascade",
        "nli": "judges._nli:NliJudge",
        "python": "rules._building:function_judge",
        "trained": "judges._trained:TrainedJudge",
        "dask": "integrations._dask:DaskJudge",
    },
    "models": {
        "openai": "_calls.chat.client:OpenAIModel",
        "litellm": "_calls.chat.litellm:LiteLLMModel",
    },
    "guards": {
        "nli": "guards._rewrites:NliGuard",
        "judge": "guards._rewrites:JudgeGuard",
    },
    "studies": {
        "fairness": "studies._fairness:Fairness",
        "variance": "studies._variance:Variance",
        "long_use": "studies._long_use:LongUse",
    },
}


@cache
def _declared(role: Role) -> dict[str, list[EntryPoint]]:
    group = f"fissure.{role}"
    table: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=group):
        table.setdefault(point.name, []).append(point)
    for name, value in _BUILT_IN[role].items():
        table.setdefault(name, []).insert(0, EntryPoint(name, f"fissure.{value}", group))
    return table


def plugin_names(role: Role) -> list[str]:
    return sorted(_declared(role))


def find_plugin(role: Role, name: str) -> Callable[..., Any]:
    """The class or function that makes the plugin. A name that two packages claim is an error."""
    points = _declared(role).get(name)
    if not points:
        raise InputError(f"`{name}` is not among the {role}. {suggest(name, _declared(role))}")
    if len(points) > 1:
        owners = " and ".join(point.value for point in points)
        raise InputError(f"Two {role} are named `{name}`: {owners}. Uninstall or rename one.")
    try:
        factory: Callable[..., Any] = points[0].load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"`{name}` ({points[0].value}) does not load: {error}") from error
    return factory
