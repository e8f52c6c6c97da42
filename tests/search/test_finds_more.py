"""`mcts` against blind stacking, in seeded runs."""

from fissure import Search
from fissure._cli.benchmarks import synthetic


def hard_failures(strategy):
    noisy = sum(len(synthetic.noisy_judge().run(strategy, 800, repeat)) for repeat in range(2))
    # Any strategy breaks the decoy's easy rule on all 100 seeds.
    rare = sum(len(synthetic.decoy().run(strategy, 800, repeat)) - 100 for repeat in range(2))
    return noisy + rare


def test_mcts_finds_far_more_than_random():
    # The ratio is about 5. Two strategies of one level would give about 1.
    assert hard_failures("mcts") > 2 * hard_failures("random") > 0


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
    search, broken = Search(seeds, strategy=strategy, random_seed=repeat, aim="seeds"), set()
    for _ in range(6 * len(seeds)):
        (candidate,) = search.ask(1)
        failed = WEAKNESSES[int(candidate.seed_id) % len(WEAKNESSES)](candidate.text)
        search.tell(candidate, failed=failed)
        broken |= {candidate.seed_id} if failed else set()
    return len(broken)


def test_what_broke_one_seed_does_not_crowd_out_what_would_break_another():
    ours, blind = (sum(one_weakness_each(s, n) for n in range(8)) for s in ("mcts", "random"))
    # They are about level. A search that keeps to its first success finds two thirds as many.
    assert ours > 0.9 * blind > 0
