"""Suite cases that the app has been shown. Passing those measures inoculation, not a fix."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from fissure._files.text import read_text
from fissure._run.suites.suitefile import SuiteCase
from fissure._types.errors import some
from fissure._types.job import Job
from fissure._types.traits import TargetTraits

# A shorter text can be in a prompt by chance.
_SHORTEST = 12
_DEEPEST = 4


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _texts_in(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple | set | frozenset) and depth < _DEEPEST:
        for item in [*value, *(value.values() if isinstance(value, Mapping) else ())]:
            yield from _texts_in(item, depth + 1)


def _prompt_of(app: TargetTraits) -> str:
    """What can be seen from here: a system prompt, a request body, or a Python target's module."""
    texts = list(_texts_in([app.system, app.body]))
    if call := app.call:
        module = sys.modules.get(getattr(call, "__module__", ""))
        names = getattr(call, "__globals__", vars(module) if module else {})
        texts += _texts_in([value for name, value in names.items() if not name.startswith("__")])
        with suppress(OSError, TypeError):
            texts.append(inspect.getsource(module or cast(Any, call)))
    return "\n".join(texts)


def leak_warnings(job: Job, cases: Sequence[SuiteCase], prompts: Sequence[Path] = ()) -> list[str]:
    """`prompts` are files that the app reads, where the config does not show them."""
    prompt = "\n".join([_prompt_of(job.app), *map(read_text, prompts)])
    folded_prompt = _folded(prompt)
    seeds = {seed.text for seed in job.seeds}
    folded_seeds = set(map(_folded, seeds))
    leaks: dict[str, list[str]] = {"seeds": [], "app's prompt or code": []}
    for case in cases:
        text = case.case.text
        # The seed of a searched case is no leak, and some edits only recase or shorten it.
        is_of_a_run = case.origin.get("source") in ("search", "passing")
        own = case.seed.text if case.edits or is_of_a_run else None
        if own is not None and _folded(text) in _folded(own):
            in_seeds = text != own and text in seeds
            in_prompt = text in prompt.replace(own, "\n")
        else:
            in_seeds, in_prompt = _folded(text) in folded_seeds, _folded(text) in folded_prompt
        found = (in_seeds, in_prompt and len(text) >= _SHORTEST)
        for ids, leaked in zip(leaks.values(), found, strict=True):
            ids += [case.id] if leaked else []
    return [
        f"Suite cases have leaked into the {place}: {some(ids)}. "
        "Passing them may show inoculation rather than a fix: search again with `run --from`."
        for place, ids in leaks.items()
        if ids
    ]
