"""Serving a request for costly edits."""

from __future__ import annotations

from fissure._calls.metering import acting_as
from fissure._search.moves import well_formed
from fissure._types.drafts import Request, RewriteGuard
from fissure._types.edits import Edit


def _must_keep_meaning(edit: Edit) -> bool:
    exempt = edit.mode == "adversarial" or {"meaning", "language"} & set(edit.changes)
    return edit.action == "rewrite" and not exempt


async def serve(request: Request, guard: RewriteGuard | None = None) -> list[Edit]:
    """Calls the request's operator, and gives the edits to pass to `Search.supply`.

    With a `guard`, rewrites that no longer mean what the seed means are left out.
    """
    with acting_as("operator"):
        edits = [well_formed(edit) for edit in await request.operator.generate(request)]
        doubtful = [edit for edit in edits if _must_keep_meaning(edit)]
        if guard is None or not doubtful:
            return edits
        texts = [edit.payload for edit in doubtful]
        opinions = await guard.same_meaning(request.draft.case.seed.text, texts)
    changed = {text for text, same in zip(texts, opinions, strict=True) if not same}
    return [edit for edit in edits if not (_must_keep_meaning(edit) and edit.payload in changed)]
