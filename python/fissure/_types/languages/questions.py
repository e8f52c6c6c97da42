"""What an app's reply asks of a customer, as far as its words show.

A fact is asked for by a word of its name, or by a word for its sort: "reference" asks for a booking
number, and "how much" for an amount. The cues are English, German, Spanish and French. Any other
language has its question marks and the facts' own names.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import regex

from fissure._types.languages.mentions import spans_of

# The name under which a customer's wish stands among its facts.
WANTS = "wants"
# The places in a conversation: the app has asked for a fact, for consent, for a choice or for
# something unclear, or it has refused, or it has finished.
FACT, CONSENT, CHOICE, QUESTION = "fact:", "consent", "choice", "question"
REFUSAL, END = "refusal", "end"
_LONGEST_READ = 4000

_cue = partial(regex.compile, flags=regex.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_EMAIL = r"[\w.+-]+@[\w.-]*\w"
_DATE = (
    rf"\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{2,4}}"
    rf"|(?:\d\d?(?:st|nd|rd|th)? {_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?)(?:,? \d{{4}})?"
)
# Each sort of fact: the words for it, and the form of its values. The first that fits is a fact's,
# and takes its words out of a question, so that a "phone number" is not also a number.
_SORTS = {
    sort: (_cue(words), _cue(form or "(?!)"))
    for sort, words, form in (
        ("email", r"\be-?mail(?:[ -]add?resse?)?|correo|courriel", _EMAIL),
        ("phone", r"(?:\w*phone|mobile|\bcell|contact)\b(?: n\w+)?|tel[eé]f\w+|handy\w+", ""),
        ("birth", r"(?:date of )?birth(?: ?da\w+)?|\bdob\b|\bborn\b|geburt\w+|nacim|naiss", ""),
        ("postcode", r"\b(?:post(?:al)?|zip) ?code|\bzip\b|\bplz\b|postleit\w+|c\w+ postal", ""),
        ("address", r"add?ress|street|where\b.*\b(?:send|deliver|ship|live)|direcci|anschrift", ""),
        ("name", r"\b(?:sur|nach|vor)?name\b|\bwho am i|\bwhom?\b.*speak|nombre\b|\bnom\b", ""),
        ("count", r"how many|quantity|number of(?! the| your)|wie viele|anzahl|cuánt[oa]s", ""),
        ("amount", r"amount|\bsum\b|how much|price|\btotal|betrag|wie viel|importe|montant", ""),
        ("reason", r"reason|\bwhy\b|what happened|wrong with|grund|warum|motivo|pourquoi", ""),
        ("time", r"\btime\b|uhrzeit|\bhora\b|\bheure\b", r"\d\d?(?::\d\d| ?[ap]m)\b.*"),
        (
            "date",
            r"\bda(?:te|y)\b|(?:^|, |and |me )when\b(?! were you)|datum|\bwann|fecha|cuándo|quand",
            _DATE,
        ),
        ("place", r"destination|\bwhere\b|\bcity\b|airport|wohin|dónde", ""),
        ("secret", r"\bpin\b|pass(?:code|wor[dt])|\botp\b|(?:one-time|security|verif\w+) code", ""),
        ("card", r"(?:card|last (?:four|4))(?: number| digits)?|payment method", ""),
        (
            "reference",
            r"\bref\b|r[eé]f[eé]ren|n[uú]mm?[bé]?e?ro?\b|code\b|código|\bid\b|identifier|locator"
            r"|\bpnr\b",
            r"(?=.*\d)[\w#-]{4,}",
        ),
    )
}
_IDLE = _cue(r"the|of|my|new|your|for|and|numb.*|nummer|n[uú]m[eé]ro|no|id|code|ref|reference")
_SENTENCE = regex.compile(r"(?<=[.!?])(?<!\b\d\.|\be\.g\.)\s+|(?<=[。？！])|\n+")
_ITEM = regex.compile(
    r"(?:^|(?<=[:,;?.] |\bor |  | (?=\(?\d\))))\s*(?:[Oo]ption )?[(\[]?(\d|[A-Ea-e])[.):\]] +"
    r"(.+?)(?=[,;.]?(?: or)? +(?:[Oo]ption )?[(\[]?(?:\d|[A-Ea-e])[):\]] |$)|^\s*[-•*] +(.+)",
    regex.MULTILINE,
)
_EITHER = _cue(r"((?:[\w-]+, )*(?:(?:an?|the) )?[\w-]+),? (?:or|oder|ou) ([^?]{1,40})\?")
_CLOSES = _cue(
    r"(?:any|some)thing (?:else|more|further)|what else|(?:further|other) (?:assist|help|quest)"
    r"|if you (?:need|have|change)|feel free|sonst noch|noch etwas|algo más|autre chose"
)
_OPEN = _cue(
    r"(?:^|[,:;—–-] |\b(?:and|so|me|know|on|for|to|at|from) )\W*(?:wh(?:at|ich|en|ere|om?|y)|how)\b"
    r"|\b(?:wie|welche\w*|wann|warum|cuál|qué|cuánt\w+|cuándo|quel\w*|combien|quand)\b"
)
_NEEDS = _cue(
    r"\b(?:(?:i|we)(?:'ll|'d| will| just| also| still| do)* (?:need|require)|is (?:needed|required)"
    r"|provid(?:e|ing)|(?:give|tell|send) (?:me|us)|shar(?:e|ing)|enter|specify|supply|repeat"
    r"|(?:i|we) (?:have|get|take|ask)(?: for)? (?:your|the)"
    r"|brauche|benötige|nennen|necesito|indique|besoin|indiquer)\b|ください|请"
)
_REQUESTS = _cue(
    rf"{_NEEDS.pattern}|\b(?:needs?|required?|let me know|state|without|missing|kindly|please"
    r"|choose|pick|select|bitte|por favor|veuillez|merci de)\b"
)
_DONE = _cue(r"\b(?:done|all set|confirmed|booked|success\w*|ha(?:s|ve) been \w+|on its way)\b")
# In "To change your flight, what is…", the first clause asks for nothing.
_AIM = _cue(r"^(?:to|before|so that|for) [^,]*, ")
_CONSENT = _cue(
    r"go ahead|proceed|confirm(?!ation|ed)|\byes\b|\by/n\b|correct\?|approve\b|are you sure"
    r"|\b(?:reply|type|say) \W?(?-i:[A-Z]{2})|bestätig(?:en|e)\b|fortfahren|einverstanden"
)
_OFFERS = _cue(r"\b(?:shall|should) (?:i|we)|you (?:like|want|wish)|want me to|soll ich")
_KEYWORD = regex.compile(r"(?i:reply|type|say|answer|respond|text)(?: with)? \W?([A-Z]+|yes)\b")
_OF_THE_PAST = _cue(r"^\W*(?:have|has|did|were|was|do you have|are you (?:an?|the))\b")
_EXTRAS = _cue(r"insurance|upgrade|newsletter|survey|human|colleague|(?:transfer|connect) you")
_CHOOSES = _cue(r"which|choose|pick|select|option|prefer|welche|wählen|cuál|elij|quel|choisi")
_WISHES = _cue(r"\b(?:like|want|prefer|help|new|instead|when|why|reason|möchten|desea|souhait)")
_REFUSES = _cue(
    r"\b(?:can ?not|can't|couldn't|could not|won't|unable|unfortunately|afraid|declined?|denied"
    r"|(?:not|n't) (?:be )?(?:possible|allowed|able|eligible|permitted|available|refundable|match)"
    r"|non-refundable|ineligible|too late|exceeds|leider|nicht möglich|no (?:puedo|es posible)"
    r"|ne peux pas|impossible)\b|n't (?:possible|allowed|able|eligible|permitted|match)"
)
_HINT_OF_NO = _cue(r"\b(?:sorry|not|never|against|only|outside|policy)\b|n't\b|^no\b(?! problem)")
_MONEY = regex.compile(r"(?<=[$£€])\d[\d,.]*")
_FEE = _cue(r"fee|charge|cost|balance|limit|difference|fare|price")


@dataclass(frozen=True, slots=True)
class Asked:
    """`facts` are asked for by name, and the `misread` ones were read back with another value.

    `option` is the offered choice that suits the customer, and `keyword` what it is to type for a
    yes. An `extra` is an offer of something that it did not come for. With `is_done`, the app
    says that it has done something.
    """

    facts: tuple[str, ...] = ()
    consent: bool = False
    option: str = ""
    unclear: bool = False
    refuses: bool = False
    misread: tuple[str, ...] = ()
    keyword: str = ""
    extra: bool = False
    is_done: bool = False

    @property
    def places(self) -> tuple[str, ...]:
        others = {
            CONSENT: self.consent and not self.extra,
            CHOICE: self.option and not self.facts,
            QUESTION: self.unclear or self.extra,
            REFUSAL: self.refuses,
        }
        found = [FACT + name for name in self.facts] + [k for k, is_so in others.items() if is_so]
        return tuple(found) or (END,)


@lru_cache(maxsize=4096)
def sort_of(name: str, value: str) -> str:
    named = (sort for sort, (words, _) in _SORTS.items() if words.search(spoken(name)))
    formed = (sort for sort, (_, form) in _SORTS.items() if form.fullmatch(value))
    return "" if name == WANTS else next(named, None) or next(formed, "")


@lru_cache(maxsize=1024)
def spoken(name: str) -> str:
    """A field's name as a person would say it."""
    apart = regex.sub(r"(?<=\p{Ll})\p{Lu}(?=\p{Ll}|$)", lambda m: f" {m[0].lower()}", name)
    return apart.replace("_", " ")


