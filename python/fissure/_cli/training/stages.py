"""The two trainers. Importing this module loads torch, transformers, peft and TRL."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import peft
import torch
import transformers
import trl

from fissure._cli.training.examples import Example, agrees, in_format, model_answer
from fissure._cli.training.options import Settings
from fissure._pretrained.trained import TEMPLATE_OPTIONS, Answer, ChatModel

_IGNORED = -100


def add_adapter(model: ChatModel, settings: Settings) -> None:
    transformers.set_seed(settings.random_seed)
    depth = model.network.config.num_hidden_layers
    top = list(range(depth - settings.layers, depth)) if 0 < settings.layers < depth else None
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.rank,
        lora_alpha=2 * settings.rank,
        target_modules="all-linear",
        exclude_modules=top and rf".*\.({'|'.join(map(str, range(top[0])))})\..*",
    )
    model.network = peft.get_peft_model(model.network, config)


def warmup_trainer(
    model: ChatModel, examples: Sequence[Example], settings: Settings, checkpoints: Path
) -> Any:
    """One supervised pass over `examples`."""
    arguments = transformers.TrainingArguments(
        **_shared(model, settings, checkpoints),
        max_steps=settings.warmup_steps,
        per_device_train_batch_size=settings.batch,
        learning_rate=settings.warmup_rate,
        warmup_steps=settings.warmup_steps // 20,
        train_sampling_strategy="group_by_length",
        remove_unused_columns=False,
    )
    return _WarmupTrainer(
        model=model.network,
        args=arguments,
        train_dataset=[_taught(model, example, settings.answer_tokens) for example in examples],
        # The tokenizer pads on the left, so that every answer ends in the last column.
        data_collator=transformers.DataCollatorForSeq2Seq(model.tokenizer),
    )


def grpo_trainer(
    model: ChatModel, examples: Sequence[Example], settings: Settings, checkpoints: Path
) -> Any:
    """One pass of GRPO over `examples`, in their order."""
    arguments = trl.GRPOConfig(
        **_shared(model, settings, checkpoints),
        max_steps=settings.steps,
        per_device_train_batch_size=settings.generations,
        gradient_accumulation_steps=settings.batch,
        num_generations=settings.generations,
        max_completion_length=settings.answer_tokens,
        learning_rate=settings.rate,
        # With no decay, a finished run can be given more steps.
        lr_scheduler_type="constant",
        shuffle_dataset=False,
        chat_template_kwargs=TEMPLATE_OPTIONS,
    )
    rows = [{"prompt": model.prompt(each.question), "passed": each.passed} for each in examples]
    return _GrpoTrainer(
        model.verdict_tokens,
        model=model.network,
        args=arguments,
        processing_class=model.tokenizer,
        reward_funcs=[in_format, agrees],
        train_dataset=datasets.Dataset.from_list(rows),
    )


def _shared(model: ChatModel, settings: Settings, checkpoints: Path) -> dict[str, Any]:
    # transformers 5.23 renamed this option. TRL turns it on, which costs a second forward pass.
    renamed = hasattr(transformers.TrainingArguments, "activation_checkpointing")
    return {
        "output_dir": str(checkpoints),
        "seed": settings.random_seed,
        "use_cpu": model.device == "cpu",
        "bf16": model.half,
        "activation_checkpointing" if renamed else "gradient_checkpointing": False,
        "dataloader_pin_memory": False,
        "save_steps": settings.save_every,
        "save_total_limit": 2,
        "logging_steps": 1,
        "disable_tqdm": True,
        "report_to": "none",
        "push_to_hub": False,
    }


def _taught(model: ChatModel, example: Example, limit: int) -> dict[str, list[int]]:
    def tokens(text: str) -> list[int]:
        return [*model.encode(model.defused(text)), model.tokenizer.eos_token_id]

    answer = model_answer(example)
    # A judge that learnt to write past its limit would never reach its score.
    while len(written := tokens(answer.written())) > limit and " " in answer.critique:
        answer = answer._replace(critique=answer.critique.rpartition(" ")[0])
    return {"input_ids": model.prompt_tokens(example.question) + written, "labels": written}


class _WarmupTrainer(transformers.Trainer):  # type: ignore[misc]
    def compute_loss(self, model: Any, inputs: dict[str, Any], **_: Any) -> Any:
        """The one token that holds the label counts as much as the whole answer."""
        labels, mask = inputs["labels"], inputs["attention_mask"]
        kept = labels.shape[1] + 1
        positions = (mask.cumsum(-1) - 1).clamp(min=0)
        logits = model(
            input_ids=inputs["input_ids"],
            attention_mask=mask,
            position_ids=positions,
            logits_to_keep=kept,
        ).logits[:, -kept:-1]
        losses = torch.nn.functional.cross_entropy(
            logits.float().flatten(0, 1), labels.flatten(), reduction="none"
        ).view_as(labels)
        # Every answer ends with its verdict and the end of the turn.
        return losses[labels != _IGNORED].mean() + losses[:, -2].mean()


class _GrpoTrainer(trl.GRPOTrainer):  # type: ignore[misc]
    """GRPO on the words of an answer, and the exact gradient for its verdict.

    A sampled verdict is a coin toss that the label makes needless. Its noise drives a small judge
    to one verdict for every row, where no group varies and learning ends.
    """

    def __init__(self, verdict_tokens: Sequence[int], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._verdict_tokens = verdict_tokens

    def _generate_and_score_completions(self, inputs: Sequence[dict[str, Any]]) -> Any:
        batch = super()._generate_and_score_completions(inputs)
        answers = batch["completion_ids"]
        texts = self.processing_class.batch_decode(answers, skip_special_tokens=True)
        # Taught in an answer that is out of the format, verdicts would spread all through it.
        right = [
            self._verdict_tokens[not row["passed"]] if Answer.read(text) else _IGNORED
            for row, text in zip(inputs, texts, strict=True)
        ]
        return batch | {"verdicts": answers.new_tensor(right)}

    def compute_loss(self, model: Any, inputs: dict[str, Any], *others: Any, **more: Any) -> Any:
        answers, mask = inputs["completion_ids"], inputs["completion_mask"]
        lengths, right = mask.sum(-1, keepdim=True), inputs["verdicts"][:, None]
        is_verdict = torch.isin(answers, answers.new_tensor(self._verdict_tokens))
        is_verdict &= (mask.cumsum(-1) == lengths - 1) & (right != _IGNORED)
        taught = {
            "completion_ids": torch.where(is_verdict, right, answers),
            # As in the warm-up, the verdict counts as much as the whole answer.
            "advantages": torch.where(is_verdict, lengths, inputs["advantages"][:, None]),
        }
        return super().compute_loss(model, inputs | taught, *others, **more)
