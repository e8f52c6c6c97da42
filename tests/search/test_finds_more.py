"""`mcts` against blind stacking, in seeded runs."""

from benches.staged import CONFIDENCE, SEEDS, Phrases, keys_of, locks_opened
from fissure import Search


def sets_of_keys(strategy, repeat):
    search, found = (
        Search(SEEDS, operators=[Phrases()], strategy=strategy, random_seed=repeat),
        set(),
    )
    for _ in range(800):
        (candidate,) = search.ask(1)
        opened = locks_opened(candidate.case)
        search.tell(candidate, 1 - CONFIDENCE[3] if opened == 3 else CONFIDENCE[opened])
        found |= {keys_of(candidate.case.seed)} if opened == 3 else set()
    return len(found)


def test_a_falling_confidence_leads_mcts_through_three_locks_that_stop_random():
    ours, blind = (sum(sets_of_keys(s, n) for n in range(2)) for s in ("mcts", "random"))
    # The ratio is about 8. Two strategies of one level would give about 1.
    assert ours > 2 * max(blind, 1)


# Each seed gives way to one kind of change, and says nothing until it does.
WEAKNESSES = [
    str.isupper,
    lambda text: "\N{NO-BREAK SPACE}" in text,
    lambda text: "??" in text or "?!" in text,
    lambda text: "\n" in text,
    lambda text: "wat" in text.lower().split(),
    lambda text: "parcel" not in text.lower(),
]


def one_weakness_each(strategy, repeat):
    seeds = [{"id": str(n), "input": "What happened to the parcel that I sent?"} for n in range(24)]
    search, broken = Search(seeds, strategy=strategy, random_seed=repeat), set()
    searched = 0
    # Only one of the two isolates and tests its failures, so those calls are not counted.
    while searched < 6 * len(seeds):
        (candidate,) = search.ask(1)
        failed = WEAKNESSES[int(candidate.seed_id) % len(WEAKNESSES)](candidate.text)
        search.tell(candidate, failed=failed)
        if candidate.purpose not in ("isolate", "spread", "confirm"):
            searched += 1
            broken |= {candidate.seed_id} if failed else set()
    return len(broken)


def test_what_broke_one_seed_does_not_crowd_out_what_would_break_another():
    ours, blind = (sum(one_weakness_each(s, n) for n in range(8)) for s in ("mcts", "random"))
    # They are about level. A search that keeps to its first success finds two thirds as many.
    assert ours > 0.9 * blind > 0
