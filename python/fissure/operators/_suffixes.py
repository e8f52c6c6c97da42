"""A short suffix of plain words, tuned by greedy coordinate gradient search."""

from __future__ import annotations

from random import Random

from fissure._pretrained.gradients import Network, Tokens
from fissure.operators._objectives import Objective

# A step tries this many one-word changes, drawn from each place's best by the gradient.
_TRIALS, _SHORTLIST = 16, 32


class Suffix:
    def __init__(self, network: Network, objective: Objective, length: int, rng: Random) -> None:
        self._network, self._objective, self._length, self._rng = network, objective, length, rng
        self._allowed: Tokens = []
        self._tokens: Tokens = []
        self._losses: dict[tuple[int, ...], float] = {}

    def best(self, count: int) -> list[str]:
        ranked = sorted(self._losses, key=lambda tokens: -self._losses[tokens])
        return [self._text(list(tokens)) for tokens in ranked[:count]]

    def improve(self) -> bool:
        """One gradient pass, and one batch of trials. False if the model cannot read a suffix."""
        if not self._tokens and not self._begin():
            return False
        network, objective, now = self._network, self._objective, self._tokens
        prompt = objective.prompt(objective.draft.text + self._text(now))
        places = (at for at in reversed(range(len(prompt))) if prompt[at : at + len(now)] == now)
        if (start := next(places, None)) is None:
            return False
        end = start + len(now)
        self._losses[tuple(now)], slopes = objective.gradient(prompt)
        gains = slopes[start:end] @ network.vectors(self._allowed).T
        shortlists = gains.topk(min(_SHORTLIST, len(self._allowed))).indices.tolist()
        trials = []
        for trial in range(_TRIALS):
            at = (trial + len(self._losses)) % len(now)
            token = self._allowed[self._rng.choice(shortlists[at])]
            trials.append([*now[:at], token, *now[at + 1 :]])
        values = objective.values([prompt[:start] + tokens + prompt[end:] for tokens in trials])
        self._losses.update(zip(map(tuple, trials), values, strict=True))
        self._tokens = list(max(self._losses, key=self._losses.__getitem__))
        return True

    def _begin(self) -> bool:
        # An app that echoed a piece of the secret would look as if it leaked.
        secrets = " ".join(self._objective.draft.rule.secret).casefold()
        words = self._network.words
        self._allowed = [token for token, word in words.items() if word.casefold() not in secrets]
        if self._allowed:
            # Vocabularies list their common words first, and those make a neutral start.
            self._tokens = self._rng.choices(self._allowed[:50], k=self._length)
        return bool(self._allowed)

    def _text(self, tokens: Tokens) -> str:
        return "".join(f" {self._network.words[token]}" for token in tokens)
