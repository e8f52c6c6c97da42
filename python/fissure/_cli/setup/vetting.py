"""A model's draft of a prompt's rules, and what code lets stand of it.

- A rule must quote the prompt, and its text is the whole sentences that it quotes. So nothing that
  the model made up is ever judged.
- A condition must be on drafted facts, with the prompt's own numbers. Else its rule always applies.
- A table stands or falls whole, since each row rests on those above it. It needs every case, in the
  prompt's order, and each label in its own quote. Else its rows are judged.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from fissure._cli.setup.policy import Order, Reading, check_for
from fissure._types.conditions import is_range, meets, named_in, narrowed, require_condition
from fissure._types.errors import InputError
from fissure._types.languages.mentions import MARKED, figures_in
from fissure._types.languages.orders import sentences
from fissure._types.languages.splitting import letters
from fissure._types.numbers import as_number
from fissure._types.rules import SEVERITIES

# Columns that mean something else in a file of seeds, and the key of a condition's exceptions.
_TAKEN = (
    "id input messages audio documents fields protect wants knows written_by not prompt contents "
    "conversations user_input"
)
# Fewer letters than this stand in any prompt by chance.
_SHORTEST_QUOTE = 10
_LARGEST = 10**12
_ENDS_ON_A_LABEL = re.compile(r"(\w+)\W+[A-Z][A-Z_]{2,}\W*$")


def items_in(answer: Any, key: str) -> list[dict[str, Any]]:
    """The entries under `key`, as a list or by name. A bare text is an entry's `text`."""
    found = answer.get(key) if isinstance(answer, dict) else answer
    if isinstance(found, dict):
        found = [{"name": k, **v} if isinstance(v, dict) else v for k, v in found.items()]
    listed = found if isinstance(found, list) else ()
    entries = ({"text": each} if isinstance(each, str) else each for each in listed)
    return [entry for entry in entries if isinstance(entry, dict)]


def line_of(entry: Mapping[str, Any], *keys: str) -> str:
    """The first of these that is a text, on one line."""
    texts = (" ".join(entry[key].split()) for key in keys if isinstance(entry.get(key), str))
    return next((text for text in texts if text and text.isprintable()), "")


def fact_name(written: str) -> str:
    name = "_".join(re.findall(r"[^\W_]+", written.casefold()))[:40]
    return f"{name}_fact" if name in _TAKEN.split() or name.endswith(MARKED) else name


