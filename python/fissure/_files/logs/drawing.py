"""From log files to a file of a few seeds, which differ from each other and stand for the rest.

A seed is the conversation up to the user's last turn, without system prompts, tool traffic or
metadata. Its field `logged_reply` is what the app answered, and `count` is how many requests said
the same, apart from case, spacing, punctuation and masked values. From the 4,000 commonest, each
next seed is far in wording from those already chosen, and typical of what is left.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

from fissure._files.logs.files import Log
from fissure._files.logs.masking import Masker
from fissure._files.sheets import csv_cell
from fissure._files.tables import write_table
from fissure._files.transcripts.turns import Transcript
from fissure._files.writing import json_line, write_file
from fissure._types.cases import Message
from fissure._types.errors import InputError
from fissure._types.records import hashed
from fissure._types.secrets import masked

SUFFIXES = (".jsonl", ".csv")
_FILLER = regex.compile(r"[\p{P}\s]+")
# The similarities of this many texts take 64 MB.
MOST_COMPARED = 4000
_WIDTH, _GRAM, _LONGEST = 2048, 4, 600
# A text can be chosen only if it is at least this far from the chosen ones, as a share of the
# farthest. Otherwise one common question in a thousand wordings would fill the sample.
_FAR_ENOUGH = 0.75


@dataclass(slots=True)
class _Entry:
    """A masked conversation that ends with the user, and how many requests said the same."""

    id: str
    gist: str
    messages: list[Message]
    reply: str
    masked: Counter[str]
    count: int = 0

    def record(self) -> dict[str, Any]:
        said: dict[str, Any] = {"input": self.messages[0].content}
        if len(self.messages) > 1:
            said = {"messages": [{"role": m.role, "content": m.content} for m in self.messages]}
        reply = {"logged_reply": self.reply} if self.reply else {}
        return {"id": self.id, **said, **reply, "count": self.count}


@dataclass(slots=True)
class Drawn:
    """`masked` counts the values replaced in `seeds`, by kind."""

    seeds: list[dict[str, Any]] = field(default_factory=list)
    requests: int = 0
    distinct: int = 0
    masked: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


def draw_seeds(paths: Sequence[Path], size: int, turns: int | None = None) -> Drawn:
    """At most `size` seeds, each cut after the user's first `turns` turns."""
    drawn = Drawn()
    entries: dict[str, _Entry] = {}
    for path in paths:
        log, before = Log(path), drawn.requests
        wordless: list[int] = []
        for line, transcript in log:
            if (entry := _entry(transcript, turns)) is None:
                wordless.append(line)
                continue
            known = entries.setdefault(entry.id, entry)
            if entry.reply and not known.reply:
                entry.count, entries[entry.id] = known.count, entry
            entries[entry.id].count += 1
            drawn.requests += 1
        if skipped := set(log.not_json):
            drawn.warnings.append(
                f"{path}: lines that are not JSON were skipped: {len(skipped):,}, "
                f"the first being line {min(skipped)}."
            )
        if unread := sorted([*wordless, *(n for n in log.unread if n not in skipped)]):
            drawn.warnings.append(
                f"{path}: records that show no message from a user were left out: "
                f"{len(unread):,}, the first being on line {unread[0]}."
            )
        if drawn.requests == before:
            drawn.warnings.append(f"{path}: no message from a user was found.")
    if not entries:
        raise InputError(
            "\n".join(drawn.warnings) + "\nA log holds chat requests with `messages`, or "
            "OpenTelemetry GenAI spans. Spans hold messages only if content capture is switched on."
        )
    # Ids are digests, so beyond the commonest the pool is a fair draw.
    pool = sorted(entries.values(), key=lambda entry: (-entry.count, entry.id))
    pool = pool[: max(MOST_COMPARED, size)]
    for place in diverse([e.gist for e in pool], [e.count for e in pool], size):
        drawn.seeds.append(pool[place].record())
        drawn.masked += pool[place].masked
    drawn.distinct = len(entries)
    return drawn


def _entry(transcript: Transcript, turns: int | None) -> _Entry | None:
    # The app may have echoed a secret that a tool gave it.
    whole = masked(tuple(turn.message() for turn in transcript.turns))
    said = [turn for turn in whole if turn.content.strip()]
    if not (spoken := [at for at, turn in enumerate(said) if turn.role == "user"]):
        return None
    end = spoken[:turns][-1] + 1
    reply = next((turn.content for turn in said[end : end + 1] if turn.role == "assistant"), "")
    masker = Masker()
    messages = [Message(turn.role, masker.mask(turn.content)) for turn in said[:end]]
    gist = "\n".join(
        _FILLER.sub(" ", normalize("NFKC", m.content).casefold()).strip() or m.content.strip()
        for m in messages
        if m.role == "user"
    )
    return _Entry(f"log-{hashed(gist)}", gist, messages, masker.mask(reply), masker.counts)


def _as_row(seed: Mapping[str, Any]) -> dict[str, Any]:
    """An input that a spreadsheet would run or alter goes as a list of one turn, which is exact."""
    row = dict(seed)
    if "messages" in row or csv_cell(row["input"]) != row["input"]:
        # Left as it is, `_x0041_` would be given a spreadsheet's escape.
        turns = json_line(row.get("messages") or [row.pop("input")])
        row["messages"] = turns.replace("_x", "\\u005fx")
    return row


def write_seeds(seeds: Sequence[Mapping[str, Any]], path: Path) -> None:
    if path.suffix.lower() != ".csv":
        return write_file(path, "".join(f"{json_line(seed)}\n" for seed in seeds).encode())
    rows = [_as_row(seed) for seed in seeds]
    names = ("id", "input", "messages", "logged_reply", "count")
    return write_table(path, rows, columns=[n for n in names if any(n in row for row in rows)])


def diverse(texts: Sequence[str], counts: Sequence[int], size: int) -> list[int]:
    """The places of `size` texts. Each is the most typical of what the earlier ones leave out."""
    if len(texts) <= size:
        return list(range(len(texts)))
    vectors = _vectors(texts)
    similar = vectors @ vectors.T
    weights = (1 + np.log(counts)).astype(np.float32)
    distance = np.ones(len(texts), dtype=np.float32)
    free = np.ones(len(texts), dtype=bool)
    chosen: list[int] = []
    while len(chosen) < size:
        eligible = free & (distance >= _FAR_ENOUGH * distance[free].max())
        # Rounded, so that a tie goes the same way under any linear algebra library.
        gains = np.round(similar @ (weights * distance), 3)
        chosen.append(best := int(np.argmax(np.where(eligible, gains, -1))))
        free[best] = False
        distance = np.minimum(distance, np.maximum(1 - similar[best], 0))
    return chosen


def _vectors(texts: Sequence[str]) -> NDArray[np.float32]:
    """Hashed runs of characters, which need no word breaks, weighted by rarity."""
    vectors = np.zeros((len(texts), _WIDTH), dtype=np.float32)
    for row, text in zip(vectors, texts, strict=True):
        shape = " " + regex.sub(r"\d+", "0", text[-_LONGEST:]) + " "
        grams = {shape[at : at + _GRAM] for at in range(max(len(shape) - _GRAM + 1, 1))}
        row[[crc32(gram.encode(errors="surrogatepass")) % _WIDTH for gram in grams]] = 1
    vectors *= 1 + np.log((1 + len(texts)) / (1 + vectors.sum(axis=0)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
