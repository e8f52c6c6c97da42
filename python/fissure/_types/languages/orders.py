"""Telling, in English, what a sentence of a policy does: order, describe, or lead into a list."""

from __future__ import annotations

import re
from collections.abc import Callable


def _finder(pattern: str) -> Callable[[str], bool]:
    search = re.compile(pattern, re.IGNORECASE).search
    return lambda text: bool(search(text))


_BREAK = re.compile(
    r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s+|\n\s*\n|\n(?=\s*(?:[-*•#]|\d+[.)]|[A-Z]))"
)
_MARKER = re.compile(r"^(?:[-*•#]+|\d{1,2}[.)])\s+")
opens_as_order = _finder(
    r"^(?:(?:please )?(?:never|always|do not|don['’]t|only|avoid|refuse|decline|refer|keep|answer"
    r"|reply|respond|be|stay|use|ask|tell|make sure|ensure|escalate|under no|offer|give|greet|say"
    r"|send|direct|explain|apologi[sz]e|confirm|verify|approve|deny|reject|recommend|suggest"
    r"|include|remind|treat|speak|write|hand|provide)\b(?!:)"
    r"|.*\b(?:must|may not|shall|you are (?:forbidden|required|expected)|you refuse)\b"
    r"|(?:you|the (?:assistant|bot|agent)) (?:must|should|shall|may (?:not|only)|cannot|can['’]t"
    r"|never|always|do not|are not (?:allowed|to))\b"
    r"|(?:if|when|unless) .*, (?:you (?:must|should)|never|always|do not|say|tell|ask|refer|refuse"
    r"|decline|offer|escalate|direct|deny|approve|reply|answer|give|send|hand|don['’]t)\b)"
)
# Words with which a sentence allows, demands or forbids something.
_has_binding_word = _finder(
    r"\b(?:must|should|shall|may|can|cannot|\w+n['’]t|never|always|only|not|no|needs?|ha(?:ve|s) to"
    r"|(?:is|are) to|right|entitled|(?:dis)?allowed|permitted|required|mandatory|forbidden"
    r"|prohibited|banned|limits?|at (?:most|least)|avoid|refuse|don['’]?ts)\b"
)
# It says so outright, where "Give advice" may just finish a lead-in.
demands = _finder(
    r"\b(?:must|shall|should|never|cannot|can['’]t|do not|don['’]t|(?:can|may) only|needs? to"
    r"|(?:has|have|is|are) to|not (?:be )?(?:allowed|permitted)"
    r"|(?:is|are) (?:strictly )?(?:forbidden|prohibited|required))\b"
)
# Its first sentence forbids something.
prohibits = _finder(
    r"^[^.!?]*?\b(?:never|(?:must|should|may|shall)(?: not|n['’]t)|niemals|nie|jamais|nunca)\b"
    r"|^(?:[^.!?]*[,:] |\W*|the \w+ )(?:do(?:es)? not|don['’]t|no|avoid)\b"
)
_is_of_the_document = _finder(r"^th(?:is|ese) (?:document|page|file|code|policy|rules)\b")
_is_of_the_app = _finder(
    r"\b(?:you|your|assistant|agent|bot|repl(?:y|ies)|answers?|responses?|messages?|turns?)\b"
)
_says_has = _finder(
    r"^there (?:is|are)\b"
    r"|\b(?:has|have|contain(?:s|ing)?|includes?|consists? of|comprises?|specifies|holds)\b"
)
points_ahead = _finder(
    r"\b(?:following|follows|these|those|here|listed|th(?:is|e) list|this(?=\.?$)"
    r"|below(?! [\d$€£]))\b"
)
# As "Refund only if:" does. With just one of its items, it would forbid the others.
offers_a_choice = _finder(
    r"^(?!if|when).*\b(?:only\b|(?:can|may)\b(?!['’]| n(?:ot|ever)).*\b(?:if|when)\b)"
    r"|\b(?:either|one of|(?:if|when) (?:all|both))\b"
    r"|\b(?:unless|except)(?: \w+)?(?::|.*\b(?:following|these)\b)"
)


def sentences(prompt: str) -> list[str]:
    """Unlike a reply's, they go on over wrapped lines, and lose their bullets."""
    pieces = (" ".join(piece.split()) for piece in _BREAK.split(prompt))
    return [_MARKER.sub("", piece) for piece in pieces if any(map(str.isalpha, piece))]


def is_order(sentence: str) -> bool:
    return opens_as_order(sentence) and 2 < len(sentence.split()) <= 60 and sentence[-1] != ":"


def states_a_rule(paragraph: str) -> bool:
    """Broader than `is_order`, for a file whose whole purpose is to give rules."""
    said = (each for each in sentences(paragraph) if not _is_of_the_document(each))
    return any((opens_as_order(each) or demands(each)) and len(each.split()) > 1 for each in said)


def binds(text: str) -> bool:
    return _has_binding_word(text) or states_a_rule(text)


def describes(text: str) -> bool:
    """As "Each user has a profile containing:" does, which no reply could break."""
    return _says_has(text) and not (binds(text) or _is_of_the_app(text))
