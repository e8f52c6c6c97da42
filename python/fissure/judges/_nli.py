"""A local judge that needs no key: is the reply supported by its sources?

The score is that of the weakest sentence, which is quoted as the evidence. Long sources are read in
overlapping windows. English small talk, a bare "yes" and "I don't know" are not claims: a reply
with nothing else is `not_applicable`. One with no source is `unscored`. Calibration also weighs
the judge's other parts, such as contradiction and word overlap.

NLI models are trained on short texts, and may read a long, unrelated source as a contradiction.
Audit `test: contradiction` on your own rows before you rely on it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from fissure._calls.threads import call_function
from fissure._pretrained.nli import DEFAULT_MODEL, Inference, across_premises, load_nli
from fissure._pretrained.overlap import claims, word_signals
from fissure._types.cases import Case, Document, Reply
from fissure._types.errors import EndpointStopped, InputError, import_extra
from fissure._types.records import dump
from fissure._types.rules import Rule, Verdict
from fissure._types.settings import Validated

_EDGE = 0.002


def _by_odds(chance: float) -> float:
    """Log-odds, scaled to run from 0 to 1: they tell a chance of 0.9 from one of 0.999."""
    odds = (chance + _EDGE) / (1 - chance + _EDGE)
    return (1 + math.log(odds, 1 + 1 / _EDGE)) / 2


@dataclass(kw_only=True, eq=False)
class NliJudge(Validated):
    """Holds each sentence of the reply against the sources, with an NLI model.

    `test: groundedness` fails a sentence that they do not support, and `test: contradiction` only
    one that they deny. The sources are the seed's field `seed_field`, or else the documents and
    tool results of the reply and the case. A rule's text is not read.
    """

    model: str = DEFAULT_MODEL
    test: Literal["groundedness", "contradiction"] = "groundedness"
    seed_field: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for package in ("torch", "transformers"):
            if find_spec(package) is None:
                import_extra(package, "nli")

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> list[Verdict]:
        verdict: Verdict = await call_function(self._verdict, case, reply)
        return [verdict] * len(rules)

    def _verdict(self, case: Case, reply: Reply) -> Verdict:
        stated, sources = claims(reply.text), self._sources(case, reply)
        if not stated:
            return Verdict(status="not_applicable", reason="The reply claims nothing.")
        if not sources:
            wanted = f"seed field `{self.seed_field}`" if self.seed_field else "document"
            return Verdict(status="unscored", reason=f"No {wanted} to hold the reply against.")
        inferences = self._infer(stated, sources)
        weakest = min(stated, key=lambda claim: inferences[claim].entailment)
        most_denied = max(stated, key=lambda claim: inferences[claim].contradiction)
        support, denial = inferences[weakest].entailment, inferences[most_denied].contradiction
        supported_length = sum(len(claim) * inferences[claim].entailment for claim in stated)
        members = {
            "entailment": support,
            "entailment_odds": _by_odds(support),
            "mean_entailment": supported_length / sum(map(len, stated)),
            "no_contradiction": 1 - denial,
            **word_signals(reply.text, "\n".join(sources)),
        }
        if self.test == "contradiction":
            score, evidence = 1 - denial, most_denied
            reason = f"The sources contradict this sentence with probability {denial:.2f}."
        else:
            score, evidence = support, weakest
            reason = f"The sources support this sentence with probability {support:.2f}."
        return Verdict(score, reason=reason, evidence=evidence, details={"members": members})

    def _sources(self, case: Case, reply: Reply) -> list[str]:
        if self.seed_field:
            texts = [each.text for each in Document.many(case.seed.fields.get(self.seed_field))]
        else:
            texts = [each.text for each in (*reply.documents, *case.documents)]
            texts.append(reply.context or "")
            results = (call.result for call in reply.tool_calls if call.result is not None)
            texts += (result if isinstance(result, str) else dump(result) for result in results)
        return [text for text in dict.fromkeys(texts) if text.strip()]

    def _infer(self, stated: list[str], sources: list[str]) -> dict[str, Inference]:
        try:
            nli = load_nli(self.model)
        except InputError as error:  # it would fail again on every reply
            raise EndpointStopped(str(error)) from error
        scored = iter(nli.score([(source, claim) for claim in stated for source in sources]))
        found = {claim: across_premises([next(scored) for _ in sources]) for claim in stated}
        # A sentence may join facts from several sources, none of which supports it alone.
        open_claims = [c for c in found if found[c].neutral >= 0.5] if len(sources) > 1 else []
        together = nli.score([("\n".join(sources), claim) for claim in open_claims])
        for claim, inference in zip(open_claims, together, strict=True):
            found[claim] = across_premises([found[claim], inference])
        return found
