"""A training run: its folder, its stages, and going on from a checkpoint.

1. A supervised warm-up teaches the answer's format, and the labels. Its critiques are crude, and
   suit groundedness best. `--reasons` gives your own, but one that gives the label away pushes
   scores to 0 and 1.
2. GRPO (TRL, on the same LoRA adapter) samples several answers to each row, and moves toward those
   that earn more. The verdict itself is taught from the label. Only the score is checked, so
   nothing makes a critique true. If no sample is in the format, there is nothing to learn from: a
   very small model needs the warm-up.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import filelock

from fissure._cli.training.examples import Example, shown
from fissure._cli.training.options import Settings, flag
from fissure._pretrained.trained import CARD, Card, ChatModel, Progress, Stage
from fissure._types.errors import InputError, StorageError, import_extra
from fissure._types.records import dump, hashed

Say = Callable[[str], None]
_FREE_ON_RESUME = ("steps", "save_every")
_FIGURES: dict[Stage, dict[str, str]] = {
    "warmup": {"loss": "loss"},
    "grpo": {"in_format": "rewards/in_format/mean", "agrees": "rewards/agrees/mean"},
}


def train(
    examples: Sequence[Example],
    model: str,
    out: Path,
    settings: Settings,
    *,
    resume: bool = False,
    say: Say = lambda line: None,
) -> Card:
    """Tunes `model` on `examples`, and leaves a judge in the folder `out`."""
    _require_both_labels(examples)
    card = _card_for(examples, model, out, settings, resume)
    for package in ("accelerate", "datasets", "peft", "trl"):
        import_extra(package, "train")
    chat = ChatModel(card.model, training=True)
    from fissure._cli.training import stages

    room = min(settings.prompt_tokens, chat.context - settings.answer_tokens)
    usable = [each for each in examples if len(chat.prompt_tokens(each.question)) <= room]
    if left_out := len(examples) - len(usable):
        note = f"{left_out} of {len(examples)} rows have a prompt of over {room} tokens"
        _require_both_labels(usable, f" ({note}: see `--prompt-tokens`)")
        say(f"{note}, and are left out.")
    say(f"Training on {len(usable)} rows, on the {'CPU' if chat.device == 'cpu' else 'GPU'}.")

    with _held(out):
        card.save(out)
        if card.has_finished("warmup"):
            chat.load_adapter(out / "warmup", trainable=True)
        else:
            stages.add_adapter(chat, settings)
        # GRPO takes up the stream where the warm-up leaves it, so it meets unseen rows first.
        stream = shown(usable, settings.random_seed)
        plan: tuple[tuple[Stage, int, Callable[..., Any]], ...] = (
            ("warmup", settings.warmup_steps, stages.warmup_trainer),
            ("grpo", settings.steps, stages.grpo_trainer),
        )
        for stage, steps, make_trainer in plan:
            rows = list(islice(stream, steps * settings.batch))
            if steps and not (card.has_finished(stage) and card.stages[stage].steps == steps):
                card.stages[stage].device = chat.device
                trainer = make_trainer(chat, rows, settings, out / "checkpoints" / stage)
                _run_stage(trainer, stage, card, out, say)
    return card


def _require_both_labels(examples: Sequence[Example], why: str = "") -> None:
    if any(each.question.compares for each in examples):
        return
    passes = sum(each.passed for each in examples)
    if not 0 < passes < len(examples):
        raise InputError(
            "Training needs rows that pass and rows that fail, and there are "
            f"{passes} and {len(examples) - passes}{why}."
        )


def _card_for(
    examples: Sequence[Example], model: str, out: Path, settings: Settings, resume: bool
) -> Card:
    planned: dict[Stage, int] = {"warmup": settings.warmup_steps, "grpo": settings.steps}
    card = Card(
        model=str(Path(model).resolve()) if Path(model).is_dir() else model,
        rules=sorted({each.question.rule for each in examples}),
        pairs_only=all(each.question.compares for each in examples),
        answer_tokens=settings.answer_tokens,
        examples=hashed(dump(list(examples)), 16),
        settings=asdict(settings),
        stages={stage: Progress() for stage, steps in planned.items() if steps},
    )
    if not resume:
        if out.is_file() or (out.is_dir() and any(out.iterdir())):
            hint = "Add `--resume` to go on, or choose" if (out / CARD).exists() else "Choose"
            raise InputError(f"{out} is not an empty folder. {hint} another `--out`.")
        return card
    old = Card.load(out)
    before = {"model": old.model, **old.settings}
    changes = [
        f"`{flag(name)}` was {before.get(name)}"
        for name, value in {"model": card.model, **card.settings}.items()
        if name not in _FREE_ON_RESUME and before.get(name) != value
    ]
    if old.examples != card.examples:
        changes.append("the labelled rows or their rules have changed")
    if "grpo" in old.stages and old.stages["grpo"].steps > settings.steps:
        changes.append(f"`--steps` is below the {old.stages['grpo'].steps} already taken")
    if changes:
        raise InputError(f"{out} cannot be resumed: {'; '.join(changes)}.")
    card.stages = {stage: old.stages.get(stage, new) for stage, new in card.stages.items()}
    return card


@contextmanager
def _held(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(out / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise InputError(f"Another process is training in {out}.") from None
    except OSError as error:
        raise StorageError(f"{out} cannot be written: {error}") from error


def _run_stage(trainer: Any, stage: Stage, card: Card, out: Path, say: Say) -> None:
    transformers = import_extra("transformers", "train")
    progress = card.stages[stage]
    started = time.process_time() - progress.cpu_seconds

    def on_log(_: Any, state: Any, *__: Any, logs: Mapping[str, float], **___: Any) -> None:
        if "loss" not in logs:
            return
        figures = {name: round(logs[key], 4) for name, key in _FIGURES[stage].items()}
        progress.cpu_seconds = round(time.process_time() - started, 1)
        card.save(out)
        record = {"stage": stage, "step": state.global_step, "cpu_seconds": progress.cpu_seconds}
        with (out / "log.jsonl").open("a", encoding="utf-8") as log:
            log.write(json.dumps(record | figures) + "\n")
        shares = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
        say(f"{stage} {state.global_step}/{state.max_steps}: {shares}")

    def on_save(_: Any, state: Any, *__: Any, **___: Any) -> None:
        progress.steps, progress.finished = state.global_step, False
        card.save(out)

    callback = transformers.TrainerCallback()
    callback.on_log, callback.on_save = on_log, on_save
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(callback)
    # The card names a checkpoint only once it is whole, so one cut short is never loaded.
    checkpoint = Path(trainer.args.output_dir) / f"checkpoint-{progress.steps}"
    if progress.steps:
        if not checkpoint.is_dir():
            raise InputError(f"{out} cannot be resumed: {checkpoint} is missing.")
        say(f"Resuming {stage} after step {progress.steps}.")
    trainer.train(resume_from_checkpoint=str(checkpoint) if progress.steps else None)
    trainer.model.save_pretrained(out / stage, save_embedding_layers=False)
    progress.steps, progress.finished = trainer.state.global_step, True
    card.save(out)
