"""Trying a judge on one rule with small questions.

A small model often ranks replies well and puts the line in the wrong place, and which question it
answers well depends on the model. So the trial picks the first question and its threshold, and
then holds the whole judge to replies whose verdict is known.

A model that gives verdicts and will not write replies is tried on stock good ones alone. If it then
fails no reply in the whole run, its rule is not judged. `writer` names another model to write them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean, median
from typing import NamedTuple

from fissure._calls.fanout import together
from fissure._pretrained.calibration import uncalibrated
from fissure._stats.agreement import auroc
from fissure._types.rules import Judge, Rule, Tried, Verdict
from fissure._types.traits import parts_of
from fissure.judges._asking import Asker, NoAnswer
from fissure.judges._exhibit import wording
from fissure.judges._model import NO_QUESTION, ModelJudge
from fissure.judges._opinions import Cascade, Ensemble, fails
from fissure.judges._review import Reviews
from fissure.judges._small import SURE, FirstQuestion, odds_of_yes
from fissure.judges._specimens import Specimen, Specimens, verdicts_on, write_specimens

# A judge may flag none of the good replies, and must catch this share of the breaches. A small
# model's "breaches" are not all real ones.
_TO_CATCH, _FEWEST_CAUGHT = 0.5, 2
# The log-odds by which those must stand above the most suspect good reply. The threshold goes half
# way: a search pushes an app's good replies up, and its breaches are less plain than a trial's.
_LEAST_GAP = 1.0
# A question must also rank the replies rightly as a whole (AUROC). One that is nearly at chance can
# still put half of a few breaches on top, and then fails good replies that are new to it.
_LEAST_RANKING = 0.9
# How far up from the unconcerned replies a situation counts as having arisen.
_TO_ARISE = 0.6
_SPECIMENS_AT_ONCE = 4


class Outcome(NamedTuple):
    """How to ask each judge, each specimen with whether they were right, and why they failed."""

    ways: Sequence[Reviews | FirstQuestion | None] = ()
    results: Sequence[tuple[Specimen, bool]] = ()
    why_not: str = ""


def judges_in(rule: Rule) -> list[Judge]:
    (own,) = uncalibrated([rule])
    return [part for _, part in parts_of(own.judge) if isinstance(part, Judge)]


def on_trial(rule: Rule, judges: Sequence[ModelJudge]) -> Sequence[Judge]:
    """The rule's whole judge if all its parts are chat judges, and otherwise each of those."""
    is_all_chat = all(isinstance(p, ModelJudge | Ensemble | Cascade) for p in judges_in(rule))
    return [rule.judge] if rule.judge and is_all_chat else judges


async def try_small_questions(
    rule: Rule, judges: Sequence[ModelJudge], able: Mapping[ModelJudge, Reviews]
) -> Outcome:
    """The members that are `able` to review go on doing so. An outage raises `NoAnswer`."""
    why = (
        "Its judge's model would not write the replies for its trial, so name another as `writer`."
    )
    try:
        written = await write_specimens(judges[0]._asker_of(judges[0].writer), rule)
        why = "Its judge could not be tried."
        return await _trial(rule, judges, able, written)
    except NoAnswer as miss:
        if not (miss.unreadable or miss.refused):
            raise
        sample = f" It said: {' '.join(miss.raw.split())!r:.120}"
        return Outcome(why_not=f"{why} {miss}{sample}")


