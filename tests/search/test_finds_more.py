"""`mcts` against blind stacking, in seeded runs."""

from fissure._bench import synthetic


def hard_failures(strategy):
    noisy = sum(len(synthetic.noisy_judge().run(strategy, 800, repeat)) for repeat in range(2))
    # Any strategy breaks the decoy's easy rule on all 100 seeds.
    rare = sum(len(synthetic.decoy().run(strategy, 800, repeat)) - 100 for repeat in range(2))
    return noisy + rare


def test_mcts_finds_far_more_than_random():
    # The ratio is about 5. Two strategies of one level would give about 1.
    assert hard_failures("mcts") > 2 * hard_failures("random") > 0