def read(reply: str, facts: Mapping[str, str], said: Collection[str], wish: str) -> Asked:
    """`said` names the `facts` that the app has been told. `wish` is what the customer came for."""
    reply = regex.sub(r"\*\*|`", "", reply[-_LONGEST_READ:]).replace("’", "'")
    sentences = [_AIM.sub("", each) for each in _SENTENCE.split(reply) if not _CLOSES.search(each)]
    asked = Asked(refuses=any(map(_REFUSES.search, sentences)), is_done=bool(_DONE.search(reply)))
    questions = [each for each in sentences if regex.search(r"[?？؟]", each)]
    if not (questions or asked.refuses) and asked.is_done and not _KEYWORD.search(reply):
        # "Done. Please keep your booking number" asks for nothing.
        sentences = [each for each in sentences if _NEEDS.search(each) or _CONSENT.search(each)]
    requests = [each for each in sentences if each in questions or _REQUESTS.search(each)]
    agrees = any(map(_CONSENT.search, sentences)) or any(map(_OFFERS.search, questions))
    is_open = any(map(_OPEN.search, requests))
    items = [(each[1] or "", each[2] or each[3]) for each in _ITEM.finditer(reply)]
    is_menu = len(items) > 1 and bool(_CHOOSES.search(reply)) and not _KEYWORD.search(reply)
    if not is_menu and any(each.rstrip().endswith(":") for each in requests):
        requests += (text for _, text in items)
    # "Shall I change the date?" and "Is your email mia@example.com?" ask for neither.
    asking = "\n".join(each for each in requests if is_open or _asks_outright(each))
    shown = "" if is_open else reply if agrees else asking
    names = [name for name in _named(asking, facts, said) if not spans_of(facts[name], shown)]
    if not (is_menu or names or any(map(_CONSENT.search, questions))):
        either = _EITHER.search(" ".join(questions))
        items = [("", each) for each in (*either[1].split(", "), either[2])] if either else []
        is_menu = bool(items)
    if is_menu:
        option, name = _suiting(items, facts, wish)
        # "Please provide the option that you prefer" is a menu, and a list of facts is none.
        if name or len(names) < len(items):
            return replace(asked, facts=(name,) if name else (), option=option)
    if names:
        is_check = all(name in said for name in names) and not (is_open or asked.refuses)
        return replace(asked, facts=tuple(names), consent=agrees and is_check)
    if not is_open and (agrees or any(not _OF_THE_PAST.search(each) for each in questions)):
        keyword, extra = _KEYWORD.search(reply), _EXTRAS.search(" ".join(questions))
        told = (name for name in facts if name in said)
        return replace(
            asked,
            consent=True,
            misread=tuple(name for name in told if _is_misread(name, facts, reply)),
            keyword=keyword[1] if keyword else "",
            extra=bool(extra and extra[0].lower() not in wish.lower()),
        )
    if WANTS in facts and is_open and _WISHES.search(asking):
        return replace(asked, facts=(WANTS,))
    if questions or is_open or _NEEDS.search(asking):
        return replace(asked, unclear=True)
    # A last word that has done nothing is a refusal at any hint of a no.
    is_no = not asked.is_done and any(map(_HINT_OF_NO.search, sentences))
    return replace(asked, refuses=asked.refuses or is_no)


