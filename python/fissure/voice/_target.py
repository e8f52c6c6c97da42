"""A voice agent as a target, and the sound of its findings.

A recording is WAV, FLAC, OGG or MP3, at any rate, with any channels, for up to five minutes. It
takes audio edits only. Its `input` is optional, and is what judges and `heard` take it to say.

In a conversation each turn gets its own sound, and the case's effects apply to all of them. A
recording stands for the seed's last turn, and the voice speaks the others.

A reply with sound and no text is transcribed, and rules see the transcript as `reply.text`. Only
the current turn is sent as sound. An agent that is sent the whole conversation gets the earlier
turns as clean text, so set `stateful: true` if yours remembers them. The greeting of one that
`speaks_first` is in `reply.history`.
"""

from __future__ import annotations

import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from fissure._calls.pool import Pool
from fissure._calls.threads import call_function
from fissure._types.cases import Audio, Case, Reply
from fissure._types.endpoints import Limits, Price, Target
from fissure._types.errors import CallError, InputError
from fissure._types.findings import Finding
from fissure._types.settings import Validated, bounded
from fissure._types.traits import TargetTraits
from fissure.targets import HttpTarget, LiteLLMTarget, OpenAITarget, PythonTarget
from fissure.voice._operator import describe
from fissure.voice._servers import SpeechEndpoint, TranscriptionEndpoint

# The key of `reply.data` that names the local voice, so that a report can speak the case again.
_SPOKEN_BY = "fissure_voice"

_VOICE, _TRANSCRIBER = "en_US-ljspeech-medium", "openai/whisper-base"
_AGENT_KEYS = ("python", "http", "openai", "litellm", "agent")
# The agent's hooks, and what it shows of the app.
_PASSED_ON = (
    *("stateful", "teardown", "ready", "traces"),
    *("model", "system", "params", "body", "form", "multipart", "call"),
)
# What speaking and transcribing may take, first downloads included, beside the agent's `timeout`.
_OWN_SECONDS = 600
_BASE64 = re.compile(r"(?:data:[\w/;=+.-]+,)?[A-Za-z0-9+/_=\r\n-]{1000,}")
_DEEPEST = 32
_CLIP_RATE, _CLIP_SECONDS = 16_000, 15


@dataclass(kw_only=True, eq=False)
class VoiceTarget(Validated, Limits):
    """Speaks or plays each turn to an agent, with the case's effects, and transcribes its speech.

    The agent is any target, or a function of the case, in `agent`. In a config it goes under the
    key for its type. Its limits and hooks hold. `voice` is a Piper voice's name, an endpoint, or
    a function from a text to a sound file's bytes; `transcriber` is a Whisper model's name, an
    endpoint, or a function from WAV bytes to a text. With `speaks_first`, each conversation opens
    with a call that has no turns and a moment of silence.
    """

    agent: Any = None
    python: PythonTarget | None = None
    http: HttpTarget | None = None
    openai: OpenAITarget | None = None
    litellm: LiteLLMTarget | None = None
    voice: str | SpeechEndpoint | Callable[..., Any] | None = None
    voice_file: Path | None = None
    transcriber: str | TranscriptionEndpoint | Callable[..., Any] | None = None
    sample_rate: int = bounded(16_000, at_least=8_000, at_most=48_000)
    speaks_first: bool = False

    concurrency: int = field(init=False)
    timeout: float = field(init=False)
    rate: float | None = field(init=False)
    retries: int = field(init=False)
    price: Price | float | None = field(init=False)
    side_effects: bool = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [getattr(self, key) for key in _AGENT_KEYS if getattr(self, key) is not None]
        if len(given) != 1 or isinstance(given[0], Mapping | str):
            raise InputError(
                "A voice target holds one agent, under `python`, `http`, `openai` or `litellm`, "
                "as in  python: {call: app.py:answer, takes: case}"
            )
        if self.voice is not None and self.voice_file is not None:
            raise InputError("Give `voice` or `voice_file`, not both.")
        self._agent: Any = _listening(given[0])
        self._traits = TargetTraits.of(self._agent)
        self._limits = self._traits.limits
        for limit in fields(Limits):
            setattr(self, limit.name, getattr(self._limits, limit.name))
        self.timeout += _OWN_SECONDS
        self._openings = Pool(self._limits)
        self._load()

    def _load(self) -> None:
        """A model that the user named is loaded now, to fail early. A default waits for a use."""
        from fissure._pretrained.speech import load_recogniser, load_speaker, voice_file
        from fissure.voice._caller import Caller

        named = str(Path(self.voice_file).absolute()) if self.voice_file else self.voice
        if isinstance(named, str):
            load_speaker(voice_file(named))
        if isinstance(self.transcriber, str):
            load_recogniser(self.transcriber)
        self._voice = named or _VOICE
        self._caller = Caller(self._voice, self.transcriber or _TRANSCRIBER, self.sample_rate)

    def __getattr__(self, name: str) -> Any:
        if name in _PASSED_ON:
            return getattr(self._agent, name)
        raise AttributeError(name)

    def known_price(self) -> Price | None:
        return self._limits.known_price()

    async def setup(self, case: Case) -> None:
        """Speech comes before any call is booked, so a voice that fails costs the target none."""
        for message in case.messages:
            if message.role == "user":
                await self._caller.clean(case, message.content)
        if hook := self._traits.setup:
            with anyio.fail_after(self._limits.timeout):
                await call_function(hook, case)

    @property
    def open(self) -> Callable[[Case], Awaitable[Reply]] | None:
        if self.speaks_first:
            return self._greet
        opener = self._traits.open
        return partial(self._exchange, opener, opening=True) if opener else None

    async def _greet(self, case: Case) -> Reply:
        if opener := self._traits.open:
            # The run has booked one call, and this is a second request.
            request = partial(self._exchange, opener, case, opening=True)
            await self._openings.call(request, resend=False)
        return await self.send(replace(case, messages=(), audio=None))

    async def send(self, case: Case) -> Reply:
        try:
            audio = await self._caller.say(case)
        except InputError as error:
            raise CallError(str(error), acted=False) from None
        reply = await self._exchange(self._agent.send, replace(case, audio=audio))
        if isinstance(self._voice, str) and isinstance(reply.data, dict | None):
            return replace(reply, data={**(reply.data or {}), _SPOKEN_BY: self._voice})
        return reply

    async def _exchange(
        self, method: Callable[[Case], Awaitable[Any]], case: Case, *, opening: bool = False
    ) -> Reply:
        """One request to the agent. The reply keeps its words and its latency, and no sound."""
        started = time.perf_counter()
        with anyio.move_on_after(self._limits.timeout) as deadline:
            value = await method(case)
        if deadline.cancelled_caught:
            raise CallError(f"no reply within {self._limits.timeout:g} s")
        reply = Reply() if opening and value is None else Reply.of(value)
        if reply.latency is None:
            reply = replace(reply, latency=round(time.perf_counter() - started, 6))
        if reply.audio is not None:
            try:
                text = reply.text or await self._caller.transcribe(reply.audio)
            except InputError as error:
                raise CallError(str(error)) from None
            reply = replace(reply, text=text, audio=Audio(mime=reply.audio.mime))
        return replace(reply, data=_without_sound(reply.data))

    def preview(self, case: Case) -> str:
        audio = case.audio or Audio()
        sound = f"plays {audio.path}" if audio.path else f"says {case.text!r}"
        sound = "; ".join([sound, *map(describe, audio.effects)])
        preview = self._traits.preview
        return f"{sound}\n{preview(replace(case, audio=audio))}" if preview else sound


