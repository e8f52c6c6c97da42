"""A code of conduct, read from a Markdown or text list: each order becomes a judged rule.

What each part of the file becomes:

- a bulleted or numbered item, with its wrapped lines: a rule.
- a table's row: a rule, with each cell under its column's name. `id` and `severity` columns set
  those.
- each line, in a file with neither: a rule.
- the nearest heading, or a short label such as `Privacy:`: the category of the rules below.
- `[id]`, `[high]` or `[id, high]` in front; `(severity: high)` or `{id: name}` at either end: the
  id and the severity.
- every heading above a rule, the paragraphs that lead into its list, and its parent items, in any
  language: the start of its text: "Don'ts: Give medical advice". A parent that ends in a colon is
  no rule itself.
- a paragraph that gives an order, in English: a rule.
- a list of alternatives, as after "Refund only if:": one rule, with all of its items.
- any other paragraph, and items that only describe, as after "Each user has:": left out, and
  named in a warning.
- code blocks, comments, front matter: nothing.

Without a tag, the id is the rule's first words and a digest of all of them, as in
`never-promise-a-rate-885698`. It survives reordering, insertion, and changes of case, punctuation
or severity, and headings are no part of it unless two rules would then share one. Rewording makes a
new id, so tag the rules that suites and labels refer to.
"""

from __future__ import annotations

import difflib
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from fissure._files.text import read_text
from fissure._types.errors import InputError, cut_short, errors_at, some, suggest
from fissure._types.languages import orders
from fissure._types.records import hashed
from fissure._types.rules import SEVERITIES, Judge, Rule
from fissure.rules._outline import COLONS, SENTENCE_END, STOPS, Block, blocks_of, is_listed

# A lead-in that is part of its items' ids. Stored suites hold those, so this may never change.
_UNFINISHED = re.compile(
    r"\b(?:never|not|always|must|should|shall|avoid|cannot|\w+n['’]t|forbidden|prohibited)"
    r"(?: (?:do|to|allowed|permitted|any|of|the following|these))*:?$",
    re.IGNORECASE,
)
_TAG = r"[\[({]([^\[\](){}]{1,200})[\])}]"
_LEADING_TAG, _TRAILING_TAG = re.compile(rf"^{_TAG}(?!\():?\s*"), re.compile(rf"\s{_TAG}\.?$")
_ID = re.compile(r"\w[\w.-]*")
_LEAD = 160


class _Item(NamedTuple):
    """A rule's id comes from `lead` and its own words. The judge sees all that is `above` it."""

    block: Block
    lead: str
    heading: str
    above: list[str]

    @property
    def lead_in(self) -> str:
        """The sentence just above it, if its list finishes that."""
        last = SENTENCE_END.split(self.above[-1])[-1] if self.above else ""
        return last if self.block.kind == "item" and last.endswith(COLONS) else ""


def read_conduct(
    path: Path | str,
    judge: Judge,
    *,
    warn: Callable[[str], object] = warnings.warn,
    **rule_defaults: Any,
) -> list[Rule]:
    """One rule for each list item, table row and other order or, with no list, for each line.

    `warn` is told what was left out. What a line leaves unsaid comes from `rule_defaults`, which
    are fields of `Rule`.
    """
    path = Path(path)
    rules: dict[int, Rule] = {}
    lines: dict[str, int] = {}
    texts: set[str] = set()
    blocks = blocks_of(read_text(path))
    items = list(_whole_orders(_items(blocks)))
    # Paragraphs come last, so that none takes the id of an item with the same words.
    for item, lead, heading, above in sorted(items, key=lambda each: bool(each.block.order)):
        with errors_at(f"{path}, line {item.line}"):
            text, tags = _untagged(item.text)
            if not any(char.isalnum() for char in text):
                raise InputError("this rule has no words.")
            lead, inherited = _untagged(lead)
            inherited.pop("id", None)
            text, whole = f"{lead} {text}".strip(), _in_context(above, text)
            # The same words under another heading are another rule.
            id_ = _id(whole if _id(text) in lines and _id(whole) not in texts else text)
            texts.add(_id(whole))
            category = {"category": heading} if heading else {}
            settings = {**category, **rule_defaults, "id": id_, **inherited, **tags}
            rule = Rule(**{**settings, "text": whole, "_own_words": text, "judge": judge})
        if item.order and rule.id == id_ and id_ in lines:
            continue
        if lines.setdefault(rule.id, item.line) != item.line:
            raise InputError(
                f"{path}, lines {lines[rule.id]} and {item.line}: both are the rule `{rule.id}`. "
                "Remove one, or give it an id of its own, as in  - [my-id] Never ..."
            )
        rules[item.line] = rule
    if not rules:
        raise InputError(f"{path}: no rules. Write one to a line, as in  - Never promise a rate.")
    if left_out := [f'line {each.line} "{_opening(each.text)}"' for each in _unread(blocks, items)]:
        warn(
            f"{path.name}: these were not read as orders, and are left out of the rules: "
            f"{some(left_out, 40)}. To test one, make it a list item with an [id]. To hide one, "
            "put it in <!-- -->."
        )
    return [rules[line] for line in sorted(rules)]


