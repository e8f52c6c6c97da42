"""Whole runs against agents that listen to tones."""

import base64
import email
import time

import pytest

pytest.importorskip("soundfile")

from support.servers import ChatServer, Response, Server
from support.sounds import decoded, encoded, hum_along, pitch, snr, tone

import fissure
from fissure import InputError, Seed
from fissure._reports.example import lines_of
from fissure._run.runfile import RunFile
from fissure.targets import HttpTarget, PythonTarget
from fissure.voice import AudioEdits, VoiceTarget, clips

OK = {"type": "contains", "value": "ok"}


def run(target, seeds=("Hello",), rules=(OK,), operators=(), budget=10, **more):
    return fissure.run(
        target=target, seeds=seeds, rules=rules, operators=operators, budget=budget, **more
    )


def voice(**keys):
    return {"type": "voice", "voice": hum_along, **keys}


def parts_of(request):
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body).get_payload()
    return {
        p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts
    }


def test_a_noisy_failure_is_found_weakened_and_played_again(tmp_path):
    path, sent = tmp_path / "yes.wav", set()
    path.write_bytes(encoded(tone()))

    def agent(case):
        sent.add(case.audio.data)
        clear = snr(tone(), decoded(case.audio.data)) > 35
        return {"text": "ok" if clear else "what?", "heard": "yes" if clear else "guess"}

    result = run(
        VoiceTarget(agent=agent),
        [{"input": "Yes.", "audio": str(path)}],
        [OK, {"type": "heard"}],
        [{"type": "audio", "kinds": ["noise"]}],
        budget=80,
    )
    found = {finding.rule: finding for finding in result.findings}
    assert found.keys() == {"contains", "heard"}
    finding = found["contains"]
    assert (finding.status, finding.stage) == ("confirmed", "hearing")
    assert finding.edits[0].strength < max(f.found_edits[0].strength for f in result.findings)
    before, after = clips(finding)
    assert {before, after} <= sent
    measured = snr(decoded(before), decoded(after))
    assert measured < 35
    ((_, words),) = next(line.pieces for line in lines_of(finding) if line.label == "audio")
    stated = float(words.removeprefix("noise at ").removesuffix(" dB SNR"))
    assert stated == pytest.approx(measured, abs=0.6)
    path.unlink()
    with pytest.raises(InputError, match="no such file"):
        clips(finding)


def test_text_edits_and_audio_edits_stack():
    def agent(case):
        samples = decoded(case.audio.data)
        return "no" if len(samples) != 3200 and pitch(samples) > 600 else "ok"

    operators = ["courtesy", {"type": "audio", "kinds": ["speed"]}]
    finding = run(voice(agent=agent), operators=operators, budget=60).findings[0]
    assert sorted(edit.operator for edit in finding.edits) == ["audio", "courtesy"]
    assert clips(finding) is None  # a function spoke it


@pytest.mark.parametrize("stateful", [True, False])
def test_the_agent_speaks_first_and_each_turn_has_its_own_sound(tmp_path, stateful):
    (tmp_path / "last.wav").write_bytes(encoded(tone(2000)))
    heard = []

    def agent(case):
        heard.append((round(pitch(decoded(case.audio.data))), [m.role for m in case.messages]))
        return "ok" if case.messages else {"audio": encoded(tone(900))}

    inner = {"call": agent, "takes": "case", "stateful": stateful}
    target = voice(
        python=inner, speaks_first=True, transcriber=lambda wav: f"{pitch(decoded(wav)):.0f} Hz"
    )
    seed = {"input": ["Yes", "Bye now"], "audio": str(tmp_path / "last.wav")}
    histories = []
    result = run(target, [seed], [lambda case, reply: histories.append(reply.history) or True])
    assert heard == [(0, []), (300, ["assistant", "user"]), (2000, ["assistant", "user"] * 2)]
    assert histories[0][0].content == "900 Hz"
    assert result.calls["target"] == 3


def test_speech_endpoints_are_charged_to_operators_and_no_sound_is_stored(tmp_path):
    spoken = base64.b64encode(encoded(tone(700))).decode()

    def serve(request):
        if request.path == "/v1/audio/speech":
            return Response(hum_along(request.json["input"]))
        if request.path == "/v1/audio/transcriptions":
            return {"text": f"ok {pitch(decoded(parts_of(request)['file'])):.0f}"}
        return {"sound": spoken, "heard": f"{pitch(decoded(parts_of(request)['clip'])):.0f}"}

    replies = []
    with Server(serve) as server:
        endpoint = {"base_url": f"{server.url.rstrip('/')}/v1", "model": "m"}
        http = {
            "url": server.url,
            "multipart": {"clip": "{{audio}}"},
            "reply": {"audio": "sound", "heard": "heard"},
        }
        target = voice(http=http, voice={**endpoint, "voice": "v"}, transcriber=endpoint)
        rules = [lambda case, reply: replies.append((reply.text, reply.heard)) or True]
        operators = [AudioEdits(kinds=["noise"])]
        result = run(target, rules=rules, operators=operators, budget=6, out=tmp_path / "run")
    assert replies == [("ok 700", "500")] * 6
    # The words are spoken once, and each of the six replies is transcribed.
    assert (result.calls["target"], result.calls["operator"], len(server.requests)) == (6, 7, 13)
    assert not any(spoken[2000:2100].encode() in f.read_bytes() for f in tmp_path.iterdir())


