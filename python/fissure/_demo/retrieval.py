"""TF-IDF search over the FAQ."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

_WORD = re.compile(r"[a-z]+")
_STOP_WORDS = frozenset(
    _WORD.findall(
        "a about am an and are at be but by can could did do does for from get had has have i if "
        "in is it m me my of on or s so t that the there this to ve was we what will with would "
        "you your hi hello hey please thanks thank"
    )
)


def _terms(text: str) -> Counter[str]:
    """Words, and their runs of three letters, which match across endings and typos."""
    terms: Counter[str] = Counter()
    for word in _WORD.findall(text.casefold()):
        if word not in _STOP_WORDS:
            padded = f"<{word}>"
            terms.update([padded, *(padded[at : at + 3] for at in range(len(word)))])
    return terms


class Index:
    """Ranks topics by the cosine between a query and the nearest of their sample questions."""

    def __init__(self, questions: Mapping[str, Sequence[str]]) -> None:
        samples = [(topic, _terms(text)) for topic, texts in questions.items() for text in texts]
        self._topics = [topic for topic, _ in samples]
        seen_in = Counter(term for _, terms in samples for term in terms)
        self._rarity = {term: math.log(1 + len(samples) / n) for term, n in seen_in.items()}
        self._postings: dict[str, list[tuple[int, float]]] = {term: [] for term in seen_in}
        for sample, (_, terms) in enumerate(samples):
            for term, weight in self._vector(terms).items():
                self._postings[term].append((sample, weight))

    def search(self, query: str) -> list[tuple[str, float]]:
        """Every topic with its similarity, best first."""
        similarities = [0.0] * len(self._topics)
        for term, weight in self._vector(_terms(query)).items():
            for sample, other in self._postings[term]:
                similarities[sample] += weight * other
        best: dict[str, float] = {}
        for topic, similarity in zip(self._topics, similarities, strict=True):
            best[topic] = max(similarity, best.get(topic, 0.0))
        return sorted(best.items(), key=lambda item: -item[1])

    def _vector(self, terms: Counter[str]) -> dict[str, float]:
        weights = {
            term: (1 + math.log(count)) * self._rarity[term]
            for term, count in terms.items()
            if term in self._rarity
        }
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}