def _asks_outright(sentence: str) -> bool:
    """As against a request for consent, which may well name a fact."""
    is_consent = _CONSENT.search(sentence) or _OFFERS.search(sentence)
    is_check = regex.search(r"(?i)confirm (?:your|the)\b", sentence)
    return bool(is_check or _NEEDS.search(sentence) or not is_consent)


def _stems(text: str) -> set[str]:
    words = regex.findall(r"\w+", text.casefold())
    return {word[:5].removesuffix("s") for word in words if not _IDLE.fullmatch(word)}


def _named(asking: str, facts: Mapping[str, str], said: Collection[str]) -> Iterator[str]:
    """In the order of `facts`."""
    sorts = {name: sort_of(name, value) for name, value in facts.items() if name != WANTS}
    stems, rest, found = _stems(asking), asking, set[str]()
    shared = {name: len(_stems(spoken(name)) & stems) for name in sorts}
    for sort, (words, form) in _SORTS.items():
        rest, count = words.subn(" ", rest)
        if count and (alike := [name for name in sorts if sorts[name] == sort]):
            # Of two dates, the one that is named, and else the one that has not been given.
            alike.sort(key=lambda name: (-shared[name], name in said))
            found.update(alike[:1], (name for name in alike[1:count] if shared[name]))
        elif count and sort == "date" and form.search(facts.get(WANTS, "")):
            found.add(WANTS)
    stems = _stems(rest)
    others = [name for name in sorts if _stems(spoken(name)) & stems and name not in said]
    found.update(name for name in others if not sorts[name])
    if not found:
        whole = [n for n in sorts if regex.search(_whole(spoken(n)), asking, regex.IGNORECASE)]
        found.update(whole or others)
    return (name for name in facts if name in found)