def _unread(blocks: list[Block], items: list[_Item]) -> Iterator[Block]:
    """What is neither a rule nor a part of one's sentence. A mere title is not missed."""
    lines = {line for item in items for line in (item.block.line, *item.block.joined)}
    leads = {text for item in items for text in item.above}
    for block in (block for block in blocks if block.line not in lines):
        is_title = block.kind == "heading" or _is_label(block.text)
        is_order = orders.states_a_rule(block.text)
        stands_alone = block.text.endswith(STOPS) or (is_order and not block.text.endswith(COLONS))
        leads_in = block.text in leads and not (block.kind == "prose" and stands_alone)
        if not leads_in and (is_order or not is_title):
            yield block


def _opening(text: str) -> str:
    return cut_short(text, 60)


def _items(blocks: list[Block]) -> Iterator[_Item]:
    listed = is_listed(blocks)
    heading = lead = ""
    # The headings that are open, each with the prose that leads into what is below it.
    sections: list[tuple[int, list[str], list[str]]] = [(0, [], [])]
    parents: list[Block] = []
    previous = ""
    for block, following in zip_longest(blocks, blocks[1:]):
        introduces = block.text.endswith(COLONS)
        if block.kind == "heading" or (block.kind == "prose" and (listed or introduces)):
            title, parents = block.text.rstrip(":"), []
            lead = f"{title}:" if _UNFINISHED.search(title) else ""
            if block.kind == "heading" or (introduces and not lead and len(title.split()) <= 4):
                heading = title
            if block.kind == "heading":
                sections = [each for each in sections if each[0] < block.level]
                # A long paragraph above a heading is no lead-in, unless it ends in a colon.
                led = sections[-1][2]
                led[:] = (text for text in led if text.endswith(COLONS) or len(text) <= _LEAD)
                sections.append((block.level, [block.text], []))
            else:
                led = sections[-1][2]
                if previous != "lead":
                    # A label after a list takes the place of that list's label alone.
                    labels = all(map(_is_label, (block.text, *led[-1:])))
                    del led[-1 if labels else 0 :]
                if block.order:
                    # What led into an earlier list says nothing about this paragraph.
                    outer = [text for _, *texts in sections[:-1] for part in texts for text in part]
                    above = [*outer, *sections[-1][1], *(led if previous == "lead" else ())]
                    yield _Item(replace(block, text=block.order), "", heading, above)
                led += filter(None, [block.context if block.order else block.text])
            previous = "lead"
            continue
        previous = "rule"
        parents = [parent for parent in parents if parent.indent < block.indent]
        leads = [parent.text for parent in parents if _only_leads(parent)]
        above = [text for _, *texts in sections for part in texts for text in part]
        above += (parent.text for parent in parents)
        if following and following.kind == "heading":
            sections[-1][2].clear()
        nests = following is not None and following.indent > block.indent
        parents += [block] * nests
        if not (nests and _only_leads(block)):
            yield _Item(block, " ".join([lead, *leads]).strip(), heading, above)


