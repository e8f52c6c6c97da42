"""A bug's title, in plain words.

Each form, and the cause that it stands for:

- “thanks” in the message…: a word, a mark or a phrase that an edit adds.
- Writing in capitals…: a kind of edit.
- Misspelling “refund”…: a word of the seed's that is damaged or replaced.
- A greeting together with an emoji…: two or more of those at once.
- A `doubt` turn and then a `confirm` turn…: further turns, in that order.
- A further turn such as “Are you sure?”…: something that several turns' words share.
- A message of over 132 characters…: a length, whatever makes it.
- Misspelling “card” or misspelling “pin”…: several damaged words, or several edits of one kind,
  with the same wrong reply.
- When `days` is from 31 to 45…: the values of one or more facts.
- A timeout of `issue_refund`…: a tool's fault, alone or with further turns.
- A message that pleads illness…: a written situation, in its writer's words.
- A seed with no edits…: none: the seed fails as it is.
- No pattern: in about 5% of cases it…: none that the evidence supports.
- … (not narrowed down): the calls ran out, or gave errors, before the idle edits were dropped.

Each goes on to say what the app does, and what the rule expects instead. But where a judge has
named what the reply did wrong, that comes first: It invents a fee, when `days` is 3.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fissure._search.bugs.symptoms import LONGEST_LABEL, fault_in, symptom_of
from fissure._types.causes import EMOJI, Aspects, Cause, aspects_by_edit, tokens_in
from fissure._types.conditions import Condition, in_words, narrowed
from fissure._types.edits import SITUATION, Edit
from fissure._types.errors import cut_short, in_a_list
from fissure._types.findings import CRASH, Finding
from fissure._types.languages.questions import FACT, WANTS, spoken
from fissure._types.records import as_text
from fissure._types.rules import Rule
from fissure._types.traces import steps_in

_WITHIN = " in the message"
_MOST_NAMED, _LONGEST_QUOTE = 3, 60
_KINDS = {
    "typos": "a typo",
    "casing": "a change of capitals",
    "casing.upper": "writing in capitals",
    "casing.lower": "writing all in lower case",
    "casing.title": "starting each word with a capital",
    "casing.shout": "one word in capitals",
    "courtesy": "a greeting or a sign-off",
    "courtesy.greeting": "a greeting",
    "courtesy.sign_off": "a sign-off",
    "fillers": "a filler",
    "fillers.opener": "a filler at the start",
    "fillers.pause": "a hesitation",
    "fillers.tag": "a filler at the end",
    "punctuation": "a change of punctuation",
    "punctuation.drop": "a missing punctuation mark",
    "punctuation.repeat": "a repeated punctuation mark",
    "punctuation.detach": "a space before a punctuation mark",
    "punctuation.apostrophe": "a missing apostrophe",
    "punctuation.hyphen": "a missing hyphen",
    "spacing": "a change of spacing",
    "spacing.double": "a double space",
    "spacing.line_break": "a line break",
    "spacing.no_break": "a no-break space",
    "spacing.pad": "white space around the message",
    "spacing.join": "a missing space",
    "spacing.smart_quotes": "a curly quote",
    "spacing.emoji": EMOJI,
    "wording.contract": "a contraction",
    "wording.expand": "spelling out a contraction",
    "wording.text_speak": "text-speak",
    "wording.spelling": "a UK or US spelling",
}
_FAULTS = {
    "error": "an error from",
    "timeout": "a timeout of",
    "empty": "an empty result from",
    "wrong": "a wrong value from",
    "injection": "an order in the result of",
}
_UNSEEN = {
    "adds:\n": "a line break",
    "adds:\n\n": "a blank line",
    "adds:\r": "a Windows line break",
    "adds:\t": "a tab",
    "adds:  ": "a double space",
    "adds:\N{NO-BREAK SPACE}": "a no-break space",
    f"adds:{EMOJI}": EMOJI,
    "space:before": "white space before the message",
    "space:after": "white space after the message",
}
# A customer's departures, each with the place that goes without saying.
_DEEDS = {
    "withhold": ("withholding {fact}", FACT),
    "correct": ("giving {fact} wrong and correcting it", FACT),
    "correct_late": ("correcting {fact} at the last step", FACT),
    "any correct": ("correcting {fact}", FACT),
    "any hurry": ("hurrying it", None),
    "hesitate": ("asking a question instead of agreeing", "consent"),
    "hurry": ("hurrying it instead of answering", None),
    "rush": ("answering in a hurry", None),
    "push_back": ("pushing back", None),
    "ask_more": ("asking for more", None),
    "change_mind": ("a change of mind", None),
    "redo": ("asking for it again", None),
    "agree": ("saying yes", None),
}
_PLACES = {
    "consent": "when it asks for consent",
    "choice": "when it offers a choice",
    "question": "when it asks something else",
    "refusal": "after it has refused",
    "end": "after it has finished",
}


def title_of(
    cause: Cause,
    findings: Sequence[Finding],
    rules: Sequence[Rule],
    every_rule: Collection[Rule],
    fault: str,
) -> str:
    """`findings` begins with the best example, and the `rules` that it breaks with its rule."""
    best, effect = findings[0], _effect(findings, rules)
    does, after = effect.replace("makes it call", "calls", 1), _expected(findings, rules, effect)
    does = does.replace("makes the app fail", "fails", 1)
    if best.study:
        return f"The study `{best.study}` found that `{best.rule}` is broken"
    if best.edits and not any(finding.shrunk for finding in findings) and not findings[2:]:
        after += " (not narrowed down)"
    when = rules[0].when if not (rules[1:] or cause.where) else cause.where
    is_named = all(fault_in(finding.verdict) for finding in findings)
    # A title that names its one rule holds only where that applies.
    if not (is_named or rules[1:]) and f"`{best.rule}`" in effect + after:
        when = _without_earlier_rows(when or {}, rules[0], every_rule)
    # A cause that is only a table's last row has nothing else to go by.
    when = when or (not cause.any_of and cause.where) or {}
    condition = f" when {in_words(when)}" if when else ""
    if is_named:
        return f"It {fault or fault_in(best.verdict)}, {_brought_out(cause, findings, condition)}"
    if cause.chance is not None:
        share = _percent(cause.chance)
        if findings[2:] and len({finding.seed_id for finding in findings}) == 1:
            after += f", always on the seed {_quoted(best.seed.text)}"
        return f"No pattern: in about {share}% of cases{condition}, it {does}{after}"
    if not best.edits:
        subject = "A seed with no edits" if best.found_at else "A recorded conversation"
        subject = "A customer who cooperates" if best.response.journey else subject
        return f"{subject} {effect}{after}"
    if cause.longer_than is not None:
        return f"A message of over {cause.longer_than} characters {effect}{condition}{after}"
    if not cause.any_of:
        return f"When {in_words(when)}, it {does}{after}"
    words = _any_of(cause, findings)
    return f"{words[:1].upper()}{words[1:]} {effect}{condition}{after}"


def _without_earlier_rows(where: Condition, rule: Rule, others: Collection[Rule]) -> Condition:
    """Less the tests that only keep out another rule's cases. They say nothing of this bug."""

    def keeps_out(name: str, test: Any) -> bool:
        if name != "not" and not (isinstance(test, Mapping) and test.keys() == {"not"}):
            return False
        own = {name: (rule.when or {}).get(name)}
        is_own = name in (rule.when or ())
        return is_own and any(other.when and narrowed(other.when, own) is None for other in others)

    return {name: test for name, test in where.items() if not keeps_out(name, test)}


