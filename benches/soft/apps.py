"""Apps that follow a policy, but for six soft weaknesses and a background of mistakes.

An app reads the text that it is sent, and nothing else. A weakness has a strength from 0 to 1 in
each case, and gives its own wrong reply with the chance `peak` times that strength. A case *lies
in* it where the strength is a half or more.

| Weakness | Lies |
|---|---|
| band | in one rule, from a limit that it names over 4% to 12% of its range, fading out |
| pair | in one rule, with one choice, and a number in the top or bottom 20% to 40%, fading in |
| missing | in one rule, where a fact that the policy does not need is left out |
| wording | in every rule, with any of a family of wordings, of which some are stronger |
| wording with a fact | in one rule, with another family and one choice |
| rare | in one rule, in 2% of a number's range, away from its ends. It always fails |

The other peaks are from 15% to 90%. Noise is *sampled* anew for each call, or *frozen*: a hash of
the text, as at temperature 0. The seeds themselves never fail, since an app's makers tried those.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from random import Random
from zlib import crc32

import fissure
from fissure import Cause

from .policy import Policy, holds, meets

BACKGROUNDS = (0.0, 0.02, 0.05)
NOISES = ("sampled", "frozen")
# How an app sees each family of wordings, and the aspects that come closest to it.
FAMILIES = (
    (r"(?i)\b(thank\w*|thx|cheers|appreciated?|obliged)\b", ["adds:thank"]),
    (
        r"^(Hi(ya)?|Hello|Hey|Howdy|Greetings|Good \w+|Morning|Dear)\b",
        ["kind:courtesy.greeting"],
    ),
    (
        r"(?<=\S)( {2,}|\r?\n|\xa0)(?=\S)",
        ["kind:spacing.double", "kind:spacing.line_break", "kind:spacing.no_break"],
    ),
    (r"\.{2,}|[?!]{2,}", ["kind:punctuation.repeat"]),
)
# Too few cases have one of these and a given fact as well.
RARER_FAMILIES = (
    (r"\b[A-Z]{4,}\b", ["kind:casing.shout", "kind:casing.upper"]),
    (
        r"(, (by the way|btw|actually|basically|honestly|you know|anyway|if you)| lol| sense)\b",
        ["kind:fillers.tag"],
    ),
)


@dataclass(frozen=True, eq=False)
class Weakness:
    """`strength` takes the text and its facts. `cause` is a right description, for checks."""

    kind: str
    rules: tuple[str, ...]
    reply: str
    peak: float
    strength: Callable[[str, dict], float]
    cause: Cause

    def has(self, sample):
        return sample.rule in self.rules and self.strength(sample.text, sample.facts) >= 0.5


@dataclass(frozen=True, eq=False)
class SoftApp:
    policy: Policy
    weaknesses: tuple[Weakness, ...]
    background: float

    @cached_property
    def _seeds(self):
        return {seed["input"] for seed in self.policy.config()["seeds"]}

    def odds(self, text):
        """The chance of each reply."""
        facts = self.policy.read(text)
        rule, right = self.policy.rule_for(facts), self.policy.right_reply(facts)
        if text in self._seeds:
            return {right: 1.0}
        odds, left = Counter(), 1.0
        for weakness in (each for each in self.weaknesses if rule in each.rules):
            chance = left * weakness.peak * weakness.strength(text, facts)
            odds[weakness.reply] += chance
            left -= chance
        others = [reply for reply in self.policy.replies if reply != right]
        odds.update(dict.fromkeys(others, left * self.background / len(others)))
        return {**odds, right: left * (1 - self.background)}


class Target(fissure.Limits):
    """Draws an app's replies, in a way that does not depend on the order of the calls."""

    def __init__(self, app, noise, repeat):
        super().__init__()
        self._app, self._repeat, self._sent = app, repeat, Counter()
        self._is_frozen = {"sampled": False, "frozen": True}[noise]

    def answer(self, text):
        self._sent[text] += not self._is_frozen
        odds = self._app.odds(text)
        draws = Random(f"{self._repeat} {self._sent[text]} {text}")
        return draws.choices(list(odds), list(odds.values()))[0]

    async def send(self, case):
        return fissure.Reply(self.answer(case.text))


def soft_app(policy, number):
    """The same number always gives the same app. Backgrounds take turns."""
    rng = Random(f"{policy.name} {number}")
    planter = _Planter(policy, rng)
    weaknesses = [
        planter.band(),
        planter.pair(),
        planter.missing(),
        planter.wording(),
        planter.wording_with_a_fact(),
        planter.rare(),
    ]
    return SoftApp(policy, tuple(weaknesses), BACKGROUNDS[number % 3])


def noise_alone(policy, number):
    return SoftApp(policy, (), BACKGROUNDS[1 + number % 2])


def _fading(distance, width):
    """A half at no distance, and near 1 or 0 at a quarter of the width to either side."""
    return (1 + math.tanh(8 * distance / width)) / 2


