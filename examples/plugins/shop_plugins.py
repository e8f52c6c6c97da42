"""One plugin of each kind. `pyproject.toml` names them, and `fissure.yaml` uses them."""

from dataclasses import dataclass

from fissure import Limits, Reply, Verdict


@dataclass(kw_only=True)
class Abbreviate:
    """An operator: shortens a word as customers do."""

    words: dict[str, str]
    name = "abbreviate"

    def propose(self, draft, rng):
        if known := [word for word in draft.editable_words() if word.text in self.words]:
            word = rng.choice(known)
            return word.replaced_by(self.words[word.text], by=self)
        return None


@dataclass(kw_only=True, eq=False)
class Shop(Limits):
    """A target. `Limits` adds `concurrency`, `timeout`, `rate`, `retries` and `price`."""

    days: int = 3

    async def send(self, case):
        if "delivery" in case.text:
            return Reply(f"Delivery takes {self.days} days.")
        return Reply("Sorry, I do not understand.")


@dataclass(kw_only=True)
class Mentions:
    """A check: returns a bool, a score from 0 to 1, or a Verdict."""

    word: str

    def __post_init__(self):
        if not self.word.isalpha():
            raise ValueError("`word` is one word.")

    def __call__(self, case, reply):
        return self.word in reply.text


class NoApology:
    """A judge: one verdict for each rule, in order."""

    async def judge(self, case, reply, rules):
        sorry = reply.text.startswith("Sorry")
        return [Verdict(0.0 if sorry else 1.0, evidence=reply.text) for _ in rules]


@dataclass(kw_only=True)
class Canned:
    """A model, for judges and costly operators."""

    answer: str
    model: str = "canned"

    async def complete(self, messages, **wishes):
        return Reply(self.answer)


class SimilarLength:
    """A guard on a model's rewrites."""

    async def same_meaning(self, original, rewrites):
        return [len(rewrite) < 2 * len(original) for rewrite in rewrites]


class Census:
    """A study: it runs before the search, and reports show its `summary` and `rows`."""

    name = "census"

    async def run(self, lab):
        rows = [{"seed": seed.id, "words": len(seed.text.split())} for seed in lab.seeds]
        return {"summary": f"Seeds: {len(rows)}.", "rows": rows}
