"""Model families. A judge tends to favour its own family's writing, and shares its blind spots."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from fissure._types.rules import Rule
from fissure._types.traits import endpoints_in, model_name

# Families whose members go by several names, or whose names hosts wrap in their own.
_FAMILIES = {
    "gpt": r"(?:chat)?gpt|o[134](?![a-z0-9])|codex",
    "claude": r"claude|sonnet|opus|haiku",
    "gemini": r"gemini|gemma",
    "llama": r"(?:code|tiny)?llama",
    "mistral": r"(?:mis|mix|minis|codes|magis|devs|pix)tral",
    "qwen": r"qwen|qwq",
    "deepseek": r"deepseek",
    "phi": r"phi(?![a-z])",
    "grok": r"grok",
    "command": r"command-[ra]",
    "nova": r"nova-",
    "smollm": r"smollm",
}
_KNOWN = re.compile(
    "(?<![a-z])(?:" + "|".join(f"(?P<{name}>{forms})" for name, forms in _FAMILIES.items()) + ")"
)


def model_family(name: str) -> str:
    """The family of a model's name: `gpt` for `azure/gpt-4o-mini` and for `o3`.

    An unknown name stands for itself, less its provider and everything from its version on.
    """
    model = re.split(r"[/\\]", name.strip().lower().rstrip("/"))[-1]
    if known := _KNOWN.search(model):
        return str(known.lastgroup)
    return re.split(r"[-_.: ]*(?:(?<![a-z])v)?\d", model)[0] or model


def judge_warnings(target_model: str | None, rules: Iterable[Rule]) -> list[str]:
    """One warning for each judging model of the target's own family."""
    if not target_model:
        return []
    family = model_family(target_model)
    judged: dict[str, list[str]] = defaultdict(list)
    for rule in rules:
        for name in dict.fromkeys(map(model_name, endpoints_in(rule.judge))):
            if name and model_family(name) == family:
                judged[name].append(rule.id)
    return [
        f"The judge `{name}` ({_some(ids)}) is of the same model family as the target, "
        f"`{target_model}`, and may share its blind spots. Prefer a judge of another family."
        for name, ids in judged.items()
    ]


def _some(ids: list[str]) -> str:
    return f"rule `{ids[0]}`" if len(ids) == 1 else f"{len(ids)} rules"
