"""The folder that training writes and a trained judge loads.

`judge.json` describes it. Each finished stage leaves a LoRA adapter in a subfolder of its name.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt, ValidationError

from fissure._files.writing import write_file
from fissure._types.errors import InputError

FOLDER_VERSION = 1
CARD = "judge.json"
Stage = Literal["warmup", "grpo"]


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
        try:
            record = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(
                f"{path}: {error.strerror}. Give a folder that `fissure judge train` wrote."
            ) from None
        except ValueError as error:
            raise InputError(f"{path}: not JSON ({error}).") from None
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
