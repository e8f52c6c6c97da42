"""The operator that changes how a case sounds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.errors import InputError
from fissure.voice._kinds import KINDS, checked_limit, kind_of

_WEAKEST = 0.3


@dataclass(kw_only=True)
class AudioEdits:
    """Proposes an effect on the sound. `limits` gives a kind's amount at full strength.

    A case holds at most `limit` effects. The target must be a `VoiceTarget`, which applies them.
    """

    kinds: Sequence[str] = tuple(KINDS)
    limits: Mapping[str, float] = field(default_factory=dict)
    limit: int = 3

    name = "audio"

    def __post_init__(self) -> None:
        if isinstance(self.kinds, str) or not self.kinds:
            raise InputError(f"audio: `kinds` is a list of at least one of {', '.join(KINDS)}.")
        if self.limit < 1:
            raise InputError("audio: `limit` must be 1 or more.")
        self._limits = {name: kind_of(name).limit for name in self.kinds}
        self._limits |= {name: checked_limit(name, most) for name, most in self.limits.items()}

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        name = rng.choice(self.kinds)
        params = {"limit": self._limits[name], "seed": rng.randrange(2**16)}
        way = rng.choice(("up", "down")) if KINDS[name].signed else ""
        return draft.edit(
            "audio",
            by=self,
            kind=name,
            part="audio",
            payload=way,
            # Shrinking finds the weakest setting, so the search leans to strong ones.
            strength=round(rng.triangular(_WEAKEST, 1, 1), 2),
            params={**params, "down": True} if way == "down" else params,
            features=(f"{name} {way}".strip(),),
        )
