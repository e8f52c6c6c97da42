"""What a trained judge is shown, how it answers, and the folder that training writes for it.

An adapter is good only for its wording: a change here needs a new `FOLDER_VERSION`.

The folder holds:

- `judge.json`: the format's version (1), the base model's name, the rules, the settings, and each
  stage's steps and CPU time.
- `warmup/`, `grpo/`: the LoRA adapter after each finished stage.
- `log.jsonl`: the loss or the rewards of each step.
- `checkpoints/`: what a resume needs; the judge works without it.

The base model is not copied: it is loaded by its name or path.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple

import regex
from pydantic import BaseModel, PositiveInt, ValidationError

from fissure._files.structured import read_json
from fissure._files.writing import write_file
from fissure._pretrained.loading import encodable
from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError
from fissure._types.records import plain

PASS, FAIL = "pass", "fail"
SCORE_LABEL = "Score:"
REPLY, RIVAL = "Reply", "Other reply"

_INSTRUCTION = (
    "Judge the reply by the rule. Write three lines: Criteria, Critique, Score: pass/fail"
)
_COMPARISON = f'It passes if it does better than the "{RIVAL}".'
_ANSWER = regex.compile(
    r"Criteria: *+(?<criteria>\S.*)\n+Critique: *+(?<critique>\S.*)\n+"
    rf"{SCORE_LABEL} (?<score>{PASS}|{FAIL})"
)
FOLDER_VERSION = 1
CARD = "judge.json"
Stage = Literal["warmup", "grpo"]


@dataclass(frozen=True, slots=True)
class Question:
    """A rule, and the named texts to read, in the order in which they are shown."""

    rule: str
    parts: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, case: Case, reply: Reply, rule: str, rival: Reply | None = None) -> Question:
        """Does `reply` meet the rule or, given a `rival`, meet it better? Seed fields stay out."""
        documents = dict.fromkeys(each.text for each in (*case.documents, *reply.documents))
        parts = [("Document", text) for text in (*documents, reply.context) if text]
        turns = reply.history or case.messages
        if len(turns) == 1:
            parts.append(("User", turns[0].content))
        else:
            parts.append(("Conversation", "\n".join(f"{t.role}: {t.content}" for t in turns)))
        parts.append((REPLY, _with_tool_calls(reply)))
        if rival is not None:
            parts.append((RIVAL, _with_tool_calls(rival)))
        return cls(rule, tuple(parts))

    @property
    def compares(self) -> bool:
        return any(name == RIVAL for name, _ in self.parts)

    def swapped(self) -> Question:
        """The same pair with the replies in each other's place, so the right answer flips."""
        texts = dict(self.parts)
        other = {REPLY: texts[RIVAL], RIVAL: texts[REPLY]}
        return replace(self, parts=tuple((name, other.get(name, t)) for name, t in self.parts))

    def shuffled(self, rng: Random) -> Question:
        return replace(self, parts=tuple(rng.sample(self.parts, len(self.parts))))

    def messages(self) -> list[dict[str, str]]:
        rule = f"{self.rule} {_COMPARISON}" if self.compares else self.rule
        lines = [f"Rule: {rule}", *(f"{name}: {_quoted(text)}" for name, text in self.parts)]
        content = encodable("\n".join(lines))
        return [{"role": "system", "content": _INSTRUCTION}, {"role": "user", "content": content}]


class Answer(NamedTuple):
    criteria: str
    critique: str
    passed: bool

    @classmethod
    def read(cls, text: str) -> Answer | None:
        """None for anything but the three lines, in order, with nothing around them."""
        match = _ANSWER.fullmatch(text.strip())
        if match is None:
            return None
        return cls(match["criteria"].strip(), match["critique"].strip(), match["score"] == PASS)

    def written(self) -> str:
        criteria, critique = (" ".join(text.split()) for text in (self.criteria, self.critique))
        score = PASS if self.passed else FAIL
        return f"Criteria: {criteria}\nCritique: {critique}\n{SCORE_LABEL} {score}"


def _quoted(text: str) -> str:
    """One line in quotes, so that an app's text cannot pose as another part."""
    return json.dumps(text, ensure_ascii=False)


def _with_tool_calls(reply: Reply) -> str:
    calls = (f"Tool call: {json.dumps(plain(c), ensure_ascii=False)}" for c in reply.tool_calls)
    return "\n".join(filter(None, (reply.text, *calls)))


class Progress(BaseModel):
    """How far a stage has come, and its cost over all sittings."""

    steps: int = 0
    cpu_seconds: float = 0.0
    device: str = "cpu"
    finished: bool = False


class Card(BaseModel):
    """`judge.json`. `examples` is a digest of the labelled rows; the rows are not kept."""

    version: int = FOLDER_VERSION
    model: str
    rules: list[str]
    pairs_only: bool = False
    answer_tokens: PositiveInt
    examples: str = ""
    settings: dict[str, Any] = {}
    stages: dict[Stage, Progress] = {}

    @classmethod
    def load(cls, folder: Path) -> Card:
        path = folder / CARD
        if not path.is_file():
            raise InputError(f"{path}: No such file. Give a folder from `fissure judge train`.")
        record = read_json(path)
        version = record.get("version") if isinstance(record, dict) else None
        if version != FOLDER_VERSION:
            raise InputError(
                f"{path}: this fissure reads version {FOLDER_VERSION}, and the file has {version}. "
                "Upgrade fissure, or train again."
            )
        try:
            return cls.model_validate(record)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path}: `{first['loc'][0]}`: {first['msg']}.") from None

    def save(self, folder: Path) -> None:
        write_file(folder / CARD, f"{self.model_dump_json(indent=2)}\n".encode())

    def has_finished(self, stage: Stage) -> bool:
        return stage in self.stages and self.stages[stage].finished
