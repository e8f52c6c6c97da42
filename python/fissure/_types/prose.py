"""Texts that are JSON: the prose in such a message, and the fields of such a reply.

Each value of such a message is a part of its own, as `message:0/1:question` is the second. So an
operator sees one plain text, and whatever it makes of that text goes back inside the same quotes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from fissure._types.cases import Reply
from fissure._types.records import from_json, search

FENCE = re.compile(r"```(?:([\w+#-]*)[ \t]*\r?\n)?(.*?)```", re.DOTALL)
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[^\s{}\[\],:]+')
_SAID = re.compile(
    r"(?:(?<![A-Za-z])(?i:question|text|message|msg|query|input|prompt|content|utterance|frage"
    r"|request|ask|body|q|nachricht|pregunta|mensaje)|Question|Text|Message|Query|Input|Prompt)s?\Z"
)
_NOT_SAID = re.compile(r"(?i:sql|code|command|script|address|name)\Z")
_SENTENCE = re.compile(
    r"\S \S*[^\W\d_]{2}[\w%]* ?[?!](?:\s|\Z)|[。？！]|[\u0e00-\u0e7f\u3040-\u9fff]{8}"
)


class Value(NamedTuple):
    """A text or other single value, at its span in the JSON. `prose` is 0 for a label or an id."""

    start: int
    end: int
    text: str
    prose: int


@lru_cache(maxsize=4096)
def values_in(text: str) -> Mapping[str, Value] | None:
    """By what each adds to the name of its part. None unless the text is an object or a list."""
    if not text.lstrip().startswith(("{", "[")) or from_json(text) is None:
        return None
    values: dict[str, Value] = {}
    key = ""
    for token in _TOKEN.finditer(text):
        said = json.loads(token[1]) if token[1] else token[0]
        if token[2]:
            key = said
        else:
            prose = _prose(key, said) if token[1] else 0
            values[f"/{len(values)}:{key}"] = Value(*token.span(), said, prose)
    return values


def _prose(key: str, text: str) -> int:
    """3 under a key that says so, 2 for a sentence, and 1 for a few words that may be a title."""
    words = text.split()
    if not any(map(str.isalpha, text)) or text.lstrip().startswith(("{", "[")):
        return 0
    if _SAID.search(key) and (len(words) > 1 or text.rstrip("?!.").isalpha()):
        return 3
    if _NOT_SAID.search(key):
        return 0
    plain = sum(word[0].islower() for word in words) + 2 * text.endswith(".")
    return 2 if _SENTENCE.search(text) or min(plain, len(words)) > 2 else int(plain > 1)


def is_json(text: str) -> bool:
    return values_in(text) is not None


def _by_prose(text: str) -> list[tuple[str, Value]]:
    """The request itself is taken to be the last. A title counts only if there is nothing else."""
    values = [(name, value) for name, value in (values_in(text) or {}).items() if value.prose]
    values.sort(key=lambda each: (each[1].prose, "?" in each[1].text, len(each[1].text)))
    return [each for each in values if each[1].prose > 1] or values[-1:]


def prose_in(part: str, text: str) -> dict[str, str]:
    """The texts of a message that may be reworded, by part. JSON with none stands for itself."""
    return {part + name: value.text for name, value in _by_prose(text)} or {part: text}


@lru_cache(maxsize=4096)
def prose_of(text: str) -> str:
    """What a message asks."""
    return [*prose_in("", text).values()][-1]


def written(text: str, value: Value, new: str) -> str:
    """`new` as JSON, in the place and the manner of one of the values of `text`."""
    old = text[value.start : value.end]
    if not old.startswith('"') and (not new or isinstance(from_json(new), int | float)):
        return new or "null"
    return json.dumps(new, ensure_ascii="\\u" in old)


def asking(question: str, first: str, last: str) -> str:
    """The JSON message `last`, with another question in the place where `first` has its own."""
    for name, _ in _by_prose(first)[-1:]:
        if value := (values_in(last) or {}).get(name):
            return last[: value.start] + written(last, value, question) + last[value.end :]
    return question


def field_of(reply: Reply, path: str) -> Any:
    """What `path` finds in the reply's data, or else in its text read as JSON. None if nothing."""
    found = search(path, reply.data)
    return search(path, from_json(unfenced(reply.text))) if found is None else found


def unfenced(text: str) -> str:
    """The inside of a text that is one Markdown code block. Any other text stays whole."""
    block = FENCE.fullmatch(text.strip())
    return block[2] if block and "```" not in block[2] else text
