"""What reaches the agent, measured."""

import anyio
import numpy as np
import pytest

pytest.importorskip("soundfile")

from support.sounds import RATE, band_power, decoded, encoded, pitch, snr, tone

from fissure import CallError, Edit, InputError, Seed, render
from fissure.voice import AudioEdits, VoiceTarget, describe

HISS = np.random.default_rng(0).uniform(-0.2, 0.2, RATE)


def edit(kind, strength=1.0, **params):
    return Edit("audio", kind, "audio", "audio", strength=strength, params=params)


def received(audio, *edits):
    got = []
    target = VoiceTarget(agent=lambda case: got.append(case.audio.data) or "ok")
    audio = encoded(audio) if isinstance(audio, np.ndarray) else audio
    anyio.run(target.send, render(Seed.of({"audio": audio}), edits))
    return decoded(got[0])


@pytest.mark.parametrize("kind", ["noise", "babble", "hum", "static"])
@pytest.mark.parametrize(("strength", "decibels"), [(1.0, 10), (0.5, 25)])
def test_added_sound_has_the_stated_ratio(kind, strength, decibels):
    effect, clean = edit(kind, strength, limit=10), tone(level=0.1)
    assert snr(clean, received(clean, effect)) == pytest.approx(decibels, abs=0.1)
    assert describe(effect) == f"{kind} at {decibels} dB SNR"


def test_hum_is_at_the_mains_frequency():
    assert pitch(received(tone(), edit("hum")) - tone()) in (50, 60)


def test_a_telephone_passes_300_to_3400_hz_and_no_more():
    line = received(HISS, edit("telephone"))
    for band, least, most in [
        ((320, 3380), -0.5, 0.5),
        ((20, 240), -99, -40),
        ((3900, 8000), -99, -40),
    ]:
        assert least < band_power(line, *band) - band_power(HISS, *band) < most


def test_mulaw_has_eight_bits_and_keeps_quiet_sounds_clear():
    assert 200 < len(np.unique(received(np.linspace(-1, 1, RATE), edit("mulaw")))) <= 256
    # G.711 holds about 38 dB over a wide range of levels. Linear 8-bit would give 16 dB here.
    assert 31 < snr(tone(441, level=0.02), received(tone(441, level=0.02), edit("mulaw"))) < 40


@pytest.mark.parametrize(("down", "hertz"), [(False, 523.25), (True, 369.99)])
def test_pitch_moves_by_semitones_and_keeps_the_duration(down, hertz):
    shifted = received(tone(440), edit("pitch", down=down))
    assert pitch(shifted) == pytest.approx(hertz, abs=2)
    assert len(shifted) == RATE


@pytest.mark.parametrize(("down", "seconds"), [(False, 0.8), (True, 4 / 3)])
def test_speed_changes_the_duration_and_keeps_pitch_and_level(down, seconds):
    changed = received(tone(440), edit("speed", down=down))
    assert len(changed) / RATE == pytest.approx(seconds, abs=0.001)
    assert pitch(changed) == pytest.approx(440, abs=2)
    assert changed.std() == pytest.approx(tone().std(), rel=0.05)


def test_an_echo_dies_away_at_the_stated_rate():
    click = np.zeros(RATE)
    click[0] = 0.9
    echo = received(click, edit("reverb", limit=0.6))
    early, late = (np.sum(echo[at : at + 1600] ** 2) for at in (100, 100 + RATE // 5))
    assert 10 * np.log10(early / late) == pytest.approx(20, abs=1.5)  # 60 dB in 0.6 s


def test_clipping_flattens_what_is_above_the_stated_level():
    clipped = received(tone(441), edit("clipping", limit=6.02))
    # A sine is above half its peak for two thirds of the time.
    assert np.mean(np.abs(clipped) > 0.2499) == pytest.approx(2 / 3, abs=0.01)


def test_weaker_dropouts_lose_some_of_the_same_packets():
    def lost(strength):
        packets = received(tone(), edit("dropouts", strength, limit=20)).reshape(50, -1)
        return set(np.flatnonzero(~packets.any(axis=1)))

    assert (len(lost(1.0)), len(lost(0.5))) == (10, 5)
    assert lost(0.5) < lost(1.0)


def test_effects_repeat_exactly_in_any_order_and_differ_by_seed():
    effects = [edit(kind, 0.7, seed=1) for kind in AudioEdits().kinds]
    assert np.array_equal(received(HISS, *effects), received(HISS, *reversed(effects)))
    one, other = (received(HISS, edit("noise", seed=seed)) for seed in (1, 2))
    assert not np.array_equal(one, other)


@pytest.mark.parametrize("samples", [np.zeros(800), np.array([0.5])], ids=["silence", "a sample"])
def test_next_to_no_sound_survives_every_effect(samples):
    for kind in AudioEdits().kinds:
        assert len(received(samples, edit(kind, 0.01))) and len(received(samples, edit(kind)))


@pytest.mark.parametrize(
    ("format", "rate", "channels"),
    [("WAV", 8000, 1), ("FLAC", 96_000, 6), ("OGG", 22_050, 2), ("MP3", 44_100, 2)],
)
def test_a_recording_may_have_any_format_rate_and_channels(tmp_path, format, rate, channels):
    path = tmp_path / "call"
    path.write_bytes(encoded(np.column_stack([tone(rate=rate)] * channels), rate, format))
    samples = received(str(path))
    assert len(samples) / RATE == pytest.approx(1, abs=0.06)
    assert pitch(samples) == pytest.approx(440, abs=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a sound", "is not a WAV"),
        (encoded(np.zeros(0)), "holds no sound"),
        (encoded(np.zeros(3010), rate=10), "lasts over 300 s"),
        (None, "no such file"),
    ],
    ids=["text", "empty", "long", "missing"],
)
def test_a_bad_recording_is_an_error_that_names_it(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "call.wav").write_bytes(content)
    with pytest.raises(CallError, match=f"call.wav.*{cause}"):
        received(str(tmp_path / "call.wav"))


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"kinds": ["nois"]}, "Did you mean `noise`"), ({"limits": {"speed": 100}}, "from 0 to 60")],
)
def test_bad_options_are_refused(options, advice):
    with pytest.raises(InputError, match=advice):
        AudioEdits(**options)
