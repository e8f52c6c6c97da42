"""The causal model behind a trained judge: loading it, its prompts, and its graded answers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import regex

from fissure._pretrained.loading import loading
from fissure._pretrained.trained_format import FAIL, PASS, SCORE_LABEL, Question
from fissure._types.errors import InputError, import_extra

_TOKENS_IN_BATCH = 8192
# Models that think aloud by default would spend their whole answer on it.
TEMPLATE_OPTIONS = {"enable_thinking": False}


class Written(NamedTuple):
    """`chance` is that of "pass" against "fail" at the last token that was either."""

    text: str
    chance: float | None


class ChatModel:
    """A chat model on the GPU if there is one. It blocks, and serves one thread at a time."""

    def __init__(self, name: str, *, training: bool = False) -> None:
        _forbid_telemetry()
        self._torch = torch = import_extra("torch", "train")
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        if self.device == "cuda":
            self.half = torch.cuda.is_bf16_supported(False)
        else:
            # Judging stays in float32, so that a calibration holds from one CPU to another.
            can: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
            self.half = training and can.get("avx512_bf16", False)
        with loading(name, "train") as transformers:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
            self.network = transformers.AutoModelForCausalLM.from_pretrained(
                name,
                dtype=torch.bfloat16 if self.half else torch.float32,
                # Otherwise transformers may fetch compiled code from the hub, and run it.
                use_kernels=False,
            ).to(self.device)
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self.context = getattr(self.network.config, "max_position_embeddings", 2048)
        special = [t.content for t in self.tokenizer.added_tokens_decoder.values() if t.special]
        self._special = regex.compile(r"\L<special>", special=special or ["(?!)"])
        self.verdict_tokens = [self.encode(f"{SCORE_LABEL} {word}")[-1] for word in (PASS, FAIL)]
        try:
            self.prompt_tokens(Question("", ()))
        except Exception as error:  # a template raises what it likes
            raise InputError(
                f"`{name}` needs a chat template that takes a system message: {error}"
            ) from error

    def load_adapter(self, folder: Path, *, trainable: bool = False) -> None:
        peft = import_extra("peft", "train")
        # peft would take a missing folder for the name of a model on the hub.
        for name in ("adapter_config.json", "adapter_model.safetensors"):
            if not (folder / name).is_file():
                raise InputError(f"{folder / name} is missing. Copy the judge's whole folder.")
        try:
            tuned = peft.PeftModel.from_pretrained(self.network, folder, is_trainable=trainable)
        except Exception as error:  # safetensors, torch and peft share no base class
            raise InputError(f"{folder}: the adapter does not load: {error!s:.300}") from error
        self.network = tuned if trainable else tuned.merge_and_unload()

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def defused(self, text: str) -> str:
        """`text` with the model's control tokens broken up, so that data cannot end its turn."""
        return self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def prompt(self, question: Question) -> list[dict[str, str]]:
        return [{**turn, "content": self.defused(turn["content"])} for turn in question.messages()]

    def prompt_tokens(self, question: Question) -> list[int]:
        text = self.tokenizer.apply_chat_template(
            self.prompt(question), tokenize=False, add_generation_prompt=True, **TEMPLATE_OPTIONS
        )
        return self.encode(text)

    def write(self, questions: Sequence[Question], limit: int) -> list[Written | None]:
        """The likeliest answer of up to `limit` tokens to each. None where it would not fit."""
        prompts = [self.prompt_tokens(question) for question in questions]
        fitting = [at for at, prompt in enumerate(prompts) if len(prompt) + limit <= self.context]
        # Prompts of like length go together, so that little time is spent on padding.
        waiting = sorted(fitting, key=lambda at: -len(prompts[at]))
        answers: dict[int, Written] = {}
        while waiting:
            count = max(1, _TOKENS_IN_BATCH // (len(prompts[waiting[0]]) + limit))
            batch, waiting = waiting[:count], waiting[count:]
            written = self._generate([prompts[at] for at in batch], limit)
            answers.update(zip(batch, written, strict=True))
        return [answers.get(at) for at in range(len(prompts))]

    def _generate(self, prompts: list[list[int]], limit: int) -> list[Written]:
        inputs = self.tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self.device)
        chances: list[list[float]] = []

        def watch(_: Any, logits: Any) -> Any:
            chances.append(logits[:, self.verdict_tokens].double().softmax(-1)[:, 0].tolist())
            return logits

        with self._torch.inference_mode():
            output = self.network.eval().generate(
                **inputs,
                max_new_tokens=limit,
                do_sample=False,
                repetition_penalty=1.0,
                use_cache=True,
                logits_processor=[watch],
                pad_token_id=self.tokenizer.pad_token_id,
                eos_token_id=self.tokenizer.eos_token_id,
            )
        written = []
        for row, tokens in enumerate(output[:, inputs["input_ids"].shape[1] :].tolist()):
            places = [at for at, token in enumerate(tokens) if token in self.verdict_tokens]
            text = self.tokenizer.decode(tokens, skip_special_tokens=True)
            written.append(Written(text, chances[places[-1]][row] if places else None))
        return written


def _forbid_telemetry() -> None:
    """TRL reports each training run to its makers unless told not to."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # The variable is read once, at an import that may already have happened.
    vars(import_extra("huggingface_hub.constants", "train"))["HF_HUB_DISABLE_TELEMETRY"] = True
