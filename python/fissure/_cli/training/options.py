"""What a user can choose about training."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from typing import Any

from fissure._types.errors import InputError


def _option(default: float, meaning: str, least: float, most: float = math.inf) -> Any:
    return field(default=default, metadata={"help": meaning, "range": (least, most)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is an option of `fissure judge train`."""

    warmup_steps: int = _option(100, "supervised steps before GRPO; 0 for none", 0)
    steps: int = _option(100, "GRPO steps; may be raised on a resume", 0)
    batch: int = _option(4, "labelled rows in a step", 1)
    generations: int = _option(4, "answers that GRPO samples for a row, and compares", 2)
    warmup_rate: float = _option(5e-4, "learning rate of the warm-up", 1e-9, 1)
    rate: float = _option(1e-4, "learning rate of GRPO", 1e-9, 1)
    rank: int = _option(16, "rank of the LoRA adapter", 1)
    layers: int = _option(0, "tune only this many top layers, which is quicker; 0 for all", 0)
    prompt_tokens: int = _option(1024, "rows with a longer prompt are left out, never cut", 1)
    answer_tokens: int = _option(96, "the longest answer", 32)
    save_every: int = _option(10, "steps between checkpoints", 1)
    random_seed: int = _option(0, "fixes the order of rows and the sampling", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, (least, most) = getattr(self, each.name), each.metadata["range"]
            if not least <= value <= most:
                bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
                raise InputError(f"`{flag(each.name)}` must be {bounds}, not {value}.")
        if not self.warmup_steps and not self.steps:
            raise InputError("`--warmup-steps` and `--steps` are both 0: nothing would be trained.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
