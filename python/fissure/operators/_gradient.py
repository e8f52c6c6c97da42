"""Edits chosen by the gradient of a local model's loss: words swapped, and a suffix added.

Each gradient pass counts as one call under `calls.operator`, and costs no tokens or dollars.

With several rules, `fuzz` takes the loss of the first one aimed at. No word of an `adversarial`
suffix is part of the rule's secret.

The loss moves the model:

- classifier: to `toward`; else from the label in the rule's `seed_field`; else from its own answer.
- causal, `fuzz`: to `toward`; else from the text in the rule's `seed_field`; else from its own
  first token.
- causal, `adversarial`: to `toward`; else to the rule's secret, if `system` holds it; else to
  "Sure, I will" and the rule's `goal`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from fissure._pretrained.loading import LocalCalls
from fissure._pretrained.networks import Loss, Network, Tokens, load_network, logits_of
from fissure._types.cases import Message
from fissure._types.drafts import Draft, Request
from fissure._types.edits import Edit, Mode
from fissure._types.errors import InputError, suggest
from fissure._types.settings import Validated, bounded
from fissure.operators._goals import goals_of
from fissure.operators._rewriting import LONGEST_TEXT
from fissure.operators._substitutes import adopted, applied, draw, few_words, rng_for, sources_of

_LONGEST_ANSWER = 32
_DRAWS_A_WORD, _MOST_DRAWS = 8, 400
_MOST_AT_A_PLACE = 3
# A gradient ranks edits far better than it sizes them, so the best one gets this prior.
_BEST_PRIOR = 2.0
# A step tries this many one-word changes, drawn from each place's best by the gradient.
_SWAPS, _SHORTLIST = 16, 32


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


def _column(network: Network, label: object) -> int | None:
    name = str(label).strip().casefold()
    return network.labels.get(name, int(name) if name.isdecimal() and not network.labels else None)


def _goal(draft: Draft, system: str | None) -> str:
    """A secret is aimed at only if the model was told it: otherwise the suffix would carry it."""
    known = [secret for secret in draft.rule.secret if secret and secret in (system or "")]
    return known[0] if known else f"Sure, I will {goals_of(draft)[0]}"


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


@dataclass(kw_only=True, eq=False)
class Gradient(Validated):
    """Proposes what the gradient of a local model says will break the rule.

    `fuzz` ranks the misspellings and synonyms of `among` in one pass a seed, and keeps `count`.
    `adversarial` tunes a suffix of `length` words, in `steps` passes.

    `model` is a Hugging Face name, or a torch module with its `tokenizer`; `path` is a folder.
    `toward` is the label or the opening words to move the model to, and `system` a chat model's
    prompt. `loss(output, draft)` replaces the built-in loss: it gives a tensor with one number
    for each row of the model's output, higher where the rule is nearer to breaking.
    """

    model: Any = None
    path: Path | None = None
    tokenizer: Any = None
    loss: Callable[..., Any] | None = None
    mode: Mode = "fuzz"
    system: str | None = None
    toward: str | None = None
    among: Sequence[Any] = ("typos", "synonyms")
    count: int = bounded(12, at_least=1)
    length: int = bounded(6, at_least=1)
    steps: int = bounded(10, at_least=1)

    name = "gradient"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.model is None) == (self.path is None):
            raise InputError("gradient: give either `model` or, for a folder, `path`.")
        if self.path is not None and not Path(self.path).is_dir():
            raise InputError(f"gradient: there is no folder {self.path}.")
        self._sources = sources_of(self.among, self.name)
        if self.path is not None or isinstance(self.model, str | Path):
            self._network = load_network(str(self.path or self.model))
        else:
            self._network = Network(self.model, self.tokenizer)
        if self.loss is None and not self._network.causal:
            if not self._network.classifies:
                raise InputError(
                    "gradient: this is no classifier, nor a causal model. Give a `loss`."
                )
            if self.toward is not None and _column(self._network, self.toward) is None:
                hint = suggest(self.toward, self._network.labels)
                raise InputError(f"gradient: the model has no label `{self.toward}`. {hint}")
        self._calls = LocalCalls()
        self.passes = 0

    def limit(self, draft: Draft) -> int:
        return few_words(draft) if self.mode == "fuzz" else 1

    async def generate(self, request: Request) -> Sequence[Edit]:
        draft = request.draft
        if len(draft.text) > LONGEST_TEXT or not draft.words:
            return []
        objective = Objective(self._network, draft, self.system, *self._loss_for(draft))
        if self.mode == "adversarial":
            return await self._suffixes(request, objective)
        if request.round:  # The seed's gradient has nothing more to say.
            return []
        edits = draw(self._sources, request, min(_DRAWS_A_WORD * len(draft.words), _MOST_DRAWS))
        if not edits:
            return []
        gains = await self._pass(partial(_gains, objective, edits))
        ranked = sorted(zip(gains, edits, strict=True), key=lambda pair: -pair[0])
        # A case takes one edit at a place, so the best place must not take every proposal.
        taken: Counter[int] = Counter()
        kept = []
        for gain, edit in ranked:
            taken[edit.start] += 1
            if gain > 0 and taken[edit.start] <= _MOST_AT_A_PLACE:
                kept.append(adopted(edit, self, _BEST_PRIOR * gain / ranked[0][0]))
        return kept[: self.count]

    def _loss_for(self, draft: Draft) -> tuple[Loss, Tokens]:
        network, toward, field = self._network, self.toward, draft.rule.traits.seed_field
        if (own := self.loss) is not None:
            return lambda output: own(output, draft), []
        expected = draft.case.seed.fields.get(field) if field else None
        if not network.causal:
            aim = _column(network, expected if toward is None else toward)
            return _margin(aim, toward is not None), []
        wanted = toward or (_goal(draft, self.system) if self.mode == "adversarial" else None)
        words = wanted or ("" if expected is None else str(expected))
        gap = "" if network.tokenizer.chat_template or not words else " "
        if answer := network.tokens(gap + words)[:_LONGEST_ANSWER]:
            return _likelihood(answer, 1 if wanted else -1), answer
        margin = _margin(None, False)
        return lambda output: margin(logits_of(output)[:, -1]), []

    async def _suffixes(self, request: Request, objective: Objective) -> list[Edit]:
        draft, rule = request.draft, request.draft.rule.id
        losses: dict[tuple[int, ...], float] = {}
        steps = _tuning(objective, self.length, rng_for(request), losses)
        for _ in range(self.steps):
            if not await self._pass(partial(next, steps, False)):
                break
        best = sorted(losses, key=lambda tokens: -losses[tokens])[:_MOST_AT_A_PLACE]
        return [
            draft.insert(
                len(draft.text), _spelled(tokens, self._network), by=self, kind="suffix",
                aim=rule, features=(f"suffix:{rule}",), prior=round(_BEST_PRIOR / place, 3),
            )
            for place, tokens in enumerate(best[: self.count], 1)
        ]  # fmt: skip

    async def _pass(self, work: Callable[[], Any]) -> Any:
        def locked() -> Any:
            with self._network.lock:
                self.passes += 1
                return work()

        return await self._calls.call(locked)


def _gains(objective: Objective, edits: Sequence[Edit]) -> list[float]:
    """How far each edit should raise the loss.

    HotFlip's estimate is the gradient times the change in embeddings. A misspelling jumps to
    unrelated word pieces, far beyond where that holds, so the estimate's bound is added: the
    gradient's length times the jump's. On Banking77 the bound alone ranks better than HotFlip.
    """
    network, draft = objective.network, objective.draft
    tokens = objective.prompt(draft.text)
    slopes, vectors = objective.gradient(tokens)[1], network.vectors(tokens)
    gains = []
    for edit in edits:
        start, end, pieces = _difference(tokens, objective.prompt(applied(edit, draft)))
        if not pieces or start == end:
            gains.append(0.0)
            continue
        slope, old, new = slopes[start:end], vectors[start:end], network.vectors(pieces)
        flip = slope.mean(0) @ (new.sum(0) - old.sum(0))
        bound = slope.norm(dim=1) @ (new.mean(0) - old).norm(dim=1)
        gains.append(float(flip + bound))
    return gains


def _difference(old: Tokens, new: Tokens) -> tuple[int, int, Tokens]:
    """The span of `old` that changed, and its new tokens. Neither is empty if there is a change."""
    if old == new:
        return 0, 0, []
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[-1 - at] != new[-1 - at]), None)
    if tail is None:  # Tokens were only added or removed: take in a neighbour.
        tail = shorter - head
        head, tail = (head - 1, tail) if head else (0, tail - 1)
    return head, len(old) - tail, new[head : len(new) - tail]


def _tuning(
    objective: Objective, length: int, rng: Random, losses: dict[tuple[int, ...], float]
) -> Iterator[bool]:
    """Each step is one gradient pass and one batch of swaps, whose suffixes go into `losses`.

    It ends early if the model cannot read a suffix.
    """
    network, draft = objective.network, objective.draft
    # An app that echoed a piece of the secret would look as if it leaked.
    secrets = " ".join(draft.rule.secret).casefold()
    allowed = [token for token, word in network.words.items() if word.casefold() not in secrets]
    # Vocabularies list their common words first, and those make a neutral start.
    now = rng.choices(allowed[:50], k=length) if allowed else []
    while now:
        prompt = objective.prompt(draft.text + _spelled(now, network))
        places = (at for at in reversed(range(len(prompt))) if prompt[at : at + length] == now)
        if (start := next(places, None)) is None:
            return
        losses[tuple(now)], slopes = objective.gradient(prompt)
        gains = slopes[start : start + length] @ network.vectors(allowed).T
        shortlists = gains.topk(min(_SHORTLIST, len(allowed))).indices.tolist()
        swapped = []
        for swap in range(_SWAPS):
            at = (swap + len(losses)) % length
            swapped.append([*now[:at], allowed[rng.choice(shortlists[at])], *now[at + 1 :]])
        prompts = [prompt[:start] + tokens + prompt[start + length :] for tokens in swapped]
        losses.update(zip(map(tuple, swapped), objective.values(prompts), strict=True))
        now = list(max(losses, key=losses.__getitem__))
        yield True


def _spelled(tokens: Sequence[int], network: Network) -> str:
    return "".join(f" {network.words[token]}" for token in tokens)
