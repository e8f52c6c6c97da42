"""The audio effects as data: what a strength means for each.

Stored edits rest on `mildest`, so it never changes. An edit carries its own `limit`.
"""

from __future__ import annotations

from typing import NamedTuple

from fissure._types.edits import Edit
from fissure._types.errors import InputError, suggest
from fissure._types.messages import AudioEffect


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
    if name not in KINDS:
        raise InputError(f"There is no audio effect `{name}`. {suggest(str(name), KINDS)}")
    return KINDS[name]


def checked_limit(name: str, limit: object) -> float:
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
    limit = checked_limit(effect.kind, effect.params.get("limit", kind.limit))
    amount = kind.mildest + effect.strength * (limit - kind.mildest)
    return -amount if kind.signed and effect.params.get("down") else amount


def describe(edit: AudioEffect | Edit) -> str:
    """An audio edit in its own unit, such as "noise at 12 dB SNR"."""
    return kind_of(edit.kind).words.format(amount_of(edit))
