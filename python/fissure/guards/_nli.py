"""A local NLI model's opinion on whether rewrites keep the meaning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fissure._calls.threads import call_function
from fissure._pretrained.nli import load_nli
from fissure._types.errors import InputError


@dataclass(kw_only=True, eq=False)
class NliGuard:
    """Lets a rewrite by if it entails the original with `threshold` probability.

    So it may add to the original, as personas do; `both_ways` forbids that.
    `model` is a Hugging Face name or a folder, loaded on first use.
    """

    model: str = "cross-encoder/nli-deberta-v3-xsmall"
    # Fitted for this model, one way, on PAWS's dev rows by benches/guard.py.
    threshold: float = 0.953
    both_ways: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(f"`threshold` runs from 0 to 1, not {self.threshold}.")

    async def same_meaning(self, original: str, rewrites: Sequence[str]) -> Sequence[bool]:
        if not rewrites:
            return []
        kept: set[str] = await call_function(self._kept, original, rewrites)
        return [rewrite in kept for rewrite in rewrites]

    def _kept(self, original: str, rewrites: Sequence[str]) -> set[str]:
        pairs = self._entailed([(rewrite, original) for rewrite in rewrites])
        if not self.both_ways:
            return {rewrite for rewrite, _ in pairs}
        return {rewrite for _, rewrite in self._entailed([(b, a) for a, b in pairs])}

    def _entailed(self, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
        scored = zip(pairs, load_nli(self.model).score(pairs), strict=True)
        return [pair for pair, inference in scored if inference.entailment >= self.threshold]
