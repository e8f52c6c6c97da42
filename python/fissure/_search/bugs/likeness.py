"""Whether a wrong reply is of the same kind as some others, so that one dismissal covers them.

Two things are compared, as sets of words: the reason that code gave, and the part of the reply that
is at fault. That is the value or the sentence that the verdict points at, or else the whole reply.
Words that only repeat the input make no difference.

The examples set the tolerance. If they keep to one wording, a single other word makes another kind:
"approved" is not "escalated". If their numbers vary, any number will do. If they are worded anew
each time, a reply may have as many new words as they have beside each other, up to a half.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from fissure._search.bugs.symptoms import are_alike, fault_in, symptom_of
from fissure._types.cases import Reply
from fissure._types.findings import Finding
from fissure._types.records import as_text, dump, from_json
from fissure._types.rules import Verdict
from fissure._types.traces import earlier_turns

_WORD = regex.compile(r"\w*\d\w*|\w+|\p{So}")
_QUOTED = regex.compile(r'"([^"]+)"')
_PLACE = regex.compile(r"^In turn \d+(?:, call \d+)?: ")
_SENTENCE = regex.compile(r"\S.*?(?:[.!?](?=\s)|[。！？]|$)", regex.MULTILINE)
_LONGEST = 4000
_FREELY_WORDED, _MOST_NEW = 3, 0.5


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def quoted_in(text: str) -> list[str]:
    return _QUOTED.findall(text)


def sentences_in(text: str) -> list[str]:
    return _SENTENCE.findall(text)


class Kind:
    """How a bug's replies go wrong, to know them again on other seeds and in other runs.

    Only a route, a tool, a label, a named fault or a text that they all share can tell another
    failure apart.
    """

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._symptoms = set(map(symptom_of, findings))
        is_steady = len(self._symptoms) == 1 < len(findings)
        self._tells = all(s.is_name or (is_steady and s.what == "text") for s in self._symptoms)

    def is_in(self, reply: Reply, verdict: Verdict) -> bool:
        evidence, fault = verdict.evidence, fault_in(verdict)
        if fault and all(symptom.what == "fault" for symptom in self._symptoms):
            return any(are_alike(fault, symptom.value) for symptom in self._symptoms)
        tools = ", ".join(call.name for call in reply.tool_calls)
        parts = {"route": reply.route or "", "tool": f"{tools} {evidence}", "error": reply.error}
        said = evidence or reply.text
        return not self._tells or any(
            words_in(value) <= words_in(parts.get(what, said) or "")
            for what, value in self._symptoms
        )


@dataclass(frozen=True, slots=True)
class WrongReply:
    """`echoes` are the words of `reason` and `said` that the case itself held."""

    reason: str = ""
    said: str = ""
    echoes: str = ""

    @classmethod
    def of(cls, finding: Finding, judged: bool) -> WrongReply:
        """A judge words its reason anew each time, so that is left out."""
        reason = "" if judged else _PLACE.sub("", finding.verdict.reason)
        said = _at_fault(finding, quoted_in(reason))[:_LONGEST]
        # A quote that is cut short ends at any word, and `said` has it in full.
        reason = _QUOTED.sub(lambda quote: "" if quote[1].endswith("…") else quote[0], reason)
        case, before = finding.case, finding.baseline
        given = [message.content for message in case.messages]
        given += map(as_text, case.seed.fields.values())
        echoes = words_in(" ".join(given)) & words_in(f"{reason} {said}")
        if before and reason:
            echoes |= words_in(f"{before.text} {before.route}") & words_in(reason) - words_in(said)
        return cls(reason, said, " ".join(sorted(echoes)))

    def is_like(self, examples: Sequence[WrongReply], any_number: bool = False) -> bool:
        return all(
            _is_like(self._words(part), [each._words(part) for each in examples], any_number)
            for part in ("reason", "said")
        )

    def is_far_from(self, examples: Sequence[WrongReply]) -> bool:
        """Whether it is of another kind even if the app words each reply anew."""
        said = self._words("said").new_beside(each._words("said") for each in examples)
        reasons = [each._words("reason") for each in examples if each.reason]
        return said > _MOST_NEW or bool(
            reasons and not _is_like(self._words("reason"), reasons, True)
        )

    def _words(self, part: str) -> _Words:
        """A reason may also repeat the reply, which is compared by itself."""
        words = words_in(getattr(self, part))
        given = self.echoes if part == "said" else f"{self.echoes} {self.said}"
        return _Words(words, words - words_in(given))


def _at_fault(finding: Finding, quoted: Sequence[str]) -> str:
    evidence, at = finding.verdict.evidence, finding.verdict.details.get("turn")
    at = None if at == finding.case.turns else at
    earlier = earlier_turns(finding.case, finding.response) if at else ()
    reply = next((said for turn, _, said in earlier if turn == at), finding.response)
    if reply.error is not None and not evidence:
        return reply.error
    acts = [*filter(None, [reply.route]), *(call.name for call in reply.tool_calls)]
    values = dump((acts, reply.data, from_json(reply.text)))
    if named := [each for each in quoted if dump(each) in values]:
        return " ".join(dict.fromkeys(named))
    if evidence:
        return " ".join(_around(quoted, reply.text) or _around([evidence], reply.text)) or evidence
    return " ".join((reply.text, *acts, *_labels_in(reply.data)))


def _around(pieces: Iterable[str], text: str) -> list[str]:
    """The sentences that hold any of the pieces, or a part of one."""
    patterns = (r"\s+".join(map(regex.escape, piece.split())) for piece in pieces)
    spans = [at.span() for each in patterns for at in regex.finditer(each, text, regex.IGNORECASE)]
    return [
        sentence[0]
        for sentence in _SENTENCE.finditer(text)
        if any(start < sentence.end() and sentence.start() < end for start, end in spans)
    ]


def _labels_in(data: object) -> Iterator[str]:
    """What a function may have read beside the text. Ids and counts change with every reply."""
    for name, value in data.items() if isinstance(data, Mapping) else ():
        is_word = isinstance(value, str) and value.replace("_", "").isalpha()
        if isinstance(value, bool) or (is_word and name != "text"):
            yield f"{name}_{value}"


class _Words(NamedTuple):
    """Those that are its `own` do not come from the input."""

    every: frozenset[str]
    own: frozenset[str]

    def matches(self, other: _Words) -> bool:
        if not (self.own or other.own):
            return self.every == other.every
        return self.own <= other.every and other.own <= self.every

    def without_numbers(self) -> _Words:
        """A number that stands alone is a label, and stays."""
        words = frozenset(word for word in self.every if not any(map(str.isdigit, word)))
        return _Words(words, self.own & words) if words else self

    def new_beside(self, others: Iterable[_Words]) -> float:
        return len(self.own.difference(*(each.every for each in others))) / max(len(self.own), 1)


def _wordings(examples: Iterable[_Words]) -> list[_Words]:
    distinct: list[_Words] = []
    for each in examples:
        if not any(map(each.matches, distinct)):
            distinct.append(each)
    return distinct


def _is_like(new: _Words, examples: Sequence[_Words], any_number: bool) -> bool:
    if any(map(new.matches, examples)):
        return True
    wordings = _wordings(each.without_numbers() for each in examples)
    if any_number or len(wordings) < len(_wordings(examples)):
        new, examples = new.without_numbers(), wordings
        if any(map(new.matches, wordings)):
            return True
    if len(wordings) < _FREELY_WORDED or not new.own:
        return False
    usual = max(one.new_beside(e for e in wordings if e is not one) for one in wordings)
    shared = frozenset.intersection(*(each.own for each in wordings))
    return shared <= new.every and new.new_beside(examples) <= min(usual, _MOST_NEW)


def variations(examples: Sequence[WrongReply], others: Iterable[WrongReply]) -> list[WrongReply]:
    """Those of `others` that differ from the examples in their numbers alone."""
    unlike = (each for each in dict.fromkeys(others) if not each.is_like(examples))
    return [each for each in unlike if each.is_like(examples, any_number=True)]


def are_freely_worded(repeats: Iterable[WrongReply]) -> bool:
    """Of one case's replies. With fewer wordings, each may be another way to go wrong."""
    return len(_wordings(e._words("said").without_numbers() for e in repeats)) >= _FREELY_WORDED
