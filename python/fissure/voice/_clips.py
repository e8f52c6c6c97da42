"""A finding's sound, made again from its edits: run files hold none.

The HTML report plays it. The name of its Piper voice is kept in `reply.data`, under `SPOKEN_BY`.
"""

from __future__ import annotations

from collections.abc import Mapping

from fissure._types.cases import Case
from fissure._types.findings import Finding
from fissure.voice._target import SPOKEN_BY

_RATE = 16_000
_LONGEST_SECONDS = 15


def clips(finding: Finding) -> tuple[bytes, bytes] | None:
    """The last turn before and after the edits, as 16 kHz WAV files of at most 15 s.

    None if an endpoint or a function spoke it. Raises `InputError` if the recording or the voice
    is not on this machine: nothing is downloaded.
    """
    from fissure.voice._caller import load, recording_for, speak
    from fissure.voice._effects import apply, as_wav

    data, after = finding.response.data, finding.case
    voice = data.get(SPOKEN_BY) if isinstance(data, Mapping) else None
    made, clean = [], {}
    for case in (Case.of(finding.seed), after):
        if case.text not in clean:
            if recording := recording_for(case, case.text):
                clean[case.text] = load(recording, _RATE)
            # A seed whose recording was given as bytes is stored with no path.
            elif isinstance(voice, str) and not (case.seed.audio and case.text == case.seed.text):
                clean[case.text] = speak(voice, case.text, _RATE, download=False)
            else:
                return None
        effects = case.audio.effects if case.audio else ()
        samples = apply(clean[case.text], _RATE, effects, case.turns)
        made.append(as_wav(samples[: _LONGEST_SECONDS * _RATE], _RATE))
    return made[0], made[1]
