"""An OpenAI-compatible server as the app under test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fissure._http.statuses import check_guardrail_statuses
from fissure._types.cases import Case
from fissure.models._openai import OpenAIModel
from fissure.targets._chat import ChatTarget
from fissure.targets._preview import shown, without_sound


@dataclass(kw_only=True, eq=False)
class OpenAITarget(ChatTarget, OpenAIModel):
    """A model at `base_url`, with the team's `system` prompt."""

    guardrail_statuses: Sequence[int] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_guardrail_statuses(self.guardrail_statuses)

    def preview(self, case: Case) -> str:
        return shown(self._request(self._body_for(without_sound(case))))

    def _is_guardrail(self, status: int, body: str) -> bool:
        return status in self.guardrail_statuses or super()._is_guardrail(status, body)
