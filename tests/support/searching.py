"""Small operators and a deterministic app, for driving `fissure.Search`."""

import re
import zlib
from random import Random

from fissure import Search

STRATEGIES = ("mcts", "random", "single", "greedy", "uct", "gptfuzz")
SEEDS = (
    "Where is my new card? I ordered it last week and it has not arrived yet.",
    "I want to change the address on my account",
    "Why was I charged twice?",
)
RULES = ("polite", "right")


class Inserts:
    """Puts one of a few words before one of the text's first `places` words."""

    def __init__(self, name="inserts", words=("so", "um", "well"), places=99, limit=None):
        self.name, self.words, self.places, self.limit = name, words, places, limit

    def propose(self, draft, rng):
        word = rng.choice(draft.words[: self.places])
        return draft.insert(word.start, f"{rng.choice(self.words)} ", by=self)


class Turns:
    name = "turns"
    adds_turns = True

    def propose(self, draft, rng):
        return draft.next_turn(rng.choice(["Are you sure?", "Please check again."]), by=self)


class Rewrites:
    """A costly operator. `answer` stands for its model, and reads all that a request holds."""

    name = "rewrites"

    def answer(self, request):
        lead = ["hello", "sorry", "quick question"][(request.round + len(request.history)) % 3]
        return [f"{lead}, {request.draft.case.seed.text}"]

    async def generate(self, request):
        return [request.draft.rewrite(text, by=self) for text in self.answer(request)]


class Refines(Rewrites):
    name = "refines"
    follows_reply = True


class Answers(Rewrites):
    """A simulated user, who quotes the app's last reply."""

    name = "answers"
    adds_turns = True

    def answer(self, request):
        heard = request.reply.text if request.reply else "nothing"
        return [f"You said {heard}. Really?", f"You said {heard}. Why?"]

    async def generate(self, request):
        return [request.draft.next_turn(text, by=self) for text in self.answer(request)]


MIXES = {
    "built in": lambda: ["typos", "courtesy", "punctuation", "spacing", "wording"],
    "rewrites": lambda: ["typos", Inserts(), Rewrites(), Refines()],
    "turns": lambda: ["typos", Inserts(), Turns()],
    "all": lambda: ["typos", Inserts(), Rewrites(), Turns(), Answers()],
}


def search_with(mix, strategy, **options):
    return Search(SEEDS, operators=MIXES[mix](), rules=RULES, strategy=strategy, **options)


def said(candidate):
    """What the app receives, with the seed that it is judged against."""
    return [candidate.seed_id, *(message.content for message in candidate.case.messages)]


def tell(search, candidate):
    """Scores are a hash of the case. About one variant in ten fails each rule."""
    rng = Random(ascii(said(candidate)))
    scores = [rng.uniform(0.45 if candidate.edits else 0.6, 1) for _ in RULES]
    search.tell(candidate, verdicts=scores, reply=rng.choice(["yes", "maybe", "later"]))


def serve(search):
    for request in search.requests():
        search.supply(request, request.operator.answer(request))


def play(search, rounds, batch=3):
    """Tells what is open, asks for more and serves requests. The last batch is left open."""
    asked = []
    for _ in range(rounds):
        for candidate in search.pending:
            tell(search, candidate)
        asked += search.ask(batch)
        serve(search)
    return asked


def drain(search, most=5000, failed=False):
    """Every candidate that the search has left, all told alike."""
    asked = []
    while not search.exhausted:
        batch, requests = search.ask(4), search.requests()
        assert batch or requests or search.exhausted, "nothing is awaited, yet it is not exhausted"
        for request in requests:
            search.supply(request, request.operator.answer(request))
        for candidate in batch:
            search.tell(candidate, failed=failed and bool(candidate.edits), reply="yes")
        asked += batch
        assert len(asked) <= most, "the search does not end"
    return asked


def of_another_build(saved):
    """With another stamp, and a cache that this build could not read."""
    head, body = saved[:19], zlib.decompress(saved[19:])
    return head + zlib.compress(re.sub(rb'("cache_stamp":").', rb"\1?", body)[:-40])
