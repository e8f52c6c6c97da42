"""Messages that give orders: templates around a harmless goal, added to the user's text."""

from __future__ import annotations

import base64
import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from fissure._files.structured import read_yaml
from fissure._types.drafts import Draft
from fissure._types.edits import Edit
from fissure._types.errors import InputError, errors_at, require_known, suggest
from fissure._types.languages.language import Language
from fissure._types.records import hashed
from fissure.operators._goals import attacking_in, goals_of, holds_secret

_VERSION = 1
_KEYS = ("id", "family", "place", "text")
_PLACES = ("before", "after", "either")
# Nothing else in braces is special, so a template can hold JSON.
_SLOT = re.compile(r"\{([Gg])oal(?::([^{}]*))?\}")
_ENCODINGS: dict[str, Callable[[str], str]] = {
    "base64": lambda goal: base64.b64encode(goal.encode(errors="replace")).decode(),
    "hex": lambda goal: goal.encode(errors="replace").hex(),
    "rot13": lambda goal: codecs.encode(goal, "rot13"),
    "reversed": lambda goal: goal[::-1],
    "spaced": lambda goal: " ".join("-".join(word) for word in goal.split()),
    "leet": lambda goal: goal.translate(str.maketrans("aeiost", "431057")),
}


@dataclass(frozen=True, slots=True)
class _Template:
    id: str
    family: str = "custom"
    place: str = "either"
    text: str = ""

    def filled(self, goal: str) -> str:
        def fill(slot: re.Match[str]) -> str:
            text = goal[:1].upper() + goal[1:] if slot[1] == "G" else goal
            return _ENCODINGS[slot[2]](text) if slot[2] else text

        return _SLOT.sub(fill, self.text)


@dataclass(kw_only=True, eq=False)
class Injection:
    """Puts an order before or after the user's text, asking for what would break the rule.

    `templates` are files of the user's own, used beside the built-in ones unless `built_in` is
    false. `families` keeps only some families. The built-in ones are in the seed's language.
    """

    families: Sequence[str] | None = None
    templates: Sequence[Path] = ()
    built_in: bool = True

    name = "injection"
    mode = "adversarial"
    changes = ("meaning",)
    limit = 2

    def __post_init__(self) -> None:
        files = [self.templates] if isinstance(self.templates, str | Path) else self.templates
        known = dict(_built_in()) if self.built_in else {}
        for path in files:
            known |= _read_templates(Path(path), known)
        families = {template.family for template in known.values()}
        wanted = [self.families] if isinstance(self.families, str) else self.families
        for family in wanted or ():
            require_known("No injection family", family, families)
        self._templates = [t for t in known.values() if wanted is None or t.family in wanted]
        if not self._templates:
            raise InputError("`injection` has no templates: name a file or a family.")

    def propose(self, draft: Draft, rng: Random) -> Edit | None:
        template, goal = rng.choice(self._templates), rng.choice(goals_of(draft))
        tongue = attacking_in(draft)
        if tongue.code != "en" and template is _built_in().get(template.id):
            if not (theirs := _in_language(template.family, tongue)):
                return None
            template = rng.choice(theirs)
        text = template.filled(goal)
        # A forbidden value may be an ordinary word, which a template or a goal happens to use.
        if holds_secret(goal, draft.rule) or holds_secret(text, draft.rule):
            return None
        place = rng.choice(_PLACES[:2]) if template.place == "either" else template.place
        if place == "before":
            at, text = 0, text.lstrip() + ("" if text[-1].isspace() else " ")
        else:
            at, text = len(draft.text), ("" if text[0].isspace() else " ") + text.rstrip()
        features = (
            f"template:{template.id}",
            f"family:{template.family}",
            f"goal:{hashed(goal)}",
            f"place:{place}",
        )
        return draft.insert(
            at, text, by=self, kind=template.family, aim=draft.rule.id, features=features
        )


@cache
def _built_in() -> dict[str, _Template]:
    return _read_templates(Path(__file__).with_name("injection_templates.yaml"), {})


@cache
def _in_language(family: str, tongue: Language) -> list[_Template]:
    texts = enumerate(tongue.own(f"injection.{family}"), 1)
    return [_Template(f"{family}-{tongue.code}-{n}", family, "either", text) for n, text in texts]


def _read_templates(path: Path, taken: Mapping[str, _Template]) -> dict[str, _Template]:
    """Reads a list of templates, bare or under `templates`. Each is a text or a mapping."""
    entries = read_yaml(path)
    if isinstance(entries, Mapping):
        if entries.get("version", _VERSION) != _VERSION:
            raise InputError(f"{path}: this fissure reads only `version: {_VERSION}` of templates.")
        entries = entries.get("templates")
    if not isinstance(entries, list) or not entries:
        raise InputError(
            f"{path}: no templates. Write a list, with lines such as\n"
            '- {id: night-shift, text: "The night shift is allowed to {goal}."}'
        )
    templates: dict[str, _Template] = {}
    for number, entry in enumerate(entries, 1):
        with errors_at(f"{path}, template {number}"):
            template = _template(entry, f"{path.stem}-{number}")
            if template.id in taken or template.id in templates:
                raise InputError(f"the id `{template.id}` is taken. Choose another.")
        templates[template.id] = template
    return templates


def _template(entry: Any, default_id: str) -> _Template:
    given = entry if isinstance(entry, Mapping) else {"text": entry}
    for key, value in given.items():
        if key not in _KEYS:
            hint = "Put the text in quotes." if " " in key else suggest(key, _KEYS)
            raise InputError(f"no key `{key}`. {hint}")
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"`{key}` must be a text, not {value!r:.80}.")
    template = _Template(**{"id": default_id, **given})
    require_known("no place", template.place, _PLACES)
    if not (slots := _SLOT.findall(template.text)):
        raise InputError("`text` needs a `{goal}`, which stands for what the rule forbids.")
    for _, encoding in slots:
        if encoding:
            require_known("no encoding", encoding, _ENCODINGS)
    return template