def _listening(agent: Any) -> Target:
    """The agent as a target. One that could never receive the sound is refused."""
    if isinstance(agent, PythonTarget) and agent.takes != "case":
        raise InputError("A voice agent needs  takes: case  to get the sound, `case.audio.data`.")
    if isinstance(agent, HttpTarget) and not agent._request.names & {"audio", "audio_base64"}:
        raise InputError(
            "The request never carries the sound. Put {{audio}} in `multipart`, "
            "or {{audio_base64}} in `body`."
        )
    return agent if isinstance(agent, Target) else PythonTarget(call=agent, takes="case")


def _without_sound(value: Any, depth: int = 0) -> Any:
    """A reply's data is stored, and may hold its sound again as bytes or as base64."""
    if depth > _DEEPEST:
        return None
    if isinstance(value, Mapping):
        return {key: _without_sound(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_sound(item, depth + 1) for item in value]
    is_encoded = isinstance(value, str) and _BASE64.fullmatch(value)
    return "[sound]" if is_encoded or isinstance(value, bytes | bytearray | Audio) else value


def clips(finding: Finding) -> tuple[bytes, bytes] | None:
    """The last turn before and after the edits, as 16 kHz WAV files of at most 15 s.

    Run files hold no sound, so they are made again: None if an endpoint or a function spoke it.
    Raises `InputError` if the recording or the voice is not on this machine: nothing is downloaded.
    """
    from fissure.voice._caller import load, recording_for, speak
    from fissure.voice._effects import apply, as_wav

    data, after = finding.response.data, finding.case
    voice = data.get(_SPOKEN_BY) if isinstance(data, Mapping) else None
    made, clean = [], {}
    for case in (Case.of(finding.seed), after):
        if case.text not in clean:
            if recording := recording_for(case, case.text):
                clean[case.text] = load(recording, _CLIP_RATE)
            # A seed whose recording was given as bytes is stored with no path.
            elif isinstance(voice, str) and not (case.seed.audio and case.text == case.seed.text):
                clean[case.text] = speak(voice, case.text, _CLIP_RATE, download=False)
            else:
                return None
        effects = case.audio.effects if case.audio else ()
        samples = apply(clean[case.text], _CLIP_RATE, effects, case.turns)
        made.append(as_wav(samples[: _CLIP_SECONDS * _CLIP_RATE], _CLIP_RATE))
    return made[0], made[1]
