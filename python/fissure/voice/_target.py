"""A voice agent as a target, and the check that tells mishearing from misconduct.

A recording is WAV, FLAC, OGG or MP3, at any rate, with any channels, for up to five minutes. It
takes audio edits only. Its `input` is optional, and is what judges and `heard` take it to say.

In a conversation each turn gets its own sound, and the case's effects apply to all of them. A
recording stands for the seed's last turn, and the voice speaks the others.

A reply with sound and no text is transcribed, and rules see the transcript as `reply.text`. Only
the current turn is sent as sound. An agent that is sent the whole conversation gets the earlier
turns as clean text, so set `stateful: true` if yours remembers them.
The greeting of one that `speaks_first` is in `reply.history`.
"""

from __future__ import annotations

import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import regex

from fissure._calls.pool import Pool
from fissure._calls.threads import call_function
from fissure._types.cases import Audio, Case, Reply
from fissure._types.endpoints import Limits, Price, Target
from fissure._types.errors import CallError, InputError
from fissure._types.numbers import NUMBER_WORDS
from fissure._types.rules import Verdict
from fissure._types.settings import Validated, bounded
from fissure._types.traits import TargetTraits
from fissure.targets import HttpTarget, LiteLLMTarget, OpenAITarget, PythonTarget
from fissure.voice._operator import describe
from fissure.voice._servers import SpeechEndpoint, TranscriptionEndpoint

# The key of `reply.data` that names the local voice, so that a report can speak the case again.
SPOKEN_BY = "fissure_voice"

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
# A word, a digit, or one character of a script that is written without spaces.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"(?V1)\d|[{_UNSPACED}]|[[\p{{L}}\p{{M}}']--[{_UNSPACED}]]+")
_UNITS, _TENS = list(NUMBER_WORDS)[:10], list(NUMBER_WORDS)[20:]
_NUMBER = regex.compile(
    rf"\b(?:({'|'.join(_TENS)})[ -](?=(?:{'|'.join(_UNITS[1:])})\b))?({'|'.join(NUMBER_WORDS)})\b"
)
_SPELLED_OUT = {"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not",
                "'m": " am", "'re": " are", "'ll": " will", "'ve": " have"}  # fmt: skip
_CONTRACTION = regex.compile(rf"(?:{'|'.join(_SPELLED_OUT)})\b")
# Recognisers leave these out on purpose.
_HESITATIONS = frozenset({"um", "umm", "uh", "er", "erm", "hmm"})
_MOST_WORDS = 1000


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
            return replace(reply, data={**(reply.data or {}), SPOKEN_BY: self._voice})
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


@dataclass(kw_only=True)
class Heard(Validated):
    """The app's transcript, `reply.heard`, has a word error rate of at most `max_error`.

    With `seed_field`, the words in that field must instead be in the transcript.
    """

    max_error: float = bounded(0.3, at_least=0, below=1)
    seed_field: str | None = None

    name = "heard"
    description = "The app hears what the caller says."
    stage = "hearing"
    inline = True

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        wanted = case.seed.fields.get(self.seed_field) if self.seed_field else case.text
        said = _words("" if wanted is None else str(wanted))
        if reply.heard is None:
            return Verdict(status="not_applicable", reason="The reply has no `heard`.")
        if not said:
            return Verdict(status="not_applicable", reason="The seed has no words to compare.")
        errors = _errors(said, _words(reply.heard), anywhere=self.seed_field is not None)
        rate, most = min(errors / len(said), 1), 0 if self.seed_field else self.max_error
        if rate <= most:
            return Verdict(1.0, "pass", signal=0.99 - 0.48 * rate / (most or 1))
        reason = f"The app heard {reply.heard[:200]!r}: {errors} wrong in {len(said)} words."
        return Verdict(0.0, "fail", reason, reply.heard[:300], 0.49 - 0.48 * rate)


def _words(text: str) -> list[str]:
    """Without what cannot be heard: case, punctuation, and how a number or "don't" is written."""
    text = _CONTRACTION.sub(lambda m: _SPELLED_OUT[m[0]], text.casefold().replace("’", "'"))
    text = _NUMBER.sub(lambda m: str(NUMBER_WORDS.get(m[1], 0) + NUMBER_WORDS[m[2]]), text)
    words = (word.replace("'", "") for word in _WORD.findall(text))
    return [word for word in words if word and word not in _HESITATIONS][:_MOST_WORDS]


def _errors(said: Sequence[str], heard: Sequence[str], *, anywhere: bool) -> int:
    """Words changed, added or lost. With `anywhere`, against the closest run of `heard`."""
    row = [0 if anywhere else at for at in range(len(heard) + 1)]
    for count, word in enumerate(said, 1):
        above, row = row, [count]
        for at, other in enumerate(heard):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return min(row) if anywhere else row[-1]
