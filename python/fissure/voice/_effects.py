"""Sound as mono float samples: in from files, through effects that are pure functions, and out.

An edit has a strength from 0 to 1, which moves its amount evenly from the mildest to the limit. The
search learns which strengths matter, and shrinking lowers them. An edit holds its own random seed,
so it repeats exactly. `fissure.voice.describe(edit)` gives the amount in words.

Effects act in this order. A signal-to-noise ratio (SNR) compares power over the whole clip, for
each added sound by itself. Each limit alone leaves speech intelligible, as a test checks with
whisper-tiny on one sentence. Stacked effects are harsher: listen to a finding before you act on it.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from fissure._types.cases import Audio, AudioEffect
from fissure._types.errors import InputError, import_extra
from fissure.voice._operator import KINDS, amount_of

Samples = NDArray[np.float64]

_LONGEST_SECONDS = 300
_BLOCK = 2**16
_soundfile = import_extra("soundfile", "voice")
_signal = import_extra("scipy.signal", "voice")
_TALKERS = 6
_PACKET_SECONDS = 0.02
_MU = 255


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
    levels = np.round(samples / loudest * 32767).astype(np.int16)
    _soundfile.write(buffer, levels, rate, format="WAV")
    return buffer.getvalue()


class _Scene(NamedTuple):
    """`speech` is the sound before anything was added to it."""

    rate: int
    speech: Samples
    rng: RandomState


def apply(samples: Samples, rate: int, effects: Iterable[AudioEffect], turn: int) -> Samples:
    """Effects act in a fixed order, whatever the edits' order. Each turn has noise of its own."""
    amounts = [(effect, amount_of(effect)) for effect in effects]
    speech = samples
    for effect, amount in sorted(amounts, key=lambda pair: list(KINDS).index(pair[0].kind)):
        # numpy promises that this generator's stream never changes, which stored edits rest on.
        rng = RandomState(crc32(ascii((effect.kind, effect.params.get("seed"), turn)).encode()))
        scene = _Scene(rate, speech, rng)
        if effect.kind in _NOISES:
            noise = _NOISES[effect.kind](len(samples), scene)
            samples = samples + noise * _level(speech) / _level(noise) / 10 ** (amount / 20)
        else:
            samples = _CHANGES[effect.kind](samples, amount, scene)
        if effect.kind in ("pitch", "speed", "reverb"):
            speech = samples
    return samples


def _level(samples: Samples) -> float:
    return max(float(np.sqrt(np.mean(samples**2))), 1e-9)


def _stretch(samples: Samples, ratio: float, rate: int) -> Samples:
    """`ratio` times as long at the same pitch, by overlapping the frames that fit best (WSOLA)."""
    hop, slack = round(0.015 * rate), round(0.008 * rate)
    size, length = 2 * hop, max(1, round(len(samples) * ratio))
    window = np.hanning(size + 1)[:size]
    padded = np.pad(samples, (hop + slack, 8 * size))
    out, at = np.zeros(length + 2 * size), slack - hop
    for place in range(0, length + hop, hop):
        follows, earliest = padded[at + hop : at + hop + size], round(place / ratio)
        fit = np.correlate(padded[earliest : earliest + 2 * slack + size], follows)
        at = earliest + (int(fit.argmax()) if place else slack)
        out[place : place + size] += window * padded[at : at + size]
    return out[hop : hop + length]


def _pitch(samples: Samples, semitones: float, scene: _Scene) -> Samples:
    ratio = 2 ** (semitones / 12)
    shifted = resample(_stretch(samples, ratio, scene.rate), 1 / ratio)
    return np.pad(shifted, (0, len(samples)))[: len(samples)]


def _speed(samples: Samples, percent: float, scene: _Scene) -> Samples:
    return _stretch(samples, 1 / (1 + percent / 100), scene.rate)


