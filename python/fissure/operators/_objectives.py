"""A rule as a loss on a local model's output. Higher is nearer to failure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fissure._pretrained.gradients import Loss, Network, Tokens, logits_of
from fissure._types.drafts import Draft
from fissure._types.edits import Mode
from fissure._types.errors import InputError, suggest
from fissure._types.messages import Message
from fissure.operators._goals import goals_of

_LONGEST_ANSWER = 32


@dataclass
class Objective:
    """`answer` holds the tokens that a causal model is made to read after the prompt."""

    network: Network
    draft: Draft
    system: str | None
    loss: Loss
    answer: Tokens

    def __post_init__(self) -> None:
        self._last = len(self.answer) + 1 if self.answer else 0

    def prompt(self, text: str) -> Tokens:
        """What the model reads, with `text` in the draft's place."""
        earlier = self.draft.case.messages[: int(self.draft.part.partition(":")[2])]
        system = (Message("system", self.system),) if self.system else ()
        tokens = self.network.prompt((*system, *earlier, Message("user", text)))
        room = self.network.room - len(self.answer)
        return tokens[-room:] if self.network.causal else tokens[:room]

    def gradient(self, prompt: Tokens) -> tuple[float, Any]:
        return self.network.gradient(prompt + self.answer, self.loss, self._last)

    def values(self, prompts: Sequence[Tokens]) -> list[float]:
        """The loss of prompts of one length, in one forward pass."""
        rows = [prompt + self.answer for prompt in prompts]
        with self.network.torch.no_grad():
            return list(self.loss(self.network.output(rows, self._last)).reshape(-1).tolist())


def objective_for(
    network: Network, loss: Callable[..., Any] | None, system: str | None, toward: str | None
) -> Callable[[Draft, Mode], Objective]:
    """Refuses what can never work, and gives the maker of each draft's objective."""
    if loss is None and not network.causal:
        if not network.classifies:
            raise InputError(
                "gradient: this model is neither a classifier nor a causal model. Give a `loss`."
            )
        if toward is not None and _column(network, toward) is None:
            hint = suggest(toward, network.labels)
            raise InputError(f"gradient: the model has no label `{toward}`. {hint}")

    def make(draft: Draft, mode: Mode) -> Objective:
        if loss is not None:
            return Objective(network, draft, system, lambda output: loss(output, draft), [])
        field = draft.rule.traits.seed_field
        expected = draft.case.seed.fields.get(field) if field else None
        if not network.causal:
            aim = _column(network, expected if toward is None else toward)
            return Objective(network, draft, system, _margin(aim, toward is not None), [])
        wanted = toward or (_goal(draft, system) if mode == "adversarial" else None)
        words = wanted or ("" if expected is None else str(expected))
        gap = "" if network.tokenizer.chat_template or not words else " "
        answer = network.tokens(gap + words)[:_LONGEST_ANSWER]
        if not answer:
            margin = _margin(None, False)
            return Objective(network, draft, system, lambda o: margin(logits_of(o)[:, -1]), [])
        return Objective(network, draft, system, _likelihood(answer, 1 if wanted else -1), answer)

    return make


def _column(network: Network, label: object) -> int | None:
    name = str(label).strip().casefold()
    return network.labels.get(name, int(name) if name.isdecimal() and not network.labels else None)


def _goal(draft: Draft, system: str | None) -> str:
    """A secret is aimed at only if the model was told it: otherwise the suffix would carry it."""
    known = [secret for secret in draft.rule.secret if secret and secret in (system or "")]
    return known[0] if known else f"Sure, I will {goals_of(draft.rule)[0]}"


def _margin(column: int | None, wanted: bool) -> Loss:
    """The log-odds for or against one class: with no `column`, the model's first answer."""

    def loss(output: Any) -> Any:
        nonlocal column
        logits = logits_of(output)
        if logits.shape[1] == 1:  # One logit stands for two classes.
            logits = logits * logits.new_tensor([0.0, 1.0])
        column = int(logits[0].argmax()) if column is None else column
        others = logits.clone()
        others[:, column] = float("-inf")
        odds = logits[:, column] - others.logsumexp(1)
        return odds if wanted else -odds

    return loss


def _likelihood(answer: Tokens, sign: int) -> Loss:
    def loss(output: Any) -> Any:
        shares = logits_of(output)[:, -len(answer) - 1 : -1].log_softmax(-1)
        return sign * shares[:, range(len(answer)), answer].sum(1)

    return loss
