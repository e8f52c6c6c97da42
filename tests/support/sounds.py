"""Tones in place of speech, and measurements of sound that owe nothing to fissure."""

import io

import numpy as np
import soundfile

RATE = 16_000


def tone(hertz=440, seconds=1.0, rate=RATE, level=0.25):
    return level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def encoded(samples, rate=RATE, format="WAV"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, format=format)
    return buffer.getvalue()


def decoded(data):
    return soundfile.read(io.BytesIO(data))[0]


def pitch(samples, rate=RATE):
    """The strongest frequency."""
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def snr(clean, noisy):
    return 10 * np.log10(np.sum(clean**2) / max(np.sum((noisy - clean) ** 2), 1e-20))


def band_power(samples, low, high):
    hertz = np.fft.rfftfreq(len(samples), 1 / RATE)
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)))) ** 2
    return 10 * np.log10(power[(hertz >= low) & (hertz < high)].sum())


def hum_along(text):
    """A voice whose pitch gives away how many characters it was asked to say."""
    return encoded(tone(100 * len(text), 0.2))