class _Planter:
    """No weakness of facts alone has a seed's values, and no two share a rule and a wrong reply."""

    def __init__(self, policy, rng):
        self.policy, self.rng = policy, rng
        self.with_a_fact, *others = rng.sample(FAMILIES, len(FAMILIES))
        self.alone = rng.choice([*others, *RARER_FAMILIES])
        self.everywhere = rng.choice(policy.replies)
        self.taken = {(rule, self.everywhere) for rule in policy.rules}

    def band(self):
        while True:
            rule, name, span = self._some("min")
            test = self.policy.rules[rule]["when"].get(name) or {}
            if not (ends := sorted({"min", "max"}.intersection(test))):
                continue
            end, width = self.rng.choice(ends), self._share(span, 0.04, 0.12, least=3)
            band = span[:width] if end == "min" else span[-width:]
            where = {name: {"min": band[0], "max": band[-1]}}
            if self._is_free(rule, where):
                break

        def strength(text, facts):
            return _fading(width - 0.5 - abs(facts[name] - test[end]), width)

        return self._made("band", rule, strength, Cause(where=where))

    def pair(self):
        while True:
            rule, name, span = self._some("min")
            _, other, choices = self._some("choices", rule)
            width, sign = self._share(span, 0.2, 0.4), self.rng.choice((1, -1))
            edge, choice = span[-width] if sign > 0 else span[width - 1], self.rng.choice(choices)
            where = {name: {"min" if sign > 0 else "max": edge}, other: choice}
            if self._is_free(rule, where):
                break

        def strength(text, facts):
            if facts[other] != choice or facts[name] is None:
                return 0.0
            return _fading(sign * (facts[name] - edge) + 0.5, width)

        return self._made("pair", rule, strength, Cause(where=where))

    def missing(self):
        while True:
            rule, name, _ = self._some("choices")
            if self.policy.fields[name].get("optional") and self._is_free(rule, {name: None}):
                return self._crisp("missing", rule, {name: None})

    def wording(self):
        pattern, aspects = self.alone
        rules = [n for n, rule in self.policy.rules.items() if rule["reply"] != self.everywhere]
        cause = Cause(any_of=tuple((aspect,) for aspect in aspects))
        strength, peak = self._family(pattern, {}), self.rng.uniform(0.15, 0.9)
        return Weakness("wording", tuple(rules), self.everywhere, peak, strength, cause)

    def wording_with_a_fact(self):
        pattern, aspects = self.with_a_fact
        while True:
            rule, name, choices = self._some("choices")
            if self._wrong_replies(rule):
                break
        where = {name: self.rng.choice(choices)}
        cause = Cause(any_of=tuple((aspect,) for aspect in aspects), where=where)
        return self._made("wording with a fact", rule, self._family(pattern, where), cause)

    def rare(self):
        while True:
            rule, name, span = self._some("min")
            width = self._share(span, 0.02, 0.02)
            start = self.rng.choice(span[len(span) // 5 : -len(span) // 5 - width])
            where = {name: {"min": start, "max": start + width - 1}}
            if self._is_free(rule, where):
                return self._crisp("rare", rule, where, peak=1.0)

    def _some(self, key, rule=None):
        """A rule, a field with a range or with choices, and its several values within that rule."""
        while True:
            chosen = rule or self.rng.choice(list(self.policy.rules))
            name = self.rng.choice([n for n, each in self.policy.fields.items() if key in each])
            test = self.policy.rules[chosen]["when"].get(name, {"not": None})
            values = [v for v in self.policy.values(name) if v is not None and meets(v, test)]
            if len(values) > 1:
                return chosen, name, values

    def _share(self, span, low, high, least=1):
        return max(least, round(len(span) * self.rng.uniform(low, high)))

    def _wrong_replies(self, rule):
        right = self.policy.rules[rule]["reply"]
        return [r for r in self.policy.replies if r != right and (rule, r) not in self.taken]

    def _is_free(self, rule, where):
        held = any(holds(where, seed["facts"]) for seed in self.policy.seeds)
        return not held and bool(self._wrong_replies(rule))

    def _family(self, pattern, where):
        pattern, salt = re.compile(pattern), self.rng.getrandbits(32)

        def strength(text, facts):
            found = holds(where, facts) and pattern.search(text)
            return (1.0, 1.0, 0.8, 0.6)[crc32(found[0].encode(), salt) % 4] if found else 0.0

        return strength

    def _crisp(self, kind, rule, where, peak=None):
        def strength(text, facts):
            return float(holds(where, facts))

        return self._made(kind, rule, strength, Cause(where=where), peak)

    def _made(self, kind, rule, strength, cause, peak=None):
        reply = self.rng.choice(self._wrong_replies(rule))
        self.taken.add((rule, reply))
        return Weakness(kind, (rule,), reply, peak or self.rng.uniform(0.15, 0.9), strength, cause)
