"""The operator that changes how a case sounds, and what a strength means for each effect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from fissure._types.cases import AudioEffect
from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.errors import InputError, require_known
from fissure._types.settings import Validated, bounded, some_of

_WEAKEST = 0.3


class Kind(NamedTuple):
    """An effect's amount runs from `mildest` at strength 0 to its limit at strength 1.

    A user's own limit may lie anywhere from `mildest` to `harshest`.
    """

    mildest: float
    limit: float
    harshest: float
    words: str
    signed: bool = False


# In the order in which a voice meets them: the speaker, the room, the microphone, the line.
KINDS = {
    "pitch": Kind(0, 3, 12, "pitch {:+.1f} semitones", signed=True),
    "speed": Kind(0, 25, 60, "speed {:+.0f}%", signed=True),
    "reverb": Kind(0, 0.6, 3, "reverberation of {:.2f} s"),
    "noise": Kind(40, 5, -20, "noise at {:.0f} dB SNR"),
    "babble": Kind(40, 8, -20, "babble at {:.0f} dB SNR"),
    "clipping": Kind(0, 18, 60, "clipping {:.0f} dB below the peak"),
    "hum": Kind(40, 3, -20, "hum at {:.0f} dB SNR"),
    "static": Kind(40, 8, -20, "static at {:.0f} dB SNR"),
    "telephone": Kind(7600, 3400, 1500, "telephone band, to {:.0f} Hz"),
    "mulaw": Kind(14, 8, 2, "μ-law at {:.0f} bits"),
    "dropouts": Kind(0, 8, 50, "dropouts in {:.0f}% of packets"),
}


def kind_of(name: str) -> Kind:
    require_known("There is no audio effect", name, KINDS)
    return KINDS[name]


def _limit_of(name: str, limit: object) -> float:
    kind = kind_of(name)
    low, high = sorted((kind.mildest, kind.harshest))
    if not isinstance(limit, int | float) or not low <= limit <= high:
        raise InputError(f"The limit of `{name}` runs from {low:g} to {high:g}, not {limit!r}.")
    return limit


def amount_of(effect: AudioEffect | Edit) -> float:
    """The effect in its own unit, such as decibels or semitones."""
    kind = kind_of(effect.kind)
    if not 0 <= effect.strength <= 1:
        raise InputError(f"The strength of `{effect.kind}` runs from 0 to 1.")
    limit = _limit_of(effect.kind, effect.params.get("limit", kind.limit))
    amount = kind.mildest + effect.strength * (limit - kind.mildest)
    return -amount if kind.signed and effect.params.get("down") else amount


def describe(edit: AudioEffect | Edit) -> str:
    """An audio edit in its own unit, such as "noise at 12 dB SNR"."""
    return kind_of(edit.kind).words.format(amount_of(edit))


@dataclass(kw_only=True)
class AudioEdits(Validated):
    """Proposes an effect on the sound. `limits` gives a kind's amount at full strength.

    A case holds at most `limit` effects. The target must be a `VoiceTarget`, which applies them.
    """

    kinds: Sequence[str] = some_of(KINDS)
    limits: Mapping[str, float] = field(default_factory=dict)
    limit: int = bounded(3, at_least=1)

    name = "audio"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._limits = {name: kind_of(name).limit for name in self.kinds}
        self._limits |= {name: _limit_of(name, most) for name, most in self.limits.items()}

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