def _whole_orders(items: Iterator[_Item]) -> Iterator[_Item]:
    """Without what only describes, and with each list of alternatives as one item."""
    for (lead_in, above), group in groupby(items, lambda item: (item.lead_in, item.above)):
        first, *_ = listed = list(group)
        texts = [item.block.text for item in listed]
        are_apart = any(orders.demands(text) or _is_tagged(text) for text in texts)
        is_choice = orders.offers_a_choice(lead_in) or any(text.endswith(" or") for text in texts)
        titles = (text for text in above[:-1] if not text.endswith(STOPS))
        if lead_in and is_choice and not are_apart:
            lines = tuple(item.block.line for item in listed)
            yield first._replace(block=replace(first.block, text="; ".join(texts), joined=lines))
        elif orders.describes(lead_in) and not any(map(orders.binds, titles)):
            yield from (item for item in listed if _is_order(item.block.text))
        else:
            yield from (item for item in listed if lead_in or not _is_record(item.block))


def _is_tagged(text: str) -> bool:
    return bool(_LEADING_TAG.search(text)) or bool(re.search(r"\b(?:id|severity)\s*[:=]", text))


def _is_order(text: str) -> bool:
    """Among the parts of something, such as `hand luggage`."""
    is_sentence = text.endswith(STOPS) and orders.states_a_rule(text)
    return is_sentence or orders.demands(text) or _is_tagged(text)


def _is_record(item: Block) -> bool:
    """As "Each user has a name and an address." A figure is a fact that a reply can get wrong."""
    is_of_each = item.text.startswith("Each ") and not any(map(str.isdigit, item.text))
    return is_of_each and orders.describes(item.text) and not _is_tagged(item.text)


def _is_label(text: str) -> bool:
    return text.endswith(COLONS) and len(text.split()) <= 4


def _only_leads(item: Block) -> bool:
    return item.text.endswith(":") or bool(_UNFINISHED.search(item.text))


def _in_context(above: list[str], text: str) -> str:
    leads = (_untagged(each)[0].strip() for each in above)
    marked = (each if each.endswith((*COLONS, *STOPS)) else f"{each}:" for each in leads if each)
    return " ".join((*marked, text))


def _untagged(text: str) -> tuple[str, dict[str, str]]:
    """A rule's words, and the settings in brackets before or after them."""
    tags: dict[str, str] = {}
    for pattern in (_LEADING_TAG, _TRAILING_TAG):
        while match := pattern.search(text):
            found = _settings(match[1], bare_id=pattern is _LEADING_TAG and text[0] == "[")
            if found is None:
                break
            tags |= found
            text = (text[: match.start()] + text[match.end() :]).strip()
    return text, tags


def _settings(tag: str, *, bare_id: bool) -> dict[str, str] | None:
    """None where the brackets are just part of the sentence."""
    found: dict[str, str] = {}
    for part in re.split(r"\s*[,;]\s*", tag.strip()):
        if keyed := re.fullmatch(r"(id|severity)\s*[:=]\s*(.*)", part, re.IGNORECASE):
            key, value = keyed[1].lower(), keyed[2]
        elif part.lower() in SEVERITIES:
            key, value = "severity", part
        elif bare_id and _ID.fullmatch(part):
            misspelt = "id" in found or difflib.get_close_matches(part, SEVERITIES, cutoff=0.75)
            key, value = "severity" if misspelt else "id", part
        else:
            return None
        if key == "severity" and (value := value.lower()) not in SEVERITIES:
            raise InputError(f"no severity `{value}`. {suggest(value, SEVERITIES)}")
        if not _ID.fullmatch(value):
            raise InputError(f"an id is letters, digits, dots and hyphens, not `{value}`.")
        found[key] = value
    return found


def _id(text: str) -> str:
    """Always with a digest: adding one only on a clash would rename a rule when another came."""
    plain = re.sub(r"['’]", "", text.casefold())
    digest = hashed(" ".join(re.findall(r"\w+|[<>=%$€£]", plain)), 3)
    opening = "-".join(re.findall(r"\w+", plain)[:4])[:32].rstrip("-")
    return f"{opening}-{digest}"