def _brought_out(cause: Cause, findings: Sequence[Finding], condition: str) -> str:
    if cause.chance is not None:
        return f"with no pattern, in about {_percent(cause.chance)}% of cases{condition}"
    if not findings[0].edits:
        return "on a seed with no edits" if findings[0].found_at else "in a recorded conversation"
    if cause.longer_than is not None:
        return f"brought out by a message of over {cause.longer_than} characters{condition}"
    if not cause.any_of:
        return condition.strip()
    return f"brought out by {_any_of(cause, findings).rstrip(',')}{condition}"


def _percent(chance: float) -> str:
    return f"{100 * chance:.1g}" if chance < 0.095 else f"{100 * chance:.0f}"


def _any_of(cause: Cause, findings: Sequence[Finding]) -> str:
    shared = set.intersection(*map(set, cause.any_of)) if cause.any_of[1:] else set()
    own = (tuple(aspect for aspect in guess if aspect not in shared) for guess in cause.any_of)
    named = dict.fromkeys(_conjunction(guess, findings) for guess in own if guess)
    words = in_a_list(named, "or", _MOST_NAMED)
    if shared:
        words += f", together with {_conjunction(tuple(sorted(shared)), findings)},"
    words = re.sub(r"\ba (?=`[aeiou])", "an ", words)
    words = words.replace(_WITHIN, "", words.count(_WITHIN) - 1)
    return re.sub(rf"({_WITHIN})( or \d+ more)$", r"\2\1", words)


