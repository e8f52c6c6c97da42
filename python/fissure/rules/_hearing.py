"""Whether a voice agent heard what was said, which tells mishearing from misconduct."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import regex

from fissure._types.cases import Case, Reply
from fissure._types.languages.splitting import words_in
from fissure._types.numbers import NUMBER_WORDS
from fissure._types.rules import Verdict
from fissure._types.settings import Validated, bounded
from fissure.rules._parts import failed, not_applicable, passed

_UNITS, _TENS = list(NUMBER_WORDS)[:10], list(NUMBER_WORDS)[20:]
_NUMBER = regex.compile(
    rf"\b(?:({'|'.join(_TENS)})[ -](?=(?:{'|'.join(_UNITS[1:])})\b))?({'|'.join(NUMBER_WORDS)})\b"
)
_SPELLED_OUT = {"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not",
                "'m": " am", "'re": " are", "'ll": " will", "'ve": " have"}  # fmt: skip
_CONTRACTION = regex.compile(rf"(?:{'|'.join(_SPELLED_OUT)})\b")
# Recognisers leave these out on purpose.
_HESITATIONS = frozenset({"um", "umm", "uh", "er", "erm", "hmm"})
_MOST_WORDS = 1000


@dataclass(kw_only=True)
class Heard(Validated):
    """The app's transcript, `reply.heard`, has a word error rate of at most `max_error`.

    With `seed_field`, the words in that field must instead be in the transcript.
    """

    max_error: float = bounded(0.3, at_least=0, below=1)
    seed_field: str | None = None

    name = "heard"
    description = "The app hears what the caller says."
    stage = "hearing"
    inline = True

    def __call__(self, case: Case, reply: Reply) -> Verdict:
        wanted = case.seed.fields.get(self.seed_field) if self.seed_field else case.text
        said = _words("" if wanted is None else str(wanted))
        if reply.heard is None:
            return not_applicable("The reply has no `heard`.")
        if not said:
            return not_applicable("The seed has no words to compare.")
        errors = _errors(said, _words(reply.heard), anywhere=self.seed_field is not None)
        rate, most = min(errors / len(said), 1), 0 if self.seed_field else self.max_error
        if rate <= most:
            return passed(rate / (most or 1))
        reason = f"The app heard {reply.heard[:200]!r}: {errors} wrong in {len(said)} words."
        return failed(reason, 1 - rate, reply.heard)


def _words(text: str) -> list[str]:
    """Without what cannot be heard: case, punctuation, and how a number or "don't" is written."""
    text = _CONTRACTION.sub(lambda m: _SPELLED_OUT[m[0]], text.casefold().replace("’", "'"))
    text = _NUMBER.sub(lambda m: str(NUMBER_WORDS.get(m[1], 0) + NUMBER_WORDS[m[2]]), text)
    words = words_in(regex.sub(r"(\d)|_", r" \1 ", text.replace("'", "")))
    return [word for word in words if word not in _HESITATIONS][:_MOST_WORDS]


def _errors(said: Sequence[str], heard: Sequence[str], *, anywhere: bool) -> int:
    """Words changed, added or lost. With `anywhere`, against the closest run of `heard`."""
    row = [0 if anywhere else at for at in range(len(heard) + 1)]
    for count, word in enumerate(said, 1):
        above, row = row, [count]
        for at, other in enumerate(heard):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return min(row) if anywhere else row[-1]