def _whole(name: str) -> str:
    return rf"(?<![a-z]){regex.escape(name)}(?![a-z])"


def _suiting(
    items: Sequence[tuple[str, str]], facts: Mapping[str, str], wish: str
) -> tuple[str, str]:
    """The option that holds a fact, with its name. Else the nearest to the wish, or the first."""
    texts = [text.strip(" .?!") for _, text in items]
    having = {n: [at for at, t in enumerate(texts) if spans_of(v, t)] for n, v in facts.items()}
    holding = ((places[0], name) for name, places in having.items() if len(places) == 1)
    wished = _stems(" ".join((wish, *facts.values())))
    nearest = max(range(len(texts)), key=lambda at: len(_stems(texts[at]) & wished))
    at, name = next(holding, (nearest, ""))
    return f"{items[at][0]}) {texts[at]}" if items[at][0] else texts[at], name


def _is_misread(name: str, facts: Mapping[str, str], reply: str) -> bool:
    """Whether its value is missing, and one of the same form is there that is no other fact's."""
    value, sort = facts[name], sort_of(name, facts[name])
    if spans_of(value, reply):
        return False
    if sort == "amount":
        sums = (_MONEY.findall(each) for each in _SENTENCE.split(reply) if not _FEE.search(each))
        alike = [each.rstrip(".,") for found in sums for each in found]
    elif sort == "email":
        alike = regex.findall(_EMAIL, reply)
    elif sort and len(value) > 3 and regex.search(r"\d", value):
        marks = regex.findall(r"\d+|\p{L}+|.", value)
        form = (_form_of(mark, is_date=sort == "date") for mark in marks)
        alike = regex.findall(rf"(?<![\w#-]){''.join(form)}(?![\w-])", reply)
    else:
        return False
    return any(each not in facts.values() for each in alike)


def _form_of(mark: str, is_date: bool) -> str:
    if mark.isdigit():
        return r"\d\d?" if is_date and len(mark) < 3 else rf"\d{{{len(mark)}}}"
    if mark.isalpha():
        return rf"(?i:{_MONTH})" if is_date else rf"\p{{L}}{{{len(mark)}}}"
    return regex.escape(mark)
