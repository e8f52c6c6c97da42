"""Greetings and sign-offs. None adds a request, a topic or a fact."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fissure.operators._sites import Found, SiteFinder, is_english

_GREETINGS = (
    "Hi, ", "Hello, ", "Hey, ", "Hiya, ", "Howdy, ", "Hi there, ", "Hello there! ", "Hey there! ",
    "Hi all, ", "Hi team, ", "Hey guys, ", "Hi folks, ", "Hello everyone, ", "Greetings. ",
    "Good morning. ", "Good afternoon. ", "Good evening. ", "Good day to you. ", "Morning! ",
    "Dear Sir or Madam, ", "Dear team, ", "Dear customer service, ", "Hello support team, ",
    "To whom it may concern: ", "Excuse me. ", "Pardon me. ", "Sorry to bother you. ",
    "Hi, sorry to trouble you. ", "Hello, I hope you are well. ", "Hi, hope all is well. ",
    "Hi there, hope you're having a good day. ", "Hello, I hope this message finds you well. ",
    "Hello and thanks for being there. ", "Hi, thanks for taking the time to read this. ",
    "Good morning to you and the whole team. ", "Hello, and apologies for the interruption. ",
)  # fmt: skip
_SIGN_OFFS = (
    "Thanks", "Thanks!", "Thx", "Cheers", "Thank you.", "Thanks a lot.", "Many thanks.",
    "Thanks so much!", "Thank you very much.", "Thanks in advance.", "Thank you kindly.",
    "Thanks a bunch!", "Much appreciated.", "Much obliged.", "I appreciate it.", "Regards",
    "Kind regards", "Best wishes", "All the best.", "Yours sincerely", "Yours faithfully",
    "Take care.", "Have a nice day.", "Have a great rest of your day!", "Sorry for the trouble.",
    "Thanks for your help.", "Thank you for your time.", "Thanks for reading.",
    "Thanks for your patience.", "Hope that makes sense.", "I really appreciate your support.",
    "Looking forward to hearing from you.", "Thank you for your attention to this matter.",
    "Thanks in advance for getting back to me.", "Many thanks, and all the best to the team.",
    "Thank you so much for taking the time, it means a lot.",
)  # fmt: skip
_SIGN_OFFS_AFTER = {
    gap: tuple(gap + phrase for phrase in _SIGN_OFFS) for gap in ("", " ", ". ", "\n\n")
}


# Each has one site, and a case takes one insertion at a place: so one greeting and one sign-off.
def _greeting(text: str) -> Iterator[Found]:
    if is_english(text) and not text.startswith("```"):
        yield (0, 0), _GREETINGS, ()


def _sign_off(text: str) -> Iterator[Found]:
    if not is_english(text):
        return
    if text[-1].isspace():
        gap = ""
    elif "\n" in text:
        gap = "\n\n"
    else:
        # A full stop could be read as part of a URL or an id.
        gap = ". " if text.split()[-1].isalpha() else " "
    yield (len(text), len(text)), _SIGN_OFFS_AFTER[gap], ()


_FINDERS = {"greeting": _greeting, "sign_off": _sign_off}


@dataclass(kw_only=True)
class Courtesy(SiteFinder):
    """Opens an English text with a greeting, or closes it with a sign-off."""

    kinds: Sequence[str] = tuple(_FINDERS)

    name = "courtesy"
    finders = _FINDERS
    limit = 2
