"""The torch models that guide operators: sentence embeddings, and a loss's gradient by token."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

from fissure._pretrained.loading import encodable, pretrained, ready_model
from fissure._types.cases import Message
from fissure._types.errors import InputError, import_extra

Tokens = list[int]
# From the model's output for a batch, one number a row: higher is nearer to failure.
Loss = Callable[[Any], Any]

_LONGEST_INPUT, _LONGEST_EMBEDDED, _EMBEDDED_AT_ONCE = 2048, 512, 16


@cache
def load_encoder(name: str) -> Callable[[Sequence[str]], Any]:
    """Gives each text the mean of its token states. That blocks, and takes any thread."""
    tokenizer, lock = pretrained("AutoTokenizer", name, "local"), threading.Lock()
    model, torch = ready_model("AutoModel", name, "local"), import_extra("torch", "local")
    room = min(tokenizer.model_max_length, _LONGEST_EMBEDDED)
    encode = partial(tokenizer, padding=True, truncation=True, max_length=room, return_tensors="pt")

    def embed(texts: Sequence[str]) -> Any:
        rows = []
        with lock, torch.inference_mode():
            for at in range(0, len(texts), _EMBEDDED_AT_ONCE):
                batch = [encodable(text) for text in texts[at : at + _EMBEDDED_AT_ONCE]]
                inputs = encode(batch).to(model.device)
                mask = inputs["attention_mask"].unsqueeze(-1)
                rows.append((model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1))
            return torch.cat(rows).cpu().numpy()

    return embed


@cache
def load_network(name: str) -> Network:
    """A classifier, a causal model or a bare encoder, as its config says."""
    built_as = " ".join(pretrained("AutoConfig", name, "local").architectures or ())
    kind = "AutoModel"
    if "SequenceClassification" in built_as:
        kind = "AutoModelForSequenceClassification"
    elif "CausalLM" in built_as or "LMHeadModel" in built_as:
        kind = "AutoModelForCausalLM"
    model = ready_model(kind, name, "local").requires_grad_(False)
    return Network(model, pretrained("AutoTokenizer", name, "local"))


def logits_of(output: Any) -> Any:
    return getattr(output, "logits", output).float()


class Network:
    """A module that takes a batch of token ids. Methods block. Hold `lock` to use it."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.torch = torch = import_extra("torch", "local")
        if not isinstance(model, torch.nn.Module):
            raise InputError(f"`model` is a name or a torch module, not {model!r:.80}.")
        if tokenizer is None:
            raise InputError("A torch module needs its `tokenizer` too.")
        self.model, self.tokenizer, self.lock = model.eval(), tokenizer, threading.Lock()
        if hasattr(model, "get_input_embeddings"):
            self._table = model.get_input_embeddings()
        else:
            tables = (part for part in model.modules() if isinstance(part, torch.nn.Embedding))
            self._table = next(tables, None)
        if self._table is None:
            raise InputError("`model` has no embedding layer to take the gradient at.")
        config = getattr(model, "config", None)
        self.causal = hasattr(model, "can_generate") and model.can_generate()
        if self.causal and model.config.is_encoder_decoder:
            raise InputError("`model` is an encoder-decoder. Give a classifier or a causal model.")
        self.classifies = config is None or "SequenceClassification" in type(model).__name__
        self.labels = {str(v).casefold(): k for k, v in getattr(config, "id2label", {}).items()}
        positions = getattr(config, "max_position_embeddings", None) or _LONGEST_INPUT
        self.room = min(tokenizer.model_max_length, positions, _LONGEST_INPUT)

    def prompt(self, messages: Sequence[Message]) -> Tokens:
        """A chat model reads the conversation, and any other model its last turn."""
        if not (self.causal and self.tokenizer.chat_template):
            kept = messages if self.causal else messages[-1:]
            text = "\n".join(message.content for message in kept)
            return list(self.tokenizer(encodable(text), verbose=False)["input_ids"])
        turns = [{"role": message.role, "content": message.content} for message in messages]
        return self.tokens(
            self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        )

    def tokens(self, text: str) -> Tokens:
        encoded = self.tokenizer(encodable(text), add_special_tokens=False, verbose=False)
        return list(encoded["input_ids"])

    def tensor(self, rows: Sequence[Any]) -> Any:
        return self.torch.tensor(rows, device=self._table.weight.device)

    def vectors(self, tokens: Tokens) -> Any:
        with self.torch.no_grad():
            return self._table(self.tensor(tokens)).float()

    def output(self, rows: Sequence[Tokens], last: int = 0) -> Any:
        """Rows are of one length. `last` is how many of a causal model's logits are needed."""
        return self.model(self.tensor(rows), **({"logits_to_keep": last} if last else {}))

    def gradient(self, tokens: Tokens, loss: Loss, last: int = 0) -> tuple[float, Any]:
        """One pass forward and one back: the loss, and a row of its gradient for each token."""
        thread = threading.get_ident()
        inputs: list[Any] = []

        def capture(_module: Any, _arguments: Any, vectors: Any) -> Any:
            # The app under test may be using the same module on another thread.
            if threading.get_ident() != thread or inputs:
                return None
            inputs.append(vectors.detach().requires_grad_())
            return inputs[0].clone()

        with self._table.register_forward_hook(capture), self.torch.enable_grad():
            value = loss(self.output([tokens], last)).sum()
            if not inputs or not value.requires_grad:
                raise InputError("The loss does not depend on the model's input embeddings.")
            (slopes,) = self.torch.autograd.grad(value, inputs)
        return float(value.detach()), slopes[0].float()

    @cached_property
    def words(self) -> dict[int, str]:
        """The tokens that are a whole plain word, by id: a text of them encodes back to them."""
        decoded = self.tokenizer.batch_decode([[id_] for id_ in range(len(self.tokenizer))])
        plain = {
            id_: word
            for id_, text in enumerate(decoded)
            if len(word := text.strip()) > 1 and word.isascii() and word.isalpha()
        }
        spaced = [f" {word}" for word in plain.values()]
        encoded = self.tokenizer(spaced, add_special_tokens=False)["input_ids"]
        return {id_: plain[id_] for id_, ids in zip(plain, encoded, strict=True) if ids == [id_]}
