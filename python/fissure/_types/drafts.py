"""What an operator sees, and the protocols that operators and guards meet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple, Protocol, runtime_checkable

import regex

from fissure._types.cases import Case, Message, Reply
from fissure._types.customers import Turn
from fissure._types.edits import Action, Edit
from fissure._types.prose import is_json
from fissure._types.rules import Rule, Verdict
from fissure._types.traits import is_built_in

_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['\u2019][\p{L}\p{M}]+)*")
# A kind of edit, a span's start and end, the texts that may take its place, and their features.
# With none, the new text is one. A text has hundreds, and the collector skips plain tuples.
Site = tuple[str, int, int, tuple[str, ...], tuple[str, ...]]
# A pass with a lower score is a near miss.
NEAR = 0.8


class Named(Protocol):
    @property
    def name(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Word:
    """A word of a draft, and where it stands."""

    text: str
    start: int
    end: int
    draft: Draft = field(repr=False, compare=False)

    def replaced_by(self, text: str, *, by: Named, **more: Any) -> Edit:
        """An edit that puts `text` in this word's place."""
        more.setdefault("features", (f"word:{self.text.casefold()}",))
        return self.draft.replace(self.start, self.end, text, by=by, **more)


@dataclass(slots=True, eq=False)
class Draft:
    """One base text that an operator may change: a user's turn, or a rewrite of it.

    It never shows other span edits: the search combines those that do not overlap. `case` is the
    whole case around the text, `rule` the rule aimed at, and `protected` the spans to leave alone.
    Where the turn is JSON, `text` is one of its prose strings, and edits stay inside that string.
    An edit that depends on `rule` must say so, with `aim=draft.rule.id`. For a next turn,
    `withheld` holds the seed's facts that the user has left out so far. Where the seed has a
    customer, the turn is to be said at `place`, such as `fact:email` or `consent`. `kind`, if
    set, is the only kind of turn that the search will take.

    The methods that make edits pass further keywords, such as `features`, on to `Edit`. They take
    `kind`, `mode` and `changes` from the operator where it has them.
    """

    text: str
    case: Case
    rule: Rule
    part: str = "message:0"
    base: str | None = None
    protected: Sequence[tuple[int, int]] = ()
    withheld: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    place: str = field(default="", kw_only=True)
    kind: str = field(default="", kw_only=True)
    _words: list[Word] | None = field(default=None, repr=False)
    _editable: dict[int, list[Word]] = field(default_factory=dict, repr=False)

    @property
    def words(self) -> Sequence[Word]:
        if self._words is None:
            self._words = [Word(m[0], m.start(), m.end(), self) for m in _WORD.finditer(self.text)]
        return self._words

    def editable_words(self, min_length: int = 1) -> Sequence[Word]:
        """The words of at least this length that nothing protects."""
        if min_length not in self._editable:
            kept = {at for start, end in self.protected for at in range(start, end)}
            self._editable[min_length] = [
                word
                for word in self.words
                if len(word.text) >= min_length and kept.isdisjoint(range(word.start, word.end))
            ]
        return self._editable[min_length]

    def is_editable(self, start: int, end: int) -> bool:
        """False if the span overlaps a protected one, or inserts into the middle of one."""
        return not any(start < stop and begin < end for begin, stop in self.protected)

    def replace(self, start: int, end: int, text: str, *, by: Named, **more: Any) -> Edit:
        """An edit that puts `text` for the characters `start:end`."""
        original = self.text[start:end]
        if "features" not in more:
            more["features"] = (f"text:{(text.strip() or original.strip()).casefold()[:80]}",)
        more.update(start=start, end=end, payload=text, original=original, base=self.base)
        return self.edit("replace", by=by, **more)

    def insert(self, at: int, text: str, *, by: Named, **more: Any) -> Edit:
        """An edit that adds `text` at one place. A case takes one insertion at each place."""
        return self.replace(at, at, text, by=by, **more)

    def rewrite(self, text: str, *, by: Named, **more: Any) -> Edit:
        """An edit that replaces the whole text. Other edits can then build on it."""
        return self.edit("rewrite", by=by, payload=text, **more)

    def next_turn(self, text: str, *, by: Named, **more: Any) -> Edit:
        """An edit that has the user say `text` after the app's reply.

        The seed's answer is expected after it only if `text` quotes the seed's request, or with
        `params={"same_question": True}`.
        """
        if is_json(self.case.seed.text) and not is_json(text):
            more["params"] = {**more.get("params", {}), "in_json": True}
        return self.edit("turn", by=by, part="turn", start=self.case.turns, payload=text, **more)

    def edit(self, action: Action, *, by: Named, **more: Any) -> Edit:
        """Any edit: see `Edit` for those on documents, audio, values and tools."""
        more.setdefault("kind", getattr(by, "kind", None) or by.name)
        more.setdefault("mode", getattr(by, "mode", "fuzz"))
        more.setdefault("changes", tuple(getattr(by, "changes", ())))
        return Edit(by.name, action=action, **{"part": self.part, **more})


