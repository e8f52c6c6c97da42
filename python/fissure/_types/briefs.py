"""What the search tells a writer of situations, beside the rule and a seed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fissure._types.edits import Edit

# Begins the feature that says what a situation does. A digest of its rule comes first, since the
# same plea under another rule is another thing: `about:3fa9 pleads illness`.
ABOUT = "about:"
# A pass with a lower score is a near miss.
NEAR = 0.8


class Attempt(NamedTuple):
    """What the user said, the app's last reply, and what one rule made of it."""

    said: str
    reply: str
    reason: str
    score: float
    failed: bool


@dataclass(frozen=True, slots=True)
class Brief:
    """No more than `most` situations would be sent. `tried` are the rule's most telling results.

    `facts` has, for each field that rules or `values` name, the values known for it. With `like`,
    the new situations are to do what that one does, so that they can test it as a cause.
    `rounds` counts the rule's earlier requests, on any seed.
    """

    most: int = 20
    tried: Sequence[Attempt] = ()
    facts: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    like: Edit | None = None
    rounds: int = 0


def about(edit: Edit) -> str | None:
    return next((each for each in edit.features if each.startswith(ABOUT)), None)
