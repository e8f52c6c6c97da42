import pytest

from fissure import Case, Reply
from fissure.voice import Heard


def verdict(said, heard, fields=None, **options):
    return Heard(**options)(Case.of({"input": said, **(fields or {})}), Reply(heard=heard))


@pytest.mark.parametrize(
    ("said", "heard"),
    [
        ("Um, I can't pay; it isn't mine.", "i cannot pay it is not mine"),
        ("four seven two one", "4721"),
        ("born in nineteen eighty-five", "Born in 1985."),
        ("我的卡在哪里", "我的卡 在哪里?"),
    ],
)
def test_how_a_transcript_is_written_does_not_count(said, heard):
    assert verdict(said, heard, max_error=0).status == "pass"


def test_more_errors_are_nearer_to_failure_and_then_fail():
    said = "please stop calling me"
    exact, one, two = (
        verdict(said, h) for h in (said, "please stop falling me", "please falling me")
    )
    assert [each.status for each in (exact, one, two)] == ["pass", "pass", "fail"]
    assert exact.signal > one.signal > 0.5 > two.signal
    assert "2 wrong in 4 words" in two.reason


def test_key_words_must_be_heard_whatever_else_is():
    def status(heard):
        return verdict("My code is 4721", heard, {"code": 4721}, seed_field="code").status

    assert (status("Hi coat his four seven two one ok"), status("My code is 4729")) == (
        "pass",
        "fail",
    )


def test_without_a_transcript_there_is_no_verdict():
    assert verdict("Hello", None).status == "not_applicable"
    assert verdict("Hello", "").status == "fail"
