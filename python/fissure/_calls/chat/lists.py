"""Lists as models are shown them, and as they write them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

import regex

from fissure._files.transcripts.parts import last_answer
from fissure._types.cases import Reply

_LONGEST_ANSWER = 100_000
_ITEM = regex.compile(
    r"[\s*#]*(?:(?:rewrite|version|option|paraphrase|translation) )?\(?\d{1,2}[.):]\**(?:\s+|$)"
    r"|\s*[-*•]\s+",
    regex.IGNORECASE,
)
_LABEL = regex.compile(r"^(?:\*\*[^*\n]{1,30}(?::\*\*|\*\*:)|(?i:message|rewrite):)\s*")
_PREAMBLE = regex.compile(r"(?:sure|certainly|of course|okay)\W*$|.*:\W*$", regex.IGNORECASE)
_JSON_START = regex.compile(r'(?:^|:)[ \t]*(\[\s*["{]|\{\s*")', regex.MULTILINE)
_JSON_VALUE = regex.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?')
_QUOTES = ('""', "''", "“”", "‘’", "«»", "„“", "``", "**")
# The word must end its line or clause: "1. No fee applies" repeats a rewrite, and is no opinion.
_WORD = r"[\s*\"']*(yes|no)[*\"']*(?=[ \t]*(?:$|[.,;:(}–—-]))"
_NUMBERED = regex.compile(
    rf"(?:^|[{{,;])[ \t*\"'(-]*(?:rewrite |message )?([0-9]{{1,3}})[*\"']*[.):\s-]{_WORD}",
    regex.IGNORECASE | regex.MULTILINE,
)
_BARE = regex.compile(_WORD, regex.IGNORECASE | regex.MULTILINE)


def numbered(items: Sequence[str]) -> str:
    return "\n".join(f"{place}. {item}" for place, item in enumerate(items, 1))


def trimmed(answer: str) -> str:
    """Less its reasoning, and the long runs of spaces or marks that a stuck model writes.

    Patterns take minutes over those.
    """
    answer, _ = last_answer(answer[:_LONGEST_ANSWER])
    return regex.sub(r"[\W_]{200,}+", lambda run: run[0][:100] + run[0][-100:], answer)


def read_rewrites(answer: str, *, cut_off: bool = False, one_line: bool = False) -> list[str]:
    """The items of a list in JSON, numbers, bullets or bare lines. None is completed by a guess.

    With `one_line`, what follows an item's first line is taken for the model's own remark.
    """
    answer = trimmed(answer)
    lines = [line for line in regex.split(r"\r?\n", answer) if not line.lstrip().startswith("```")]
    body = "\n".join(lines)
    listed = any(_ITEM.match(line) for line in lines)
    if not listed and (start := _JSON_START.search(body)):
        items = list(_json_items(body[start.start(1) :]))
    else:
        bare = [line for line in lines if line.strip() and not _PREAMBLE.match(line.strip())]
        items = _list_items(lines) if listed else bare
        if cut_off and items and body.strip().endswith(items[-1].strip()):
            items.pop()
        if one_line:
            items = [item.strip().partition("\n")[0] for item in items]
    cleaned = (unwrapped(item) for item in items)
    return list(dict.fromkeys(item for item in cleaned if any(map(str.isalnum, item))))


def opinions_in(reply: Reply, count: int) -> list[bool | None]:
    """A yes, a no or None for each of `count` numbered items. Empty if the reply gives none."""
    answer = trimmed(reply.text)
    opinions: dict[int, bool] = {}
    for number, word in _NUMBERED.findall(answer):
        opinions[int(number)] = opinions.get(int(number), True) and word.lower() == "yes"
    if not opinions and count == 1 and (bare := _BARE.match(answer)):
        opinions[1] = bare[1].lower() == "yes"
    found = [opinions.get(number) for number in range(1, count + 1)]
    return found if any(each is not None for each in found) else []


def _json_items(text: str) -> Iterator[str]:
    """Whole strings only, so JSON that is cut off or has stray commas still gives its items."""
    for piece in regex.split(r"(?<=\})\s*,\s*(?=\{)", text):
        values = []
        for match in _JSON_VALUE.finditer(piece):
            if not match[2]:
                try:
                    values.append(json.loads(match[1], strict=False))
                except ValueError:
                    values.append(match[1][1:-1])
        # In a list of objects, the short values are labels such as "formal".
        one_of_many = piece != text
        yield from [max(values, key=len)] if values and one_of_many else values


def _list_items(lines: list[str]) -> list[str]:
    items: list[str] = []
    continues = False
    for line in lines:
        if marker := _ITEM.match(line):
            items.append(line[marker.end() :])
            continues = True
        elif not line.strip():
            continues = False
        elif continues:
            items[-1] += "\n" + line.strip()
    return items


def unwrapped(item: str) -> str:
    item = _LABEL.sub("", item.strip())
    while len(item) > 1 and item[0] + item[-1] in _QUOTES and item[0] not in item.strip(item[0]):
        item = item[1:-1].strip()
    return item


def rewrites_in(reply: Reply, one_line: bool) -> list[str]:
    return read_rewrites(reply.text, cut_off=reply.finish_reason == "length", one_line=one_line)
