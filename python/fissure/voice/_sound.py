"""Sound files in and out. Inside, a sound is mono float samples at a known rate."""

from __future__ import annotations

import io
import wave
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fissure._types.errors import InputError, import_extra
from fissure._types.messages import Audio

Samples = NDArray[np.float64]

_LONGEST_SECONDS = 300
_BLOCK = 2**16
_signal = import_extra("scipy.signal", "voice")
_soundfile = import_extra("soundfile", "voice")


def read(audio: Audio, rate: int, what: str) -> Samples:
    """A WAV, FLAC, OGG or MP3 file of any rate, with its channels mixed."""
    if audio.data is None and not Path(audio.path or "").is_file():
        raise InputError(f"{what}: there is no such file.")
    try:
        with _soundfile.SoundFile(
            audio.path if audio.data is None else io.BytesIO(audio.data)
        ) as file:
            # A streamed file's header does not know its length, so blocks are read to the end.
            blocks: list[Samples] = []
            while len(block := file.read(_BLOCK, always_2d=True)):
                blocks.append(block.mean(axis=1))
                if (len(blocks) - 1) * _BLOCK + len(block) > _LONGEST_SECONDS * file.samplerate:
                    raise InputError(f"{what} lasts over {_LONGEST_SECONDS} s. Give one turn.")
            own_rate = file.samplerate
    except (_soundfile.LibsndfileError, OSError) as error:
        cause = getattr(error, "error_string", error)
        raise InputError(f"{what} is not a WAV, FLAC, OGG or MP3 file: {cause}") from None
    if not blocks:
        raise InputError(f"{what} holds no sound.")
    return resample(np.nan_to_num(np.concatenate(blocks), posinf=1, neginf=-1), rate / own_rate)


def resample(samples: Samples, ratio: float) -> Samples:
    """`ratio` times as many samples."""
    fraction = Fraction(ratio).limit_denominator(1000)
    return np.asarray(_signal.resample_poly(samples, fraction.numerator, fraction.denominator))


def as_wav(samples: Samples, rate: int) -> bytes:
    """16-bit mono. A sound that would overflow is turned down, not clipped."""
    loudest = max(1.0, float(np.abs(samples).max()))
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.round(samples / loudest * 32767).astype(np.int16).tobytes())
    return buffer.getvalue()
