"""Grading an answer by the probabilities of the tokens that the model might have written."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

from fissure._types.replies import Token

_AROUND = " \t\n\"':,}"


def expected(
    tokens: Sequence[Token], key: str, stated: float, value_of: Callable[[str], float | None]
) -> float | None:
    """The mean value over the likely first tokens of `key`'s value, or None if they are unknown.

    `value_of` reads a value's text. The token that was written counts as `stated`, since the rest
    of the value followed from it.
    """
    text = "".join(token.text for token in tokens)
    values = re.finditer(rf"""{key}["']?\s*:\s*["']?([\w.]+)""", text, re.IGNORECASE)
    starts = [match.start(1) for match in values if value_of(match[1]) == stated]
    if not starts:
        return None
    end = 0
    for token in tokens:
        end += len(token.text)
        if end > starts[-1]:
            break
    written = token.text.strip(_AROUND)
    mass = total = 0.0
    for option, logprob in token.logprobs.items():
        option = option.strip(_AROUND)
        value = stated if option == written else value_of(option)
        if value is not None and logprob <= 1e-6:
            mass += math.exp(logprob)
            total += math.exp(logprob) * value
    # Options that cover so little of the probability say nothing about the rest.
    return total / mass if mass > 0.2 else None


def unit_number(text: str) -> float | None:
    try:
        return float(text) if 0 <= float(text) <= 1 else None
    except ValueError:
        return None