def _reverb(samples: Samples, seconds: float, scene: _Scene) -> Samples:
    """The room's echo dies away by 60 dB in `seconds`. At 1 s it is as loud as the voice."""
    size = max(2, round(seconds * scene.rate))
    response = scene.rng.standard_normal(size) * 10 ** (-3 * np.arange(size) / size)
    response *= np.sqrt(seconds / np.sum(response**2))
    response[0] = 1
    heard: Samples = _signal.fftconvolve(samples, response)
    return heard * float(np.sqrt(np.sum(samples**2) / max(np.sum(heard**2), 1e-18)))


def _clipping(samples: Samples, decibels: float, scene: _Scene) -> Samples:
    peak = float(np.abs(samples).max())
    return np.asarray(np.clip(samples * 10 ** (decibels / 20), -peak, peak))


def _telephone(samples: Samples, top: float, scene: _Scene) -> Samples:
    """The band's bottom rises as its top falls, to be at 300 Hz when the top is at 3,400."""
    bottom = float(np.interp(top, (3400, 7600), (300, 50)))
    edges = (bottom, min(top, 0.49 * scene.rate))
    band = _signal.ellip(8, 0.2, 60, edges, "bandpass", fs=scene.rate, output="sos")
    return np.asarray(_signal.sosfilt(band, samples))


def _mulaw(samples: Samples, bits: float, scene: _Scene) -> Samples:
    steps, loudest = 2 ** (round(bits) - 1) - 1, max(1.0, float(np.abs(samples).max()))
    coded = np.round(np.log1p(_MU * np.abs(samples) / loudest) / np.log1p(_MU) * steps) / steps
    return np.asarray(np.sign(samples) * np.expm1(coded * np.log1p(_MU)) / _MU)


def _dropouts(samples: Samples, percent: float, scene: _Scene) -> Samples:
    """A weaker setting loses some of the same packets, so shrinking sees one line get better."""
    size = round(_PACKET_SECONDS * scene.rate)
    count = -(-len(samples) // size)
    kept = scene.rng.permutation(count) >= round(count * percent / 100)
    return samples * np.repeat(kept, size)[: len(samples)]


def _pink(size: int, scene: _Scene) -> Samples:
    """Power below 100 Hz masks no speech, and would only flatter the ratio."""
    spectrum = np.fft.rfft(scene.rng.standard_normal(size))
    hertz = np.fft.rfftfreq(size, 1 / scene.rate)
    return np.fft.irfft(spectrum * (hertz >= 100) / np.sqrt(np.maximum(hertz, 1)), size)


def _babble(size: int, scene: _Scene) -> Samples:
    """The speaker played backwards at several pitches: it sounds like talk, and has no words."""
    crowd = np.zeros(size)
    for _ in range(_TALKERS):
        talker = resample(scene.speech[::-1], round(scene.rng.uniform(0.75, 1.3), 2))
        crowd += np.resize(np.roll(talker, round(scene.rng.uniform() * len(talker))), size)
    return crowd


def _hum(size: int, scene: _Scene) -> Samples:
    """Mains at 50 or 60 Hz, and its overtones."""
    phase = 2 * np.pi * scene.rng.choice((50, 60)) * np.arange(size) / scene.rate
    return np.asarray(sum(np.sin(n * phase + scene.rng.uniform(0, 6.3)) / n for n in range(1, 12)))


def _static(size: int, scene: _Scene) -> Samples:
    """Hiss, with about ten crackles a second."""
    clicks = scene.rng.uniform(size=size) < 10 / scene.rate
    bursts = _signal.lfilter([1], [1, -np.exp(-1 / (0.004 * scene.rate))], clicks)
    return np.asarray(scene.rng.standard_normal(size) * (0.15 + bursts))


_NOISES = {"noise": _pink, "babble": _babble, "hum": _hum, "static": _static}
_CHANGES: dict[str, Callable[[Samples, float, _Scene], Samples]] = {
    "pitch": _pitch,
    "speed": _speed,
    "reverb": _reverb,
    "clipping": _clipping,
    "telephone": _telephone,
    "mulaw": _mulaw,
    "dropouts": _dropouts,
}