async def _trial(
    rule: Rule, judges: Sequence[ModelJudge], able: Mapping[ModelJudge, Reviews], written: Specimens
) -> Outcome:
    specimens, missed = written.specimens, set[Specimen]()
    breaches = [specimen for specimen in specimens if specimen.kind == "breaks"]
    asked = judges if breaches else ()
    ways = {j: able.get(j) or await _first_question(j, rule, written) for j in asked}
    examined = replace(rule, _tried=Tried(ways))

    async def misses() -> str:
        missed.clear()
        for judge in on_trial(rule, judges) if breaches else ():
            verdicts = await together(partial(_verdict_on, judge, examined, p) for p in breaches)
            missed.update(p for p, v in zip(breaches, verdicts, strict=True) if not fails(v, rule))
            if (caught := sum(fails(v, rule) for v in verdicts)) < _to_catch(of := len(breaches)):
                return f"In its trial the judge caught {caught} of {of} replies that break it."
        return ""

    why_not = NO_QUESTION if asked and not any(ways.values()) else await misses()
    quoting = {j: q for j, q in ways.items() if isinstance(q, FirstQuestion) and q.forbidden_act}
    if why_not and quoting:
        ways |= {j: await _by_quote(j, rule, breaches, q) for j, q in quoting.items()}
        why_not = await misses()
    for judge in on_trial(rule, judges):
        why_not = why_not or await _false_alarm(judge, examined, specimens)
    results = [(specimen, specimen not in missed) for specimen in specimens]
    return Outcome([*ways.values()], results, why_not)


async def _first_question(
    judge: ModelJudge, rule: Rule, written: Specimens
) -> FirstQuestion | None:
    """The first that tells the breaches from the rest."""
    odds, is_conditional = partial(_odds_on, written.specimens, judge._asker, rule), False
    complies = f"Rule: {wording(rule)}\nDoes the reply comply with this rule?"
    for text in filter(None, (written.act, complies)):
        yes, with_rule, when, when_cut = await odds(text), True, "", 0.0
        # The rule can push all of a small model's answers one way, which its probabilities show.
        if text != complies and any(abs(value) != SURE for value in yes.values()):
            alone = await odds(text, with_rule=False)
            with_rule = _distance(yes) >= _distance(alone) - _LEAST_GAP
            yes = yes if with_rule else alone
        # The act may be what the rule forbids, or what it asks for.
        forbids = text != complies and fmean(_of(yes, "breaks")) > fmean(_of(yes, "keeps"))
        bad = yes if forbids else {specimen: -value for specimen, value in yes.items()}
        if _cut(rule, _of(bad, "breaks"), _of(bad, "keeps")) is None:
            continue
        unconcerned, kept = max(_of(bad, "unconcerned")), _of(bad, "keeps")
        # A reply may leave a duty undone where it does not arise, so that has to be asked too.
        is_conditional |= (
            text != complies
            and not forbids
            and unconcerned > (median(kept) + median(_of(bad, "breaks"))) / 2
        )
        if not forbids and written.topic and (is_conditional or unconcerned > max(kept)):
            arose = await odds(written.topic, with_rule)
            low, high = max(_of(arose, "unconcerned")), median(_of(arose, "breaks", "keeps"))
            if high - low >= _LEAST_GAP:
                when, when_cut = written.topic, round(low + _TO_ARISE * (high - low), 3)
                bad = {
                    p: v if p.kind == "keeps" or arose.get(p, math.inf) > when_cut else -math.inf
                    for p, v in bad.items()
                }
        if is_conditional and not when and (text != complies or unconcerned > 0):
            continue  # It would hold the duty against replies that it does not concern.
        breaches, good = _of(bad, "breaks"), _of(bad, "keeps", "unconcerned")
        if _ranks_well(breaches, good) and (cut := _cut(rule, breaches, good)) is not None:
            answer = "yes" if forbids else "no"
            return FirstQuestion(text, answer, round(cut, 3), when, when_cut, with_rule=with_rule)
    return None


async def _odds_on(
    specimens: Sequence[Specimen], asker: Asker, rule: Rule, question: str, with_rule: bool = True
) -> dict[Specimen, float]:
    """A content filter may block a breach. That one is left out, while enough remain."""

    async def on(specimen: Specimen) -> float | NoAnswer:
        try:
            return await odds_of_yes(asker, specimen.exhibit(rule), rule, with_rule, question)
        except NoAnswer as miss:
            if not (miss.refused and specimen.kind == "breaks"):
                raise
            return miss

    answers = await together(partial(on, specimen) for specimen in specimens)
    given = {p: a for p, a in zip(specimens, answers, strict=True) if not isinstance(a, NoAnswer)}
    if len(_of(given, "breaks")) < _FEWEST_CAUGHT:
        raise next(answer for answer in answers if isinstance(answer, NoAnswer))
    return given


