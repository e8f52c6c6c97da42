"""Edits chosen by where they land in a sentence embedding.

A round embeds the variants and the seed's latest results, and fits a Bayesian linear model of
failure to the moves away from the seed. It proposes the variants with the highest upper bound:
those toward results that scored low, and those in directions not yet tried. A seed gets a round at
its first variant, and more as it resists. Each round is one call under `calls.operator`.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fissure._pretrained.loading import LocalCalls
from fissure._pretrained.networks import load_encoder
from fissure._types.drafts import Request
from fissure._types.edits import Edit
from fissure._types.endpoints import Model
from fissure._types.errors import InputError
from fissure.operators._paraphrase import ModelParaphrase
from fissure.operators._rewriting import LONGEST_TEXT
from fissure.operators._substitutes import adopted, applied, draw, few_words, sources_of

_LARGEST_PRIOR = 3.0
_MOST_KEPT = 4096  # vectors
# In logits of failure: the spread of a typical edit's effect, and of the noise on a result.
_EFFECT, _NOISE = 1.0, 0.5
_SUREST_SCORE = 1e-3


@dataclass(kw_only=True, eq=False)
class Embedding:
    """Embeds `draws` variants of a seed, and proposes the `count` that promise the most.

    Variants come from the operators in `among` and, with a `rewriter`, from a chat model. `model`
    is a Hugging Face name, `path` a folder, and `encode` a function from texts to vectors.
    """

    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    path: Path | None = None
    encode: Callable[..., Any] | None = None
    rewriter: Model | None = None
    among: Sequence[Any] = ("typos", "synonyms", "wording", "paraphrase")
    draws: int = 32
    count: int = 6

    name = "embedding"
    limit = staticmethod(few_words)

    def __post_init__(self) -> None:
        if not 1 <= self.count <= self.draws:
            raise InputError(f"embedding: `count` runs from 1 to `draws`, which is {self.draws}.")
        if self.path is not None and not Path(self.path).is_dir():
            raise InputError(f"embedding: there is no folder {self.path}.")
        self._sources = sources_of(self.among, self.name)
        self._rewrites = ModelParaphrase(model=self.rewriter) if self.rewriter else None
        self._encode = self.encode or load_encoder(str(self.path or self.model))
        self._calls = LocalCalls()
        self._known: OrderedDict[str, Any] = OrderedDict()
        self.embedded = 0  # how many texts the encoder has been given

    async def generate(self, request: Request) -> Sequence[Edit]:
        draft = request.draft
        if len(draft.text) > LONGEST_TEXT:
            return []
        edits = draw(self._sources, request, self.draws)
        if self._rewrites:
            edits += await self._rewrites.generate(request)
        tried = dict(request.history)
        fresh = {text: edit for edit in edits if (text := applied(edit, draft)) not in tried}
        if not fresh:
            return []
        promise = await self._calls.call(partial(self._promise, draft.text, tried, list(fresh)))
        ranked = sorted(zip(promise, fresh.values(), strict=True), key=lambda pair: -pair[0])
        return [
            adopted(edit, self, min(prior, _LARGEST_PRIOR))
            for prior, edit in ranked[: self.count]
            if prior > 0
        ]

    def _promise(self, seed: str, tried: Mapping[str, float], untried: Sequence[str]) -> Any:
        """For each untried text, given the scores of the tried ones. It blocks."""
        import numpy as np

        texts = [seed, *tried, *untried]
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            rows = np.asarray(self._encode(new), dtype=float)
            if rows.ndim != 2 or len(rows) != len(new) or not np.isfinite(rows).all():
                raise InputError("`encode` must give one vector of finite numbers for each text.")
            self.embedded += len(new)
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            self._known.update(zip(new, rows / np.maximum(lengths, 1e-12), strict=True))
        moves = np.array([self._known[text] for text in texts[1:]]) - self._known[seed]
        while len(self._known) > _MOST_KEPT:
            self._known.popitem(last=False)
        return _upper_bound(moves[: len(tried)], [*tried.values()], moves[len(tried) :]).tolist()


def _upper_bound(tried: Any, scores: Sequence[float], untried: Any) -> Any:
    """On each untried move's effect, in logits of failure: the posterior's mean plus its spread."""
    import numpy as np

    scale = _EFFECT / max(float(np.sqrt((untried**2).sum(1).mean())), 1e-9)
    tried, untried = tried * scale, untried * scale
    variance = (untried**2).sum(1)
    if not len(scores):
        return np.sqrt(variance)
    passing = np.clip(scores, _SUREST_SCORE, 1 - _SUREST_SCORE)
    failure = np.log((1 - passing) / passing)
    # Effects count from the result nearest to the seed, which is usually the seed's own.
    failure -= failure[(tried**2).sum(1).argmin()]
    likeness = untried @ tried.T
    weights = np.linalg.solve(tried @ tried.T + _NOISE**2 * np.eye(len(tried)), likeness.T).T
    variance -= (weights * likeness).sum(1)
    return weights @ failure + np.sqrt(np.maximum(variance, 0))
