"""Which seed fields a run is sliced by, and the value that a seed has for one."""

from __future__ import annotations

from collections.abc import Sequence

from fissure._files.cells import cell_text
from fissure._types.cases import Seed
from fissure._types.errors import InputError, suggest

NONE = "(none)"
_MOST_FIELDS, _MOST_VALUES, _LONGEST_VALUE = 12, 200, 80


def values_of(seed: Seed, name: str) -> list[str]:
    """A list, such as tags, puts the seed in a slice for each item."""
    value = seed.fields.get(name)
    items = value if isinstance(value, list | tuple) else [value]
    texts = (cell_text(item).strip()[:_LONGEST_VALUE] for item in items)
    return list(dict.fromkeys(filter(None, texts))) or [NONE]


def slice_fields(seeds: Sequence[Seed], wanted: Sequence[str] = ()) -> list[str]:
    """The wanted fields, or else those that put seeds in groups: not ids or expected answers."""
    names = dict.fromkeys(name for seed in seeds for name in seed.fields)
    for name in wanted:
        if name not in names:
            raise InputError(f"No seed has a field `{name}`. {suggest(name, names)}")
    return list(dict.fromkeys(wanted)) or [n for n in names if _groups(seeds, n)][:_MOST_FIELDS]


def _groups(seeds: Sequence[Seed], name: str) -> bool:
    values = [value for seed in seeds for value in values_of(seed, name)]
    given = [value for value in values if value != NONE]
    return len(set(values)) > 1 and len(set(given)) < min(len(given), _MOST_VALUES)


def field_label(name: str) -> str:
    """A seed field must not be taken for one of the slices that every run has."""
    return f"field {name}" if name in ("mode", "turns", "rule", "category") else name
