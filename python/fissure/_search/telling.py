"""Reading the results that a harness tells, in each form that `tell` and `tell_many` take."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

from fissure._search.engine import Outcome
from fissure._types.cases import Reply
from fissure._types.errors import CallError, InputError
from fissure._types.rules import Rule, Verdict, scalar, verdict_of

VerdictLike = Verdict | bool | float | None
Verdicts = Sequence[VerdictLike] | Mapping[str, VerdictLike]


def read_result(
    rules: Sequence[Rule],
    aimed: int,
    score: float | None = None,
    failed: bool | None = None,
    reply: Any = None,
    verdicts: Verdicts | None = None,
) -> Outcome:
    """`score` and `failed` are of the rule at `aimed`."""
    if score is not None and not (isinstance(score, Real) and 0 <= score <= 1):
        raise InputError(f"A score runs from 0 to 1, and this one is {score!r}.")
    if isinstance(scalar(score), bool) and failed is None:
        meant = "a pass" if score else "a failure"
        message = f"`tell` takes {score} as a score, which is {meant}. Say `failed=` instead."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    if failed not in (None, True, False):
        raise InputError(f"`failed` is True or False, not {failed!r}.")
    results: list[Verdict | None] = [None] * len(rules)
    if verdicts is not None:
        results[:] = told = _verdicts(verdicts, rules)
        if failed is not None:
            results[aimed] = replace(told[aimed], status="fail" if failed else "pass")
    elif score is not None:
        failed = float(score) < rules[aimed].threshold if failed is None else failed
        results[aimed] = Verdict(float(score), "fail" if failed else "pass")
    elif failed is not None:
        results[aimed] = Verdict(status="fail" if failed else "pass")
    else:
        raise InputError("`tell` needs `failed`, `score` or `verdicts`. For an error, `cancel`.")
    try:
        return results, None if reply is None else Reply.of(reply)
    except CallError as error:
        raise InputError(f"`reply`: {error}") from None


def _verdicts(values: Verdicts, rules: Sequence[Rule]) -> list[Verdict]:
    if isinstance(values, Mapping):
        if unknown := set(values) - {rule.id for rule in rules}:
            raise InputError(f"`verdicts` names no rule of this search: {sorted(unknown)}.")
        values = [values.get(rule.id) for rule in rules]
    if len(values) != len(rules):
        raise InputError(f"`verdicts` needs one for each of {len(rules)} rules, not {len(values)}.")
    return [_told(value, rule) for value, rule in zip(values, rules, strict=True)]


def _told(value: Any, rule: Rule) -> Verdict:
    """A bare pass or failure has no score, which would say how near a miss it was."""
    if value is None:
        return Verdict(status="unscored")
    if (verdict := verdict_of(value, rule)) is None:
        wanted = "A verdict is a bool, a score or a Verdict"
        wanted = "A score runs from 0 to 1" if isinstance(value, Real) else wanted
        raise InputError(f"{wanted}, and this one is {value!r}.")
    return Verdict(status=verdict.status) if isinstance(scalar(value), bool) else verdict


def read_arrays(
    rules: Sequence[Rule], aimed: Sequence[int], scores: Any = None, failed: Any = None
) -> list[Outcome]:
    """A result for each of the `aimed` rules."""
    import numpy as np

    if scores is None and failed is None:
        raise InputError("`tell_many` needs `scores` or `failed`. For an error, `cancel`.")
    own = np.arange(len(aimed)), np.array(aimed, int)
    shapes: list[tuple[int, ...]] = [(len(aimed),), (len(aimed), len(rules))]

    def table(name: str, given: Any) -> Any:
        cells = np.full((len(aimed), len(rules)), np.nan)
        if given is None:
            return cells
        with suppress(ValueError):  # rows of different lengths
            if (values := np.asarray(given)).dtype.kind in "biuf" and values.shape in shapes:
                shapes[:] = [values.shape]
                cells[own if values.ndim == 1 else ...] = values
                return cells
        raise InputError(f"`{name}` holds numbers in the shape {' or '.join(map(str, shapes))}.")

    if failed is None and getattr(scores, "dtype", None) == np.bool_:
        message = "`tell_many` takes True as a score, which is a pass. Say `failed=` instead."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    values, fails = table("scores", scores), table("failed", failed)
    if not np.isin(fails[~np.isnan(fails)], (0, 1)).all():
        raise InputError("`failed` holds True and False.")
    if wrong := values[(values < 0) | (values > 1)].tolist():
        raise InputError(f"`tell_many`: a score runs from 0 to 1, and this one is {wrong[0]}.")
    broke = np.where(np.isnan(fails), values < [rule.threshold for rule in rules], fails)
    verdict = cache(Verdict)
    results: list[Outcome] = [([None] * len(rules), None) for _ in aimed]
    for row, rule in np.argwhere(~np.isnan(fails if scores is None else values)).tolist():
        score = None if scores is None else values.item(row, rule)
        results[row][0][rule] = verdict(score, "fail" if broke.item(row, rule) else "pass")
    return results