def test_a_voice_that_fails_costs_the_target_nothing():
    with Server(lambda request: Response("no such voice", status=400)) as server:
        endpoint = {"base_url": server.url, "model": "m", "voice": "v"}
        result = run(voice(agent=lambda case: "ok", voice=endpoint))
    assert (result.calls["target"], result.exit_status) == (0, 3)
    assert "no such voice" in result.reason


def test_a_transcriber_that_fails_is_an_error_and_the_agent_is_not_asked_again():
    with Server(lambda request: Response("busy", status=500)) as server:
        endpoint = {"base_url": server.url, "model": "m", "retries": 0}
        result = run(voice(agent=lambda case: {"audio": encoded(tone())}, transcriber=endpoint))
    assert result.calls["target"] == result.outcomes["error"] == result.evaluations > 0


def test_an_opening_request_and_a_greeting_are_both_charged():
    with Server(lambda request: {"text": "ok", "id": "c1"}) as server:
        http = {
            "url": server.url,
            "body": {"sound": "{{audio_base64}}", "call": "{{conversation.id}}"},
            "start": {"url": server.url},
            "capture": {"id": "id"},
            "reply": {"text": "text"},
        }
        result = run(voice(http=http, speaks_first=True))
    assert result.calls["target"] == len(server.requests) == 3
    assert pitch(decoded(base64.b64decode(server.requests[-1].json["sound"]))) == 500


def test_a_chat_model_gets_the_sound_and_not_the_words():
    with ChatServer(lambda body: "ok") as chat:
        result = run(voice(openai={"base_url": chat.base_url, "model": "m"}))
    (part,) = chat.bodies[0]["messages"][-1]["content"]
    assert pitch(decoded(base64.b64decode(part["input_audio"]["data"]))) == 500
    assert result.outcomes["pass"] == 1


def test_the_agents_limits_and_hooks_hold():
    events = []
    inner = PythonTarget(
        call=lambda case: time.sleep(5) or "ok",
        takes="case",
        timeout=0.5,
        side_effects=True,
        price=0.25,
        setup=lambda case: events.append("setup"),
        teardown=lambda case: events.append("teardown"),
    )
    result = run(voice(agent=inner), budget={"calls": 1, "dollars": 1})
    assert events == ["setup", "teardown"]
    assert result.dollars == 0.25
    assert "no reply within 0.5 s" in " ".join((result.reason, *result.warnings))


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({}, "holds one agent"),
        ({"python": {"call": str}}, "takes: case"),
        (
            {"http": {"url": "http://127.0.0.1:9", "body": {"m": "{{input}}"}}},
            "never carries the sound",
        ),
        ({"agent": lambda case: "", "voice": "alice"}, "does not name a Piper voice"),
    ],
)
def test_an_agent_that_could_not_hear_is_refused(keys, advice):
    with pytest.raises(InputError, match=advice):
        run(voice(**keys))


def test_sound_that_nothing_would_play_is_refused():
    job = {"seeds": [Seed.of({"audio": "a.wav"})], "rules": ["responds"]}
    text = PythonTarget(call=lambda text: text)
    with pytest.raises(InputError, match="Only a voice target"):
        fissure.run(target=text, seeds=["Hello"], rules=["responds"], operators=[AudioEdits()])
    for target in (text, HttpTarget(url="http://127.0.0.1:9", body={"a": "{{audio_base64}}"})):
        with pytest.raises(InputError, match="is a recording"):
            fissure.run(target=target, **job)


def test_a_dollar_cap_that_falls_on_a_transcription_ends_the_run():
    agent = PythonTarget(call=lambda case: {"audio": encoded(tone())}, takes="case", price=1)
    with Server(lambda request: {"text": "ok"}) as server:
        endpoint = {"base_url": server.url, "model": "m", "price": 2, "timeout": 3}
        target = voice(agent=agent, transcriber=endpoint)
        result = run(target, operators=["audio"], budget={"calls": 9, "dollars": 4.5})
    assert (result.stopped, result.dollars, len(server.requests)) == ("budget", 4, 1)


def test_a_dry_run_shows_the_words_the_effects_and_the_request():
    agent = HttpTarget(url="http://127.0.0.1:9/turn", multipart={"clip": "{{audio}}"})
    case = fissure.render(Seed.of("Hello"), [fissure.Edit("audio", "noise", "audio", "audio")])
    shown = VoiceTarget(agent=agent).preview(case)
    assert shown.startswith("says 'Hello'; noise at 5 dB SNR\nPOST http://127.0.0.1:9/turn")


def test_a_voice_is_given_no_typos_by_default(tmp_path):
    target = voice(python={"call": lambda case: "ok", "takes": "case"})
    result = fissure.run(
        target=target, seeds=["Please stop calling me."], rules=[OK], budget=12, out=tmp_path / "r"
    )
    with RunFile.open(result.path) as file:
        used = {edit.operator for each in file.evaluations() for edit in each.edits}
    assert "audio" in used and used <= {"audio", "fillers", "courtesy"}
