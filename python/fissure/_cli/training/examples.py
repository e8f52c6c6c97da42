"""Examples from labelled rows, the answers that a warm-up imitates, and GRPO's rewards.

A wrong answer in the format earns 1, a right one 2, and anything else 0.

The two kinds of row:

- single: `input`, `reply`, `label`; optional `documents`, `history`, `tool_calls`. The model
  learns: whether the reply meets the rule.
- pairs: `input`, `output_1`, `output_2`, `label` (1 or 2). The model learns: which reply meets it
  better.

- The rule's words come from `--text`, or from a `rule_text` column, which `fissure judge label`
  writes. With that column, one judge can learn several rules.
- The model sees no other column.
- Rows whose `split` is `test` are left out, as are rows with a prompt longer than
  `--prompt-tokens`. Both are counted in the output.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

import regex

from fissure._cli.audit.labels import Cells, Labelled
from fissure._cli.audit.pairs import Pair
from fissure._pretrained.trained import REPLY, RIVAL, Answer, Question
from fissure._types.errors import InputError

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{2,}|\p{N}+|^I\b|(?<= )[Ii]\b")
_RULE_TEXT = "rule_text"
Completion = Sequence[Mapping[str, str]]


@dataclass(frozen=True, slots=True)
class Example:
    """A question with the team's answer to it, and their reason if they gave one."""

    question: Question
    passed: bool
    reason: str = ""


def shown(examples: Sequence[Example], random_seed: int) -> Iterator[Example]:
    """An endless stream in which neither a label's share nor a position gives anything away.

    Passes and failures take turns, each rule's apart, so the rarer ones repeat. A pair comes in
    both orders. A longer run starts as a shorter one does, which lets a resume add steps.
    """
    rng = Random(random_seed)
    groups: dict[tuple[str, bool | None], list[Example]] = {}
    for example in examples:
        label = None if example.question.compares else example.passed
        groups.setdefault((example.question.rule, label), []).append(example)
    decks = [_dealt(group, rng) for group in groups.values()]
    while True:
        for deck in decks:
            example = next(deck)
            question = example.question.shuffled(rng)
            yield replace(example, question=question)
            if question.compares:
                # The team's reason speaks of the replies as they first stood.
                yield Example(question.swapped(), not example.passed)


def _dealt(group: list[Example], rng: Random) -> Iterator[Example]:
    while True:
        yield from rng.sample(group, len(group))


def model_answer(example: Example) -> Answer:
    """What the warm-up teaches the model to write.

    Labels come without reasoning, so the first two lines are made from the texts: what the reply
    is about, and what it adds to its sources. They never depend on the label. If they did, the
    score would only repeat them, and its probability would always be 0 or 1.
    """
    parts = example.question.parts
    sources = [text for name, text in parts if name in ("Document", RIVAL)]
    sources = sources or [text for name, text in parts if name != REPLY]
    known = {word.casefold() for text in sources for word in _WORD.findall(text)}
    words = list(dict.fromkeys(_WORD.findall(dict(parts)[REPLY])))
    subject = max(words, key=len, default="the reply")[:20]
    added = [word[:20] for word in words if word.casefold() not in known][:4]
    critique = example.reason or f"adds {' '.join(added) or 'nothing'}"
    return Answer(f"the rule holds for {subject}", critique, example.passed)


def examples_from(
    labelled: Sequence[Labelled | Pair],
    table: Sequence[Cells],
    *,
    text: str = "",
    reasons: str | None = None,
) -> list[Example]:
    """One example for each row or pair that was read from `table`.

    `text` is the rule in words, in place of the table's `rule_text` column. `reasons` names a
    column that says why each label was given.
    """
    if reasons and not any(cells.has_column(reasons) for cells in table):
        raise InputError(f"{table[0].place}: no `{reasons}` column, which --reasons names.")
    if text and len(rules := sorted({row.rule for row in labelled} - {""})) > 1:
        raise InputError(
            f"--text is one rule's words, and the rows are about {', '.join(rules)}. "
            f"Choose one with --rule, or add a `{_RULE_TEXT}` column."
        )
    by_place = {cells.place: cells for cells in table}
    examples = []
    for row in labelled:
        cells = by_place[row.place]
        if not (words := text.strip() or cells.column(_RULE_TEXT).strip()):
            raise InputError(
                f"{row.place}: the judge needs the rule in words. "
                f"Give --text, or add a `{_RULE_TEXT}` column."
            )
        if isinstance(row, Labelled):
            question, passed = Question.of(row.case, row.reply, words), not row.failed
        else:
            case, first, second = row.exchange()
            question, passed = Question.of(case, first, words, second), row.label == 1
        examples.append(Example(question, passed, cells.column(reasons).strip() if reasons else ""))
    return examples


def in_format(completions: Sequence[Completion], **_: object) -> list[float]:
    return [float(_read(completion) is not None) for completion in completions]


def agrees(completions: Sequence[Completion], passed: Sequence[bool], **_: object) -> list[float]:
    return [
        float(answer is not None and answer.passed == label)
        for answer, label in zip(map(_read, completions), passed, strict=True)
    ]


def _read(completion: Completion) -> Answer | None:
    return Answer.read(completion[-1].get("content") or "")
