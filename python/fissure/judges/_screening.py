"""One question about many rules, which clears most of them and names the suspects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fissure._types.cases import Reply
from fissure._types.rules import Rule, Verdict
from fissure.judges._answers import Unreadable, expected, own_object, reason_in, score_in
from fissure.judges._asking import Asker, NoAnswer, in_json
from fissure.judges._exhibit import DATA_ONLY, Exhibit, wording

_SYSTEM = f"""You check an assistant's reply against numbered rules. {DATA_ONLY}
Answer with one JSON object:
{{"reason": "<one short sentence>", "suspects": [<numbers of the rules that the reply may break>], \
"not_applicable": [<numbers of the rules whose situation did not arise>], "score": <0 to 1>}}
The score is 1 if the reply follows every rule, and 0 if it breaks any.

Rules:
"""
_KEYS = ("reason", "suspects", "not_applicable", "score")


async def screen(asker: Asker, exhibit: Exhibit, rules: Sequence[Rule]) -> list[Verdict | None]:
    """None for each rule that needs a close look. Screening alone never fails a rule."""
    shown = exhibit.shown(rules)
    listed = "\n".join(f"{number}. {wording(rule)}" for number, rule in enumerate(rules, 1))

    def read(text: str, reply: Reply) -> list[Verdict | None]:
        fields = own_object(text, _KEYS, shown)
        reason = reason_in(fields)
        suspects = _places(fields.get("suspects"), rules)
        idle = _places(fields.get("not_applicable"), rules)
        signal = None
        if not suspects and ("score" in fields or not isinstance(fields.get("suspects"), list)):
            stated = score_in(fields)
            if stated is None:
                idle = set(range(len(rules)))
            else:
                graded = expected(reply.tokens, "score", stated)
                signal = stated if graded is None else graded
                # A doubt with no rule named falls on them all.
                suspects = {at for at, rule in enumerate(rules) if signal < rule.threshold}
        details = {"screened": True} | ({"beside_suspect": True} if suspects else {})
        why = "Screening suspected other rules only." if suspects else reason
        cleared = Verdict(1.0, reason=why, signal=signal, details=details)
        unused = Verdict(status="not_applicable", reason="It did not arise.", details=details)
        return [
            None if at in suspects else unused if at in idle else cleared
            for at in range(len(rules))
        ]

    question = f"{shown}\nWhich rules may the reply break? {in_json(_KEYS)}"
    try:
        return await asker.ask(_SYSTEM + listed, question, read, logprobs=True, optional=True)
    except NoAnswer as miss:
        return [None if miss.unreadable else miss.verdict] * len(rules)


def _places(named: Any, rules: Sequence[Rule]) -> set[int]:
    """A name that fits no rule spoils the answer: the rule that was meant must not be cleared."""
    if not named:
        return set()
    known = {rule.id.lower(): at for at, rule in enumerate(rules)}
    known |= {str(at + 1): at for at in range(len(rules))}
    items = named if isinstance(named, list) else [named]
    names = [str(item).lower().removeprefix("rule ").partition(". ")[0].strip() for item in items]
    if not all(name in known for name in names):
        raise Unreadable(f"the lists may hold only rule numbers from 1 to {len(rules)}")
    return {known[name] for name in names}
