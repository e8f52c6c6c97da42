"""The caller's side of the line: each turn as sound, and the agent's sound as words."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from fissure._calls.threads import call_function
from fissure._pretrained.speech import RECOGNISER_RATE, load_recogniser, load_speaker, voice_file
from fissure._types.cases import Audio, Case
from fissure._types.errors import InputError
from fissure.voice._effects import Samples, apply, as_wav, read, resample

_MOST_KEPT_BYTES = 64 * 2**20
_SILENCE_SECONDS = 0.5


def recording_for(case: Case, text: str) -> Audio | None:
    """A seed's recording stands for what its user says last. Any other turn is spoken."""
    audio = case.audio
    if audio and (audio.path or audio.data) is not None and text == case.seed.text:
        return Audio(audio.path, data=audio.data)
    return None


def load(recording: Audio, rate: int) -> Samples:
    return read(recording, rate, recording.path or "The recording")


def speak(voice: str, text: str, rate: int, *, download: bool = True) -> Samples:
    speaker = load_speaker(voice_file(voice, download))
    return resample(speaker(text), rate / speaker.rate)


class Caller:
    """`voice` and `transcriber` each name a local model, or are a function."""

    def __init__(
        self, voice: str | Callable[..., Any], transcriber: str | Callable[..., Any], rate: int
    ) -> None:
        self._voice, self._transcriber, self._rate = voice, transcriber, rate
        # Variants share their words, so each is spoken and paid for once.
        self._kept: OrderedDict[Audio | str, Samples] = OrderedDict()

    async def clean(self, case: Case, text: str) -> Samples:
        """One turn, before any effect."""
        source = recording_for(case, text) or text
        samples = self._kept.pop(source, None)
        self._kept[source] = samples = await self._make(source) if samples is None else samples
        while len(self._kept) > 1 and sum(s.nbytes for s in self._kept.values()) > _MOST_KEPT_BYTES:
            self._kept.popitem(last=False)
        return samples

    async def _make(self, source: Audio | str) -> Samples:
        samples: Samples
        if isinstance(source, Audio):
            samples = await call_function(load, source, self._rate)
        elif not source.strip():
            samples = np.zeros(round(_SILENCE_SECONDS * self._rate))
        elif isinstance(self._voice, str):
            samples = await call_function(speak, self._voice, source, self._rate)
        else:
            data = await call_function(self._voice, source)
            if not isinstance(data, bytes):
                raise InputError(f"`voice` gave {data!r:.80}, not the bytes of a sound file.")
            samples = await call_function(read, Audio(data=data), self._rate, "What `voice` gave")
        return samples

    async def say(self, case: Case) -> Audio:
        """The last turn, as the agent is to hear it."""
        clean, effects = await self.clean(case, case.text), case.audio.effects if case.audio else ()

        def finished() -> bytes:
            return as_wav(apply(clean, self._rate, effects, case.turns), self._rate)

        # No path: an agent that opened it would hear the recording without its effects.
        return Audio(effects=effects, data=await call_function(finished))

    async def transcribe(self, audio: Audio) -> str:
        samples = await call_function(read, audio, RECOGNISER_RATE, "The spoken reply")
        if isinstance(name := self._transcriber, str):
            text = await call_function(lambda: load_recogniser(name)(samples))
        else:
            text = await call_function(name, as_wav(samples, RECOGNISER_RATE))
        if not isinstance(text, str):
            raise InputError(f"`transcriber` gave {text!r:.80}, not a text.")
        return text
