"""A real voice and a real recogniser."""

import anyio
import pytest

import fissure
from fissure import Case, Edit, Reply, Seed, render
from fissure.voice import AudioEdits, Heard, VoiceTarget, clips

pytestmark = pytest.mark.models
SAID = "Please stop calling me at work."


@pytest.mark.parametrize("kind", [None, *AudioEdits().kinds])
def test_speech_stays_intelligible_at_each_default_limit(kind):
    echo = VoiceTarget(
        agent=lambda case: {"audio": case.audio.data}, transcriber="openai/whisper-tiny"
    )
    edits = [Edit("audio", kind, "audio", "audio")] if kind else []
    reply = anyio.run(echo.send, render(Seed.of(SAID), edits))
    check = Heard(max_error=0.34 if kind else 0)
    assert check(Case.of(SAID), Reply(heard=reply.text)).status == "pass", reply.text


def test_clips_are_the_very_sounds_that_were_sent():
    sent = []

    def agent(case):
        sent.append(case.audio.data)
        return "ok" if case.audio.data == sent[0] else "what?"

    result = fissure.run(
        target=VoiceTarget(agent=agent, voice="en_US-john-medium"),
        seeds=["Yes, [[speaking]]."],
        rules=[{"type": "contains", "value": "ok"}],
        operators=["audio"],
        budget=4,
    )
    before, after = clips(result.findings[0])
    assert before == sent[0] and after in sent[1:]