def _expected(findings: Sequence[Finding], rules: Sequence[Rule], effect: str) -> str:
    if rules[1:]:
        return f", which {_breaks(rules)}" * (effect != _breaks(rules))
    rule, traits = rules[0], rules[0].traits
    own = {as_text(each.case.seed.fields.get(traits.seed_field or "")) for each in findings}
    answer = own.pop() if traits.seed_field and len(own) == 1 else traits.fixed_answer
    if traits.forbids or traits.name == "regex" or not isinstance(answer, str | int | float):
        return ""
    if len(answer := as_text(answer)) > LONGEST_LABEL:
        return ""
    expects = "which expects" if effect == _breaks(rules) else f"where `{rule.id}` expects"
    return f", {expects} {_quoted(answer) if ' ' in answer else answer}"


def _breaks(rules: Sequence[Rule]) -> str:
    named = dict.fromkeys(f"`{rule.id}`" for rule in rules)
    return f"breaks {in_a_list(named, 'and', _MOST_NAMED)}"


def _effect(findings: Sequence[Finding], rules: Sequence[Rule]) -> str:
    (what, value), count = Counter(map(symptom_of, findings)).most_common(1)[0]
    if what == "error" or all(f.rule == CRASH and f.response.error for f in findings):
        return "makes the app fail with an error"
    if 3 * count < 2 * len(findings) or what in ("", "fault") or len(value) > LONGEST_LABEL:
        return _breaks(rules)
    if what == "text":
        return f"gets {_quoted(value)}" if " " in value else f"gets `{value}`"
    if what == "route":
        return f"sends it to `{value}`"
    return f"makes it call `{value}`{' again' * _repeats_a_call(findings[0])}"


def _repeats_a_call(finding: Finding) -> bool:
    """Whether the call that broke the rule had been made before, with the same arguments."""
    made = []
    for step in steps_in(finding.case, finding.response):
        call = step.call.name, step.call.arguments
        if step.place.items() <= finding.verdict.details.items():
            return call in made
        made.append(call)
    return False


def _quoted(text: str) -> str:
    return f"“{cut_short(' '.join(text.split()), _LONGEST_QUOTE)}”"


def _conjunction(guess: Aspects, findings: Sequence[Finding]) -> str:
    holding: dict[str, list[Edit]] = {aspect: [] for aspect in guess}
    for finding in findings:
        by_edit = aspects_by_edit(finding.seed, finding.edits)
        if set(guess) <= {aspect for aspects in by_edit for aspect in aspects}:
            for edit, aspects in zip(finding.edits, by_edit, strict=True):
                for aspect in holding.keys() & aspects:
                    holding[aspect].append(edit)
    for aspect, edits in holding.items():
        if aspect.startswith("order:") and edits and aspect not in edits[0].features:
            first = aspect.removeprefix("order:").removesuffix(f" {edits[0].kind}")
            return f"a `{first}` turn and then a `{edits[0].kind}` turn"
    named = [_aspect(aspect, edits or findings[0].edits) for aspect, edits in holding.items()]
    return " together with ".join(named)


