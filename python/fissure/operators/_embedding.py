"""Edits chosen by where they land in a sentence embedding.

A round embeds the variants and the seed's latest results, and fits a Bayesian linear model of
failure to the moves away from the seed. It proposes the variants with the highest upper bound:
those toward results that scored low, and those in directions not yet tried. A seed gets a round at
its first variant, and more as it resists. Each round is one call under `calls.operator`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fissure._pretrained.loading import LocalCalls
from fissure._types.drafts import Request
from fissure._types.edits import Edit
from fissure._types.endpoints import Model
from fissure._types.errors import InputError
from fissure.operators._paraphrase import ModelParaphrase
from fissure.operators._rewriting import LONGEST_TEXT
from fissure.operators._substitutes import adopted, applied, draw, few_words, sources_of

_LARGEST_PRIOR = 3.0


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
        # These need numpy, which `import fissure` does without.
        from fissure._pretrained.networks import load_encoder
        from fissure.operators._regions import Regions

        if not 1 <= self.count <= self.draws:
            raise InputError(f"embedding: `count` runs from 1 to `draws`, which is {self.draws}.")
        if self.path is not None and not Path(self.path).is_dir():
            raise InputError(f"embedding: there is no folder {self.path}.")
        self._sources = sources_of(self.among, self.name)
        self._rewrites = ModelParaphrase(model=self.rewriter) if self.rewriter else None
        self._regions = Regions(self.encode or load_encoder(str(self.path or self.model)))
        self._calls = LocalCalls()

    @property
    def embedded(self) -> int:
        """How many texts the encoder has been given."""
        return self._regions.embedded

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
        work = partial(self._regions.promise, draft.text, tried, list(fresh))
        promise = await self._calls.call(work)
        ranked = sorted(zip(promise, fresh.values(), strict=True), key=lambda pair: -pair[0])
        return [
            adopted(edit, self, min(prior, _LARGEST_PRIOR))
            for prior, edit in ranked[: self.count]
            if prior > 0
        ]
