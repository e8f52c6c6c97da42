"""Words that add nothing to a request: greetings, thanks and fillers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import regex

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
_OPENERS = (
    "So, ", "Well, ", "Um, ", "Hmm, ", "Okay so ", "Right, ", "Alright, ", "Look, ", "Listen, ",
    "Anyway, ", "Basically, ", "Actually, ", "Honestly, ", "I mean, ", "You see, ", "By the way, ",
    "So yeah, ", "Let me see... ", "Here's the thing: ", "The thing is, ", "To be honest, ",
    "Long story short, ", "Just so we're clear, ", "To put it simply, ", "Okay, here goes. ",
    "Bear with me here. ", "Let me get straight to the point. ", "I'll try to keep this short. ",
)  # fmt: skip
_PAUSES = (
    "um ", "uh ", "er ", "erm ", "umm... ", "hmm, ", "like, ", "you know, ", "I mean, ", "well, ",
)  # fmt: skip
_ADVERBS = ("actually ", "basically ", "honestly ", "really ")
_TAGS = (
    ", by the way", ", btw", ", actually", ", basically", ", honestly", ", you know", ", anyway",
    ", if that makes sense", ", if you see what I mean", ", if you know what I mean", " lol",
)  # fmt: skip

_SENTENCE_START = regex.compile(r"\A(?=\p{L})|(?<=\p{L}{4}[.?!] )(?=\p{Lu})")
# Before a phrase, never inside one: "top um up" would be hard to read.
_PHRASE_START = regex.compile(
    r"(?<=\p{L} )(?<!\b(?:not|no|half|such|\w+n['’]t) )"
    r"(?=(?:my|the|a|an|your|this|some|for|with|about|from|because|if) \p{L})",
    regex.IGNORECASE,
)
_AFTER_SUBJECT = regex.compile(r"(?<=\b(?:I|we|I['’]m|I['’]ve) )(?=\p{L})", regex.IGNORECASE)
_LAST_WORD_END = regex.compile(r"(?<=(?:\A|\s)[\p{L}'’-]{2,30})(?=[.?!]*\s*\Z)")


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


_COURTESIES = {"greeting": _greeting, "sign_off": _sign_off}


@dataclass(kw_only=True)
class Courtesy(SiteFinder):
    """Opens an English text with a greeting, or closes it with a sign-off."""

    kinds: Sequence[str] = tuple(_COURTESIES)

    name = "courtesy"
    finders = _COURTESIES
    limit = 2


def _at(place: regex.Pattern[str], phrases: tuple[str, ...], text: str) -> Iterator[Found]:
    if is_english(text):
        for gap in place.finditer(text):
            yield gap.span(), phrases, ()


_FILLERS = {
    "opener": partial(_at, _SENTENCE_START, _OPENERS),
    "pause": partial(_at, _PHRASE_START, _PAUSES),
    "adverb": partial(_at, _AFTER_SUBJECT, _ADVERBS),
    "tag": partial(_at, _LAST_WORD_END, _TAGS),
}


@dataclass(kw_only=True)
class Fillers(SiteFinder):
    """Adds a filler to an English text, where a speaker would put it."""

    kinds: Sequence[str] = tuple(_FILLERS)

    name = "fillers"
    finders = _FILLERS
    limit = 2
