"""GRPO's rewards. A wrong answer in the format earns 1, a right one 2, and anything else 0."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fissure._judging.trained_format import Answer

Completion = Sequence[Mapping[str, str]]


def in_format(completions: Sequence[Completion], **_: object) -> list[float]:
    return [float(_read(completion) is not None) for completion in completions]


def agrees(completions: Sequence[Completion], passed: Sequence[bool], **_: object) -> list[float]:
    return [
        float(answer is not None and answer.passed == label)
        for answer, label in zip(map(_read, completions), passed, strict=True)
    ]


def _read(completion: Completion) -> Answer | None:
    return Answer.read(completion[-1].get("content") or "")
