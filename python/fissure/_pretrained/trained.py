"""A trained judge: what it is shown, how it answers, its folder, and the model behind it.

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
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple

import regex
from pydantic import BaseModel, PositiveInt, ValidationError

from fissure._files.structured import read_json
from fissure._files.writing import write_file
from fissure._pretrained.loading import batches, encodable, pretrained
from fissure._types.cases import Case, Reply
from fissure._types.errors import InputError, first_fault, import_extra, require_version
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
_TOKENS_IN_BATCH = 8192
# Models that think aloud by default would spend their whole answer on it.
TEMPLATE_OPTIONS = {"enable_thinking": False}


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
        require_version(path, version, FOLDER_VERSION)
        try:
            return cls.model_validate(record)
        except ValidationError as error:
            raise InputError(f"{path}: {first_fault(error)}") from None

    def save(self, folder: Path) -> None:
        write_file(folder / CARD, f"{self.model_dump_json(indent=2)}\n".encode())

    def has_finished(self, stage: Stage) -> bool:
        return stage in self.stages and self.stages[stage].finished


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
        self.tokenizer = pretrained("AutoTokenizer", name, "train", padding_side="left")
        # With `use_kernels`, transformers may fetch compiled code from the hub, and run it.
        options = {"dtype": torch.bfloat16 if self.half else torch.float32, "use_kernels": False}
        self.network = pretrained("AutoModelForCausalLM", name, "train", **options).to(self.device)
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
        sizes = {at: len(prompt) + limit for at, prompt in enumerate(prompts)}
        fitting = {at: size for at, size in sizes.items() if size <= self.context}
        answers: dict[int, Written] = {}
        for batch in batches(fitting, _TOKENS_IN_BATCH):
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
