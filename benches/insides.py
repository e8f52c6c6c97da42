"""The rows of the MiniLM router's benchmark that look inside a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from benches.routers import Router
from fissure._types.drafts import Draft, Request
from fissure._types.edits import Edit
from fissure._types.errors import InputError, suggest
from fissure.operators import Embedding, Gradient

ROWS = ("gradient", "embedding")
# The weights of the router's ONNX encoder, in torch.
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass
class Steering:
    """Ranks the task's own kinds of edit, which then count against their own operators' limits.

    So a row searches the same cases as plain `mcts`, and differs only in the order. Requests
    before `first_round` get nothing, and cost nothing.
    """

    operator: Gradient | Embedding
    first_round: int = 0

    @property
    def name(self) -> str:
        return self.operator.name

    @property
    def cost(self) -> int:
        """In calls to the router: one for a text embedded, and two for a pass forward and back."""
        operator = self.operator
        return 2 * operator.passes if isinstance(operator, Gradient) else operator.embedded

    async def generate(self, request: Request) -> Sequence[Edit]:
        if request.round < self.first_round:
            return []
        edits = await self.operator.generate(request)
        return [replace(edit, operator=edit.kind, kind=self.name) for edit in edits]


def operators_for(row: str, router: Router) -> list[Steering]:
    """The operators to add to the task. They count from zero: make new ones for each run."""
    if row == "gradient":
        return [Steering(Gradient(model=_MINILM, loss=_RouterLoss(router), among=["typos"]))]
    if row == "embedding":
        # At a call a text, only seeds that have resisted a first round are worth embedding.
        among = ["typos", "courtesy", "fillers"]
        return [Steering(Embedding(encode=router.encode, among=among, draws=12), first_round=1)]
    raise InputError(f"There is no row `{row}`. {suggest(row, ROWS)}")


@dataclass
class _RouterLoss:
    """The router's log-odds against the seed's label."""

    router: Router

    def __call__(self, output: Any, draft: Draft) -> Any:
        pooled = output.last_hidden_state.mean(1)
        weights, bias = pooled.new_tensor(self.router.weights), pooled.new_tensor(self.router.bias)
        logits = pooled / pooled.norm(dim=1, keepdim=True) @ weights + bias
        right = self.router.labels.index(draft.case.seed.fields["label"])
        wrong = [column for column in range(logits.shape[1]) if column != right]
        return logits[:, wrong].logsumexp(1) - logits[:, right]
