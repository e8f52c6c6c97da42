"""Any provider that litellm knows, as the app under test."""

from __future__ import annotations

import json
from dataclasses import dataclass

from fissure._types.cases import Case
from fissure.models._litellm import LiteLLMModel
from fissure.targets._chat import ChatTarget
from fissure.targets._preview import printable, without_sound


@dataclass(kw_only=True, eq=False)
class LiteLLMTarget(ChatTarget, LiteLLMModel):
    """A model under litellm's name for it, with the team's `system` prompt."""

    def preview(self, case: Case) -> str:
        body = self._body_for(without_sound(case))
        arguments = json.dumps(body, indent=2, ensure_ascii=False, default=str)
        return printable(f"litellm.acompletion\n\n{arguments}")
