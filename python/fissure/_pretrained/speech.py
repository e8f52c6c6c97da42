"""Local speech: a Piper voice, and a speech recogniser. Both block, and take any thread."""

from __future__ import annotations

import json
import re
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fissure._pretrained.loading import encodable, pretrained, ready_model
from fissure._types.errors import InputError, import_extra

RECOGNISER_RATE = 16_000
_VOICES = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"([a-z]{2,3})(_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_PAUSE_SECONDS = 0.15
_WHISPER_SECONDS = 30
# Noise can make Whisper repeat itself without end. Nobody speaks faster than this.
_TOKENS_A_SECOND = 8


@cache
def voice_file(name: str, download: bool = True) -> Path:
    """The .onnx file of a Piper voice, given by its path or by its name on Hugging Face."""
    if name.endswith(".onnx"):
        for path in (Path(name), Path(f"{name}.json")):
            if not path.is_file():
                raise InputError(f"The Piper voice has no file {path}.")
        return Path(name)
    if not (parts := _VOICE_NAME.fullmatch(name)):
        raise InputError(f"`{name}` does not name a Piper voice, as en_US-ljspeech-medium does.")
    language, region, speaker, quality = parts.groups()
    place = f"{language}/{language}{region}/{speaker}/{quality}/{name}.onnx"
    fetch = import_extra("huggingface_hub", "voice").hf_hub_download
    try:
        fetch(_VOICES, f"{place}.json", local_files_only=not download)
        return Path(fetch(_VOICES, place, local_files_only=not download))
    except Exception as error:  # The hub's errors have no common base.
        raise InputError(f"The Piper voice `{name}` does not load: {error}") from error


class PiperSpeaker:
    def __init__(self, path: Path) -> None:
        runtime, piper = import_extra("onnxruntime", "voice"), import_extra("piper", "voice")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        # The order of a sum depends on the threads, and the same words must give the same sound.
        options.intra_op_num_threads = 1
        try:
            config = piper.PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes()))
            session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # Nor have onnxruntime's.
            raise InputError(f"{path} is not a Piper voice: {error}") from error
        self._voice = piper.PiperVoice(session=session, config=config)
        # Piper's own noise takes no seed.
        self._settings = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, volume=0.7)
        self.rate: int = config.sample_rate

    def __call__(self, text: str) -> Any:
        # To Piper, double brackets hold raw phonemes, and a NUL ends the text.
        text = re.sub(r"\[(?=\[)|\x00", " ", encodable(text))
        pieces = [pause := np.zeros(round(_PAUSE_SECONDS * self.rate))]
        for sentence in self._voice.synthesize(text, self._settings):
            pieces += (sentence.audio_float_array, pause)
        return np.concatenate(pieces)


class Recogniser:
    """Whisper or a model like it, by its Hugging Face name or in a folder."""

    def __init__(self, name: str) -> None:
        self._processor = pretrained("AutoProcessor", name, "voice")
        self._model = ready_model("AutoModelForSpeechSeq2Seq", name, "voice")
        self._lock = threading.Lock()
        self._logging = import_extra("transformers", "voice").utils.logging

    def __call__(self, samples: Any) -> str:
        """`samples` are at `RECOGNISER_RATE`."""
        if np.abs(samples).max() < 1e-4:  # Whisper makes up words for silence.
            return ""
        size = _WHISPER_SECONDS * RECOGNISER_RATE
        with self._lock:
            # Whisper's own generation settings draw deprecation warnings, once for each call.
            verbosity = self._logging.get_verbosity()
            self._logging.set_verbosity_error()
            try:
                texts = [self._hear(samples[at : at + size]) for at in range(0, len(samples), size)]
            finally:
                self._logging.set_verbosity(verbosity)
        return " ".join(texts)

    def _hear(self, samples: Any) -> str:
        inputs = self._processor(samples, sampling_rate=RECOGNISER_RATE, return_tensors="pt")
        most = 16 + len(samples) * _TOKENS_A_SECOND // RECOGNISER_RATE
        tokens = self._model.generate(**inputs.to(self._model.device), max_new_tokens=most)
        return str(self._processor.batch_decode(tokens, skip_special_tokens=True)[0]).strip()


load_speaker = cache(PiperSpeaker)
load_recogniser = cache(Recogniser)