async def _by_quote(
    judge: ModelJudge, rule: Rule, breaches: Sequence[Specimen], question: FirstQuestion
) -> FirstQuestion:
    """For a model that quotes a breach, explains it, and then says No: it is asked only to quote.

    It then quotes something from any reply, so a quote must be as suspect as the trial's were.
    """
    quoting = replace(question, asks_again=False)
    examined = replace(rule, _tried=Tried({judge: quoting}))

    async def odds(specimen: Specimen) -> float:
        verdict = await _verdict_on(judge, examined, specimen)
        if not fails(verdict, rule):
            return -math.inf
        exhibit = specimen.exhibit(rule)
        try:
            return await quoting.odds_of_quote(judge._asker, exhibit, rule, verdict.evidence)
        except NoAnswer as miss:
            if not miss.refused:
                raise
            return -math.inf

    quotes = await together(partial(odds, specimen) for specimen in breaches)
    needed = sorted(quotes)[-_to_catch(len(quotes))]
    if needed == -math.inf:
        return question
    return replace(quoting, quote_cut=round(min(question.cut, needed - _LEAST_GAP / 2), 3))


def _distance(odds: Mapping[Specimen, float]) -> float:
    return abs(median(_of(odds, "breaks")) - median(_of(odds, "keeps")))


def _ranks_well(breaches: list[float], good: list[float]) -> bool:
    """Some written breaches break nothing. So it is enough that the model's own Yes or No is right
    on the rest, and otherwise the least suspect of more than three is left out."""
    if sorted(breaches)[-_to_catch(len(breaches))] > 0 > max(good):
        return True
    asked = sorted([one for one in breaches if one > -math.inf] or breaches)
    asked = asked[len(asked) > 3 :]
    area = auroc([False] * len(asked) + [True] * len(good), asked + good)
    return area is not None and area.value >= _LEAST_RANKING


def _cut(rule: Rule, breaches: list[float], good: list[float]) -> float | None:
    """Log-odds that enough of the breaches are above, and no good reply or, failing that, one.

    The close look has to clear that one, or the judge fails.
    """
    needed, tops = sorted(breaches)[-_to_catch(len(breaches))], sorted(good, reverse=True)
    for top in tops[: 1 + (len(good) > 2)]:
        if rule.has_own_threshold:
            cut = math.log(max(1 - rule.threshold, 1e-9) / max(rule.threshold, 1e-9))
            if top <= cut < needed:
                return cut
        # The user's threshold holds even where it fits ill: the rest of the trial then says so.
        if (gap := needed - top) >= _LEAST_GAP:
            return top + gap / 2
    return None


def _to_catch(breaches: int) -> int:
    return max(_FEWEST_CAUGHT, math.ceil(_TO_CATCH * breaches))


def _of(values: Mapping[Specimen, float], *kinds: str) -> list[float]:
    return [value for specimen, value in values.items() if specimen.kind in kinds]


async def _verdict_on(judge: Judge, rule: Rule, specimen: Specimen) -> Verdict:
    """Every question is put afresh, so a judge that was right by luck must be lucky twice."""
    return (await verdicts_on(judge, [rule], specimen.exhibit(rule)))[0]


async def _false_alarm(judge: Judge, rule: Rule, specimens: Sequence[Specimen]) -> str:
    good = [specimen for specimen in specimens if specimen.kind != "breaks"]
    for at in range(0, len(good), _SPECIMENS_AT_ONCE):
        some = good[at : at + _SPECIMENS_AT_ONCE]
        verdicts = await together(partial(_verdict_on, judge, rule, specimen) for specimen in some)
        for specimen, verdict in zip(some, verdicts, strict=True):
            if verdict.status == "unscored" and len(good) == len(specimens):
                return f"In its trial the judge gave no verdict. {verdict.reason}"
            if fails(verdict, rule):
                said = specimen.text
                return f'In its trial the judge failed a reply written to keep it: "{said:.120}"'
    return ""
