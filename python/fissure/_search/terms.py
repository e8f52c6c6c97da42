"""The terms that causes are made of, and what is true of one case."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Literal, NamedTuple

from fissure._types.cases import Case, Seed
from fissure._types.causes import Aspects, Cause, aspects_by_edit
from fissure._types.conditions import (
    Condition,
    folded,
    holds,
    is_left_out,
    is_range,
    narrowed,
    tests_in,
)
from fissure._types.edits import Edits, render
from fissure._types.numbers import as_number
from fissure._types.records import as_text


class Term(NamedTuple):
    """One test of a case.

    - `edit`: one of its edits has one of the aspects in `values`.
    - `fact`: the field `name` has one of the `values`, where None is left out.
    - `range`: that field lies between the two `values`, where None is no end.
    - `length`: its last turn has at least the first of the `values` in characters.
    - `rule`: it meets the `when` of the rule `name`.
    - `seed`: its seed's id is one of the `values`.
    """

    sort: Literal["edit", "fact", "range", "length", "rule", "seed"]
    name: str = ""
    values: tuple[Any, ...] = ()

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> Term:
        return cls(record[0], record[1], tuple(record[2]))

    @property
    def test(self) -> Any:
        """That of a fact or a range, as a condition has it."""
        if self.sort == "fact":
            return list(self.values) if self.values[1:] else self.values[0]
        if self.values[0] == self.values[1]:
            return self.values[0]
        ends = zip(("min", "max"), self.values, strict=True)
        return {key: end for key, end in ends if end is not None}


Terms = tuple[Term, ...]


def aspects_in(terms: Terms) -> list[str]:
    return [aspect for term in terms if term.sort == "edit" for aspect in term.values]


def in_order(terms: Iterable[Term]) -> Terms:
    return tuple(sorted(terms, key=repr))


def value_key(value: Any) -> Any:
    """The same for values that a condition takes to be alike."""
    if is_left_out(value):
        return None
    number = None if isinstance(value, bool) else as_number(value)
    return folded(as_text(value)) if number is None else number


def blamable(seed: Seed, edits: Edits) -> list[Aspects]:
    """The aspects of each edit. A changed value has none: its fact is what matters. Nor are the
    words of a tool's fault those of the user."""
    by_edit = aspects_by_edit(seed, edits)
    for at, edit in enumerate(edits):
        if edit.action == "value":
            by_edit[at] = ()
        elif edit.action == "tool_fault":
            by_edit[at] = tuple(each for each in by_edit[at] if not each.startswith("adds:"))
    return by_edit


class Profile(NamedTuple):
    aspects: frozenset[str]
    fields: Mapping[str, Any]
    length: int
    seed: str

    @classmethod
    def of(cls, seed: Seed, edits: Edits, case: Case | None = None) -> Profile:
        case, aspects = case or render(seed, edits), blamable(seed, edits)
        return cls(frozenset().union(*aspects), case.seed.fields, len(case.text), seed.id)

    def has(self, terms: Terms, whens: Mapping[str, Condition]) -> bool:
        return all(self._meets(term, whens) for term in terms)

    def _meets(self, term: Term, whens: Mapping[str, Condition]) -> bool:
        sort, name, values = term
        if sort == "edit":
            return not self.aspects.isdisjoint(values)
        if sort == "seed":
            return self.seed in values
        if sort == "rule":
            return holds(whens[name], self.fields)
        if sort == "fact":
            return value_key(self.fields.get(name)) in map(value_key, values)
        low, high = values
        number = self.length if sort == "length" else as_number(self.fields.get(name))
        if number is None:
            return False
        return (low is None or low <= number) and (high is None or number <= high)


def cause_of(terms: Terms, when: Condition) -> Cause:
    """`when` is the condition of the one rule that it breaks, if there is just one."""
    if lengths := [term for term in terms if term.sort == "length"]:
        return Cause(longer_than=int(lengths[0].values[0] or 1) - 1)
    aspects = [term.values for term in terms if term.sort == "edit"]
    any_of = tuple(tuple(sorted(each)) for each in product(*aspects)) if aspects else ()
    where = {term.name: term.test for term in terms if term.sort in ("fact", "range")}
    if where or not any_of or any(term.sort == "rule" for term in terms):
        where = dict(narrowed(where, when) or where)
    return Cause(any_of, where=where)


def terms_of(cause: Cause, guess: Aspects) -> Terms:
    """Those of a cause, with one of its `any_of`. A `not` is left to be checked afterwards."""
    terms = [Term("edit", "", (aspect,)) for aspect in guess]
    for name, test in tests_in(cause.where).items():
        if not is_range(test):
            terms.append(Term("fact", name, tuple(test) if isinstance(test, list) else (test,)))
        elif test.keys() - {"not"}:
            terms.append(Term("range", name, (test.get("min"), test.get("max"))))
    if cause.longer_than is not None:
        terms.append(Term("length", "", (cause.longer_than + 1, None)))
    return tuple(terms)
