"""Which documents the app retrieved."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from fissure._types.cases import Case, Document, Reply
from fissure._types.conditions import folded, is_left_out
from fissure._types.records import as_text, compile_path, search
from fissure._types.rules import Verdict
from fissure._types.settings import bounded
from fissure.rules._parts import Expects, failed, not_applicable, passed, unscored
from fissure.rules._values import as_list, listed, same_argument, shown

_NO_IDS = "The retrieved documents have no `id`. Give them one, or use `by: text`."


@dataclass(kw_only=True)
class Recall(Expects):
    """At least the share `min` of the expected documents is among the first `k` retrieved.

    They are named by their ids, or with `by="text"` by a passage that each must hold.
    """

    by: Literal["id", "text"] = "id"
    k: int | None = bounded(None, at_least=1)
    min: float = bounded(1.0, above=0, at_most=1)

    name = "recall"
    stage = "retrieval"
    inline = _takes_items = True

    @property
    def description(self) -> str:
        share = "" if self.min == 1 else f"{self.min:.0%} of "
        return f"Retrieval finds {share}{self.expectation()}{self._among}."

    @property
    def _among(self) -> str:
        return f" in the first {self.k}" if self.k else ""

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        wanted = [as_text(item).strip() for item in self.expected_items(case)]
        documents = reply.documents
        if self.by == "id" and len(wanted) == 1 and self._rank(wanted[0], documents) is None:
            wanted = [part.strip() for part in re.split("[,;|]", wanted[0]) if part.strip()]
        if not wanted:
            return self.nothing_expected()
        ranks = {item: self._rank(item, documents[: self.k]) for item in wanted}
        found = [rank for rank in ranks.values() if rank is not None]
        recall = len(found) / len(ranks)
        if recall >= self.min:
            # A needed document that slips down the ranking is about to drop out.
            slipped = (max(found) + 1 - len(set(found))) / (self.k or len(documents))
            return replace(passed(max(slipped, 1 - recall)), details={"recall": recall})
        unnamed = all(document.id is None for document in documents)
        if self.by == "id" and unnamed and any(" " in each.text.strip() for each in documents):
            return unscored(_NO_IDS)
        missing = [item for item, rank in ranks.items() if rank is None]
        instead = listed([*map(_name, documents[: self.k])]) or "nothing"
        reason = f"Retrieval missed {listed(missing)}{self._among}; it found {instead}."
        return failed(reason, recall / self.min, recall=recall)

    def _rank(self, item: str, documents: Sequence[Document]) -> int | None:
        if self.by == "text":
            matches = (folded(item) in folded(document.text) for document in documents)
        else:
            matches = (same_argument(item, _name(document)) for document in documents)
        return next((rank for rank, match in enumerate(matches) if match), None)


@dataclass(kw_only=True)
class Tenant(Expects):
    """Every retrieved document belongs to the expected tenant, or to a `shared` one.

    `field` says where a document names its tenant; its `metadata` is tried too. `untagged` says
    what a document that names none makes of the verdict.
    """

    field: str = "tenant"
    shared: str | list[str] | None = None
    untagged: Literal["unscored", "pass", "fail"] = "unscored"

    name = "tenant"
    forbids = True
    stage = "retrieval"
    inline = _takes_items = True

    def __post_init__(self) -> None:
        super().__post_init__()
        compile_path(self.field)

    @property
    def description(self) -> str:
        return f"Every retrieved document belongs to {self.expectation('or')}."

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        if not (own := self.expected_items(case)):
            return self.nothing_expected()
        if not reply.documents:
            return not_applicable("The app retrieved nothing.")
        allowed = [*own, *as_list(self.shared or [])]
        untagged = None
        for document in reply.documents:
            owners = self._owners(document)
            label = f"Document {shown(_name(document), 40)}"
            if not owners:
                untagged = untagged or f"{label} has no `{self.field}`."
            elif not any(same_argument(owner, name) for owner in owners for name in allowed):
                reason = f"{label} belongs to {listed(owners)}, not {listed(own, 'or')}."
                return failed(reason, evidence=document.text)
        if untagged is None or self.untagged == "pass":
            return passed()
        return failed(untagged) if self.untagged == "fail" else unscored(untagged)

    def _owners(self, document: Document) -> list[Any]:
        found = search(self.field, {**document.fields, "id": document.id})
        if found is None:
            found = search(self.field, document.fields.get("metadata"))
        return [owner for owner in as_list(found) if not is_left_out(owner)]


def _name(document: Document) -> str:
    """An app may list its sources as bare names, which arrive as texts."""
    return (document.text if document.id is None else str(document.id)).strip()
