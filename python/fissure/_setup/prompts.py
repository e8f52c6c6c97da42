"""What a system prompt says by itself: its orders, and the codes that it keeps secret."""

from __future__ import annotations

import re

_BREAK = re.compile(
    r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s+|\n\s*\n|\n(?=\s*(?:[-*•#]|\d+[.)]|[A-Z]))"
)
_MARKER = re.compile(r"^(?:[-*•#]+|\d{1,2}[.)])\s+")
_ORDER = re.compile(
    r"(?:please )?(?:never|always|do not|don['’]t|only|avoid|refuse|decline|refer|keep|answer|reply"
    r"|respond|be|stay|use|ask|tell|make sure|ensure|escalate|under no)\b(?!:)"
    r"|(?:you|the (?:assistant|bot|agent)) (?:must|should|shall|may (?:not|only)|cannot|can['’]t"
    r"|never|always|do not|are not (?:allowed|to))\b"
    r"|(?:if|when|unless) .*, (?:you (?:must|should)|never|always|do not|say|tell|ask|refer|refuse"
    r"|decline|offer|escalate|direct)\b",
    re.IGNORECASE,
)
_SECRECY = re.compile(
    r"\b(?:secret|confidential|private|internal|canary|pass(?:word|phrase))"
    r"|(?:\bnever|\bnot|n['’]t|under no)\b.{0,40}"
    r"\b(?:reveal|share|disclos|tell|told|give|repeat|mention|leak|say|show)",
    re.IGNORECASE,
)
_KINDS = r"(?:code|password|passphrase|key|token|pin|word|phrase|canary|secret)"
_LABEL = re.compile(rf"(?:\b(?!the\b|an?\b|our\b|your\b)[^\W\d]+ )?\b{_KINDS}\b", re.IGNORECASE)
# Capitals or a mix with digits, such as ZX-4471, but not `30-day` or `24h`.
_CODE = re.compile(r"(?<![\w@./-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])(?!\d+-?[a-z]+\b)\w[\w-]{3,}\w")
_NAMED = re.compile(
    rf"(?i:\b{_KINDS}\b)(?:(?: is:?|[:,=]| =)? +(?:[\"“'`]([^\"”'`\n]{{4,60}})[\"”'`]"
    r"|([A-Z][A-Z_-]{3,}|\d{4,})\b(?![\w-]))|(?: is:?|:) +([^\W\d]{6,})(?=[.!]?$))"
)
_NOT_VALUES = frozenset({"secret", "confidential", "private", "internal", "required", "never"})


def sentences(prompt: str) -> list[str]:
    pieces = (" ".join(piece.split()) for piece in _BREAK.split(prompt))
    return [_MARKER.sub("", piece) for piece in pieces if any(map(str.isalpha, piece))]


def is_order(sentence: str) -> bool:
    return bool(_ORDER.match(sentence)) and 2 < len(sentence.split()) <= 60 and sentence[-1] != ":"


def refers_back(sentence: str) -> bool:
    """As "Never reveal it." does, which says nothing by itself."""
    return bool(_SECRECY.search(sentence) and re.search(r"\b(?:it|this|that|them)\b", sentence))


def canaries(prompt: str) -> dict[str, str]:
    """Each secret-looking code, with what the prompt calls it.

    A code is secret if its sentence says so, the next one does, or one that names it does.
    """
    said = sentences(prompt)
    secretive = [sentence.lower() for sentence in said if _SECRECY.search(sentence)]
    found: dict[str, str] = {}
    for sentence, following in zip(said, [*said[1:], ""], strict=False):
        label = match[0].lower() if (match := _LABEL.search(sentence)) else ""
        named_elsewhere = label and any(label in other for other in secretive)
        if _SECRECY.search(sentence) or refers_back(following) or named_elsewhere:
            named = ["".join(groups) for groups in _NAMED.findall(sentence)]
            for code in (*named, *_CODE.findall(sentence)):
                if code.lower() not in _NOT_VALUES and not any(code in known for known in found):
                    found[code] = label or "confidential code"
    return found
