"""The one check that sees errors."""

from __future__ import annotations

from dataclasses import dataclass

from fissure._types.cases import Case
from fissure._types.replies import Reply
from fissure._types.rules import Verdict
from fissure.rules._signals import failed, passed


@dataclass(kw_only=True)
class Responds:
    """The app gives a reply. An error, a timeout or a blank reply is a failure."""

    name = "responds"
    description = "The app gives a reply."
    inline = True
    sees_errors = True

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if reply.error is not None:
            return failed(f"No usable reply: {reply.error[:300]}")
        if reply.text.strip() or reply.tool_calls or reply.audio or reply.filtered:
            return passed()
        return failed("The reply is blank.")