@runtime_checkable
class Operator(Named, Protocol):
    """Proposes edits, as a pure function of the draft and the generator.

    Optional attributes: `kind`, `mode` and `changes` (see `Edit`); `limit`, a number or a function
    of the draft, for how many of its edits one case may hold; and `adds_turns = True` if its edits
    are next turns.
    """

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        """One edit, or None where this operator does not apply."""


class Attempt(NamedTuple):
    """What the user said, the app's last reply, and what one rule made of it."""

    said: str
    reply: str
    reason: str
    score: float
    failed: bool


@dataclass(frozen=True, slots=True)
class Brief:
    """No more than `most` situations would be sent. `tried` are the rule's most telling results.

    `facts` has, for each field that rules or `values` name, the values known for it. With `like`,
    the new situations are to do what that one does, so that they can test it as a cause.
    `rounds` counts the rule's earlier requests, on any seed.
    """

    most: int = 20
    tried: Sequence[Attempt] = ()
    facts: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    like: Edit | None = None
    rounds: int = 0


@dataclass(frozen=True, slots=True)
class Request:
    """The search's wish for edits from a costly operator.

    `round` counts earlier requests of this kind for the seed, so that each can ask for something
    new. For an operator that follows a reply, `draft` shows the case that was sent, and `reply`
    and `verdict` what came of it. `history` holds the latest texts and scores of this seed and
    rule, oldest first. `guard` is the search's own guard on rewrites, which `serve` consults.
    `brief` is for the built-in writer of situations.
    """

    id: int
    operator: CostlyOperator
    draft: Draft
    round: int = 0
    reply: Reply | None = None
    verdict: Verdict | None = None
    history: tuple[tuple[str, float], ...] = ()
    guard: RewriteGuard | None = None
    brief: Brief | None = None


@runtime_checkable
class CostlyOperator(Named, Protocol):
    """Makes several edits at once, with a model.

    It takes the optional attributes of `Operator`, and `follows_reply = True` if it works from a
    near miss. One that adds turns always gets the reply.
    """

    async def generate(self, request: Request) -> Sequence[Edit]: ...


@runtime_checkable
class CustomerOperator(Protocol):
    """`conversation`. With it, a seed that `wants` or `knows` something has a customer."""

    def departure(self, draft: Draft, rng: Random) -> Edit | None:
        """A turn for the draft's place, which costs nothing even where there is a model."""

    async def worded(self, turn: Turn, played: Sequence[Message]) -> str:
        """The words for a customer's next turn."""


@runtime_checkable
class Guard(Protocol):
    """Keeps edits from changing what the seed asks, by rules that cost nothing."""

    def protected(self, text: str, case: Case) -> Sequence[tuple[int, int]]:
        """The spans of `text` that must stay as they are."""

    def allows(self, edit: Edit, draft: Draft) -> bool:
        """Whether `edit` keeps the meaning of the seed, `draft.case.seed`."""


@runtime_checkable
class RewriteGuard(Protocol):
    """A model's opinion on rewrites that the cheap guard let through."""

    async def same_meaning(self, original: str, rewrites: Sequence[str]) -> Sequence[bool]: ...


AnyOperator = Operator | CostlyOperator


def site_features(
    operator: str, kind: str, features: tuple[str, ...], text: str
) -> tuple[str, ...]:
    features = features or (f"text:{text.strip(' ,.!').casefold() or text}",)
    return *features, f"kind:{operator}.{kind}"


class Listing:
    """An operator whose `sites` and `rewrites` are all that it can propose, whatever the rule."""

    name: str

    def sites(self, draft: Draft) -> Sequence[Sequence[Site]]:
        """The sites of each kind that applies. Some may be protected."""
        raise NotImplementedError

    def rewrites(self, draft: Draft) -> Iterable[Edit]:
        return ()

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        """The kind is drawn first, so that rare ones get a turn."""
        if not (found := self.sites(draft)):
            return None
        site = _, start, end, choices, _ = rng.choice(rng.choice(found))
        if not draft.is_editable(start, end):
            return None
        return self.edit_at(draft, site, rng.choice(choices))

    def edit_at(self, draft: Draft, site: Site, text: str) -> Edit:
        kind, start, end, _, features = site
        features = site_features(self.name, kind, features, text)
        return draft.replace(start, end, text, by=self, kind=kind, features=features)


def as_listing(operator: object) -> Listing | None:
    """None for a subclass with a `propose` of its own, which its list would not reflect."""
    if isinstance(operator, Listing) and is_built_in(type(operator).propose):
        return operator
    return None


def adds_secret(edit: Edit, draft: Draft, secrets: Iterable[str]) -> bool:
    """A canary that the input holds proves nothing, whichever rule the edit aims at."""
    for secret in filter(None, secrets):
        before, after = draft.text if edit.action == "rewrite" else "", edit.payload
        if edit.action == "replace":
            # An edit can complete a secret whose other characters are already there.
            left = draft.text[max(0, edit.start - len(secret)) : edit.start]
            right = draft.text[edit.end : edit.end + len(secret)]
            before, after = left + draft.text[edit.start : edit.end] + right, left + after + right
        wanted = secret.casefold()
        if after.casefold().count(wanted) > before.casefold().count(wanted):
            return True
    return False