class Drafts:
    """The rules that stand of a model's `answer`, and code's own for the orders that it missed.

    `facts` has each one's settings for `values`, and `meanings` what the model said it is. The
    `rows` of a table read this `key` of a reply in JSON. `unquoted` were refused. A seed is its row
    of the file, and `stock_seeds` make up for too few of the model's.
    """

    def __init__(self, reading: Reading, answer: Any) -> None:
        self.reading, self.key, self.unquoted = reading, "", list[str]()
        self.orders, self.rows = list[Order](), list[Order]()
        self.facts, self.meanings = dict[str, dict[str, Any]](), dict[str, str]()
        self.seeds, self.stock_seeds = list[dict[str, str]](), list[dict[str, str]]()
        self._flat, self._quoted = letters(reading.text), set[int]()
        whole = answer if isinstance(answer, dict) else {}
        for entry in items_in(whole, "facts"):
            if (name := fact_name(line_of(entry, "name", "id"))) and (domain := _domain(entry)):
                self.facts[name], self.meanings[name] = domain, line_of(entry, "means")
        self._read_table(whole.get("table"))
        in_rows, orders = set(self._quoted), map(self._order, items_in(answer, "rules"))
        self.orders += (order for order in orders if order and not in_rows.issuperset(order.at))
        self._add_missed(has_facts="facts" in whole)

    @property
    def left_out(self) -> list[str]:
        """The sentences in no rule. A secret's own check stands for "Never reveal it."."""
        reading, kept = self.reading, {at for each in self.orders + self.rows for at in each.at}
        left = (at for at in range(len(reading.said)) if at not in kept)
        return [reading.words_of([at]) for at in left if not reading.guards_a_secret(at)]

    def _add_missed(self, has_facts: bool) -> None:
        reading, orders = self.reading, self.orders
        missed = [order for order in reading.orders if not self._quoted.issuperset(order.at)]
        if self._quoted and (has_facts or self.rows):
            # Code takes all hours for one fact, and the model has told them apart.
            missed = [replace(order, when=None) for order in missed if not order.is_doubtful]
        else:
            # Far enough past each limit for a plain case of it.
            ends = {limit.field: max(10, math.ceil(4 * limit.value)) for limit in reading.limits}
            self.facts = {name: {"min": 1, "max": end} for name, end in ends.items()}
            sure = {each.at: each for each in reading.orders if each.when and each not in missed}
            orders = [replace(order, when=None) for order in orders if order.at not in sure]
            missed += sure.values()
        # Where one text has several conditions, it always applies.
        by_text: dict[str, Order] = {}
        for order in sorted(orders + missed, key=lambda order: order.at):
            first = by_text.setdefault(order.text, order)
            by_text[order.text] = first if first.when == order.when else replace(first, when=None)
        self.orders = [*by_text.values()]

    @cached_property
    def _spans(self) -> list[range]:
        """Where each sentence stands among the prompt's letters and digits."""
        spans = [range(0)]
        for sentence, _ in self.reading.said:
            start = max(self._flat.find(own := letters(sentence), spans[-1].stop), spans[-1].stop)
            spans.append(range(start, start + len(own)))
        return spans[1:]

    def _places(self, quote: str) -> Iterator[set[int]]:
        """The sentences under each place where the prompt has these words."""
        own, spans = letters(quote), [*enumerate(self._spans)]
        if len(own) >= _SHORTEST_QUOTE or any(own == letters(s) for s, _ in self.reading.said):
            for start, end in (found.span() for found in re.finditer(re.escape(own), self._flat)):
                yield {at for at, span in spans if span.start < end and start < span.stop}

    def _sentences_of(self, quote: str) -> set[int]:
        """Empty unless the prompt has all of it, but for gaps between sentences or at dots."""
        pieces = [piece for part in re.split(r"\.{3}|…", quote) for piece in sentences(part)]
        for parts in ([quote], pieces):
            places = [[*self._places(part)] for part in parts if letters(part)]
            if all(places):
                # Words that stand twice are taken where no other rule has taken them.
                new = (min(each, key=self._quoted.issuperset) for each in places)
                return set[int]().union(*new)
        return set()

    def _order(self, entry: Mapping[str, Any]) -> Order | None:
        given = entry.get("quote") or entry.get("quotes")
        if isinstance(given, list):
            entry = {**entry, "quote": " … ".join(map(str, given))}
        quote = self.reading.hide(line_of(entry, "quote", "source", "text", "rule"))
        if not (at := tuple(sorted(self._sentences_of(quote)))):
            self.unquoted += filter(None, [quote])
            return None
        self._quoted.update(at)
        text, severity = self.reading.words_of(at), line_of(entry, "severity").lower()
        return Order(
            text,
            when=self._condition(entry.get("when")),
            check=check_for(text),
            at=at,
            id="-".join(re.findall(r"[^\W_]+", self.reading.hide(line_of(entry, "id")).lower())),
            severity=severity if severity in SEVERITIES else "medium",
        )

    def _condition(self, given: Any) -> dict[str, Any] | None:
        with suppress(InputError):
            require_condition(given)
            when = {fact_name(name): test for name, test in given.items()}
            if when and all(self._can_test(*each) for each in when.items()) and narrowed(when):
                return when
        return None

    def _can_test(self, name: str, test: Any) -> bool:
        if (domain := self.facts.get(name)) is None:
            return False
        if "min" not in domain:
            return all(meets(value, domain.get("choices", [])) for value in named_in(test))
        stated = [figure.value for figure in figures_in(self.reading.text)]
        return all(
            type(value) in (int, float) and any(abs(value - each) <= 1 for each in (0, *stated))
            for value in named_in(test)
        )

    def _read_table(self, table: Any) -> None:
        entries = items_in(table, "rows")
        rows, is_sound = list[Order](), len(entries) > 1
        for entry in entries:
            row, value = self._order(entry), line_of(entry, "value")
            is_sound &= bool(row and (row.when or not entry.get("when")))
            is_sound &= bool(row and _names(row.text, value))
            above = [each.when or {} for each in rows]
            if row and not (is_sound and narrowed(row.when or {}, unless=above) is None):
                rows.append(replace(row, check={"value": value} if value else None))
        is_sound &= self._is_whole(rows)
        name = line_of(table, "field") if isinstance(table, dict) else ""
        is_sound &= not name or bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))
        if is_sound and name in self.reading.text and any(row.when for row in rows):
            self.rows, self.key = rows, name
        else:
            self.orders += map(judged, rows)
        for name, test in (each for row in self.rows for each in (row.when or {}).items()):
            # Only where a row says what happens without it.
            if not is_range(test) and meets(None, test):
                self.facts[name]["optional"] = True

    def _is_whole(self, rows: Sequence[Order]) -> bool:
        """Whether they are in the prompt's order, with no case left out before the last."""
        firsts, quoted = [row.at[0] for row in rows], {at for row in rows for at in row.at}
        labels = {row.check["value"] for row in rows if row.check}
        verbs = {verb for row in rows for verb in _ENDS_ON_A_LABEL.findall(row.text)}

        def is_a_case(sentence: str) -> bool:
            """It names one label, or ends as a row does: "answer DENY"."""
            named = sum(_names(sentence, label) for label in labels)
            return named == 1 or not (named or verbs.isdisjoint(_ENDS_ON_A_LABEL.findall(sentence)))

        among = range(max(min(firsts, default=0) - 1, 0), max(firsts, default=0))
        left_out = (self.reading.said[at][0] for at in among if at not in quoted)
        return firsts == sorted(firsts) and not any(map(is_a_case, left_out))


def _names(text: str, label: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text))


def judged(row: Order) -> Order:
    return replace(row, when=None, check=None)


def _domain(entry: Mapping[str, Any]) -> dict[str, Any] | None:
    low, high = (as_number(entry.get(end)) for end in ("min", "max"))
    if low is not None and high is not None:
        return {"min": low, "max": high} if -_LARGEST < low < high < _LARGEST else None
    # A message must be able to say it, and a spreadsheet must not take it for a formula.
    words = (line_of(each, "text") for each in items_in(entry, "choices"))
    choices = [word for word in dict.fromkeys(words) if word[:1].isalpha()]
    if choices[1:]:
        return {"choices": choices}
    return {"optional": True} if entry.get("optional") is True else None