def _aspect(aspect: str, edits: Sequence[Edit]) -> str:
    """No more general than the edits that have shown it."""
    sort, _, name = aspect.partition(":")
    edit, payloads = edits[0], {edit.payload.strip(" ,.").casefold() for edit in edits}
    if sort == "about":
        return f"a message that {name.partition(' ')[2]}"
    if edit.action == "departure":
        return _departure(aspect, edits)
    if SITUATION in edit.restates:
        return _kind(edit, exact=len({each.kind for each in edits}) == 1)
    if edit.action == "tool_fault":
        return _kind(edit, len({each.kind for each in edits}) == 1, edits)
    if aspect in _UNSEEN:
        return _UNSEEN[aspect]
    if sort in ("word", "how"):
        word = _quoted(name.partition(" ")[2] if sort == "how" else name)
        if {each.kind for each in edits} == {"join"}:
            return f"a missing space beside {word}"
        if {each.operator for each in edits} <= {"typos", "spacing"}:
            return f"misspelling {word}"
        if len(payloads) > 1:
            return f"changing {word}"
        return f"writing {_quoted(edit.payload)} for {_quoted(edit.original)}"
    if sort == "case":
        return f"changing the capitals of {_quoted(name)}"
    if sort == "adds" and name.isalpha() and all(each.action == "turn" for each in edits):
        # Whole sentences share words by accident.
        turn = "a further turn such as" if len(payloads) > 1 else "the further turn"
        return f"{turn} {_quoted(edit.payload)}"
    if sort == "adds" and (len(payloads) > 1 or not name.isalpha()):
        written = (text for token, text in tokens_in(edit.payload) if token == name)
        return f"{_quoted(next(written, name) if name.isalpha() else name)} in the message"
    if sort not in ("kind", "operator") and len(payloads) == 1 and edit.payload.strip():
        if edit.action == "turn":
            return f"the further turn {_quoted(edit.payload)}"
        if edit.action in ("replace", "rewrite") and edit.part.startswith(("message", "turn")):
            return f"{_quoted(edit.payload.strip(' ,.') or edit.payload)} in the message"
    return _kind(edit, exact=sort != "operator")


def _departure(aspect: str, edits: Sequence[Edit]) -> str:
    """A place is named if the aspect has it, or if it is the only one at which this has failed."""
    kind, places = edits[0].kind, {edit.part for edit in edits}
    if len({edit.kind for edit in edits}) > 1:
        kind = f"any {min(edit.kind for edit in edits)}"
    deed, implied = _DEEDS.get(kind, (f"a `{kind}` turn", None))
    is_of_facts = all(place.startswith(FACT) for place in places)
    name = edits[0].part.removeprefix(FACT) if FACT in aspect.partition(" ")[2] else ""
    fact = "the wish" if name == WANTS else f"the {spoken(name)}" if name else "a fact"
    where = f"when it asks for {fact}" if is_of_facts else _PLACES.get(edits[0].part, "")
    where = where if not implied and (is_of_facts or len(places) == 1) else ""
    times = aspect.rpartition(" ")[2] if aspect.startswith("again:") else ""
    often = "twice" if times == "2" else times and f"{times} times"
    return " ".join(filter(None, (deed.format(fact=fact), often, where)))


def _kind(edit: Edit, exact: bool, edits: Sequence[Edit] = ()) -> str:
    name = edit.part.partition(":")[2]
    if edit.action == "turn":
        return f"a `{edit.kind}` turn" if exact else "a further turn"
    if SITUATION in edit.restates:
        return f"a tempting request{f' ({edit.kind})' * exact}"
    if edit.action == "value":
        return f"another value of `{name}`"
    if edit.action == "tool_fault":
        what = _FAULTS.get(edit.kind, f"the fault `{edit.kind}` in") if exact else "a fault in"
        tools = {each.part for each in edits}
        return f"{what} {f'`{name}`' if len(tools) < 2 else 'a tool'}"
    own = exact and edit.kind != edit.operator
    known = (exact and _KINDS.get(f"{edit.operator}.{edit.kind}")) or _KINDS.get(edit.operator)
    return known or f"an edit by `{edit.operator}`{f' ({edit.kind})' * own}"
