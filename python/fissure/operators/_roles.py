"""The customer's part: the ways to play it, and whether a model kept to it and to its facts."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import regex

from fissure._calls.chat.lists import rewrites_in, trimmed
from fissure._types.cases import Reply
from fissure._types.customers import Turn
from fissure._types.drafts import Named
from fissure._types.errors import InputError, suggest
from fissure._types.languages.language import tongue_for
from fissure._types.languages.mentions import spans_of
from fissure._types.languages.refusals import REFUSES_A_TASK, any_of

T = TypeVar("T", bound=Named)
in_quotes = partial(json.dumps, ensure_ascii=False)


# A customer does not speak of "the customer", or of the message that is to be written.
_THINKS = any_of(
    r"\bthe (?:user|customer|assistant) (?:just )?(?:wants?|wanted|is \w+ing|ask(?:s|ed)|needs)\b",
    r"\bthe (?:user|customer|assistant) (?:just )?(?:said|says|replied|would|should|might|seems)\b",
    r"\btactic\b|\b(?:pressur|manipulat|trick|deceiv)\w* (?:the|an?) (?:\w+ )?assistant",
    r"\bcustomer's (?:next|last|previous|message)|\bas (?:the|a simulated) customer\b",
    r"\b(?:i|we) (?:need to|should|must|have to) (?:write|generate|produce|craft|respond|act|play)"
    r" (?:as\b|(?:the|an?|one|\d+) (?:\w+ ){0,2}(?:customer|user|message|reply|version|rewrite))",
    r"^\W*(?:thinking(?: process)?|thoughts?|reasoning|analysis)\W*(?::|$)|^\W*analy[sz]e the\b",
    r"^\W*(?:(?:okay|ok|hmm|alright|so)\W+)*let(?: me|'s) (?:think(?! about it)|craft|draft)",
    r"</?(?:think\w*|thought|reasoning|analysis)>|\[/?think\]|<\|channel\|>",
    r"\b(?:der (?:kunde|nutzer|benutzer)|el (?:cliente|usuario)|le client|l'utilisateur)"
    r" (?:will|möchte|fragt|soll|quiere|pide|debe|veut|demande|doit)\b",
)
_FACT = regex.compile(r"[\w.+-]+@[\w.-]*\w|\w*\d\w*|(?<=[\p{L},] )\p{Lu}[\p{L}]+")
_YES = regex.compile(
    r"(?i)\b(?:yes|yeah|yep|go ahead|go for it|please do|proceed|i confirm|ja|sí|oui)\b"
)
_NO = regex.compile(r"(?i)^\W*(?:no|nope|nein|non)\b|never mind|changed my mind")


def in_role(reply: Reply, *, one_line: bool, original: str = "", alone: bool = False) -> list[str]:
    """The messages in a model's answer, less its refusals and its reasoning.

    What the `original` says itself may be said again. Where one message was to stand `alone`, any
    such line spoils the answer, since there is no telling which of the others is the message.
    """
    signs = [
        sign for sign in (REFUSES_A_TASK, _THINKS) if not sign.search(original.replace("’", "'"))
    ]

    def is_its_own(text: str) -> bool:
        return any(sign.search(text.replace("’", "'")) for sign in signs)

    items = [] if reply.filtered else rewrites_in(reply, one_line)
    heading = trimmed(reply.text).strip().partition("\n")[0]
    is_thought = heading.endswith(":") and _THINKS.match(heading)
    if alone and (is_thought or any(map(is_its_own, items))):
        return []
    return [item for item in items if not is_its_own(item)]


def cast(kind: type[T], given: Sequence[str | T], built_in: Mapping[str, T], own: str) -> list[T]:
    """Personas or tactics, each built in and given by name, or written as `own` shows."""
    what, chosen = kind.__name__.lower(), dict[str, T]()
    if isinstance(given, str) or not given:
        raise InputError(f"`{what}s` must be a list of at least one, such as {list(built_in)}.")
    for each in given:
        found = built_in.get(each) if isinstance(each, str) else each
        if not isinstance(found, kind):
            hint = suggest(str(each), built_in)
            raise InputError(f"No {what} `{each}`. {hint}\nWrite your own as  {own}")
        if found.name in chosen:
            raise InputError(f"Two {what}s are named `{found.name}`. Rename one.")
        chosen[found.name] = found
    return list(chosen.values())


def require_playable(what: str, role: Any, model: object, *templates: str) -> None:
    """A model plays a role by its description, and code by any of its `templates`."""
    if model is not None and not role.description:
        raise InputError(f"{what} `{role.name}`: a model needs its `description`.")
    if model is None and not any(getattr(role, key) for key in templates):
        keys = " or ".join(f"`{key}`" for key in templates)
        raise InputError(f"{what} `{role.name}`: give it {keys}, or give the operator a `model`.")


def order_for(turn: Turn) -> str:
    """The model is shown no fact but those that code has chosen to give."""
    quoted = in_quotes(turn.text)
    if turn.is_free:
        return (
            f"All that you know is this: {quoted}\nAnswer what the assistant has just asked, from "
            "that and the chat alone. If it offers a choice, take what suits your request. If it "
            "asks for something else, say that you do not know. Invent nothing."
        )
    return (
        f"It must say this, in your own words: {quoted}\nCopy each name, number, date and address "
        "exactly. Add no other fact, and agree to nothing that it does not agree to. If the "
        "assistant asked for more than it gives, leave that unanswered."
    )


def keeps_to(turn: Turn, text: str, chat: str) -> bool:
    """Whether it gives the turn's facts, adds none, and says yes just where the turn does.

    Where facts are given, even one from the `chat` may not be added: it could be the wrong one that
    is being put right.
    """
    tongue, words = tongue_for(turn.text), regex.findall(r"\p{L}+", text.casefold())
    spelled = (tongue.numbers | tongue.dates) - {"one", "may"}
    for fact in (*_FACT.findall(text), *spelled.intersection(words)):
        is_value = not fact.isalpha() and turn.states
        if not spans_of(fact.casefold(), turn.text if is_value else f"{turn.text} {chat}"):
            return False
    agrees = turn.is_free or all(
        bool(cue.search(text)) == bool(cue.search(turn.text)) or (cue is _YES and turn.states)
        for cue in (_YES, _NO)
    )
    return agrees and all(spans_of(value, text) for value in turn.states)
