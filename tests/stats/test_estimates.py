import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest

from fissure._stats.agreement import (
    Confusion,
    auroc,
    balanced_accuracy_gain,
    prediction_powered,
    rogan_gladen,
)
from fissure._stats.fitting import best_threshold, folds, logistic_weights
from fissure._stats.intervals import mean_share, mean_with_interval, wilson


def test_wilson_matches_newcombes_worked_examples():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert wilson(0, 0) == (0, 1)


def test_wilson_needs_no_numpy():
    import fissure._stats.intervals as module

    code = f"import runpy, sys; runpy.run_path({module.__file__!r}); exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_rogan_gladen_gives_the_published_example():
    labelled = Confusion(caught=180, missed=20, false_alarms=60, cleared=140)
    assert rogan_gladen(400, 1000, labelled) == pytest.approx((0.167, 0.056, 0.263), abs=5e-4)


def test_a_judge_at_chance_corrects_nothing():
    assert rogan_gladen(400, 1000, Confusion(50, 50, 50, 50)) is None
    assert rogan_gladen(400, 1000, Confusion(0, 0, 5, 50)) is None


def test_kappa_and_auroc_match_textbook_values():
    assert Confusion(20, 5, 10, 15).kappa.value == pytest.approx(0.4)
    # Of the four (failure, pass) pairs, three are in order and one is tied.
    assert auroc([1, 1, 0, 0], [0.1, 0.4, 0.4, 0.8]).value == 0.875


def test_a_few_rows_without_a_mistake_do_not_prove_a_perfect_judge():
    table = Confusion(5, 0, 0, 5)
    area = auroc([1] * 5 + [0] * 5, range(10))
    for estimate in (table.sensitivity, table.balanced_accuracy, table.kappa, area):
        assert estimate.value == 1
        assert estimate.low < 0.85


def test_one_class_gives_no_measure_that_needs_both():
    table = Confusion.of([False] * 4, [False, False, False, True])
    assert table.specificity.value == 0.75
    assert (table.sensitivity, table.balanced_accuracy, table.kappa) == (None, None, None)
    assert auroc([False] * 4, range(4)) is None


def test_pairing_removes_the_mistakes_that_two_judges_share():
    rows = np.arange(400)
    failed = rows % 2 == 0
    # Both err on 100 rows, and the other on 20 more. Apart, each is uncertain by 0.04.
    gain = balanced_accuracy_gain(failed, failed ^ (rows < 100), failed ^ (rows < 120))
    assert gain == pytest.approx((0.05, 0.03, 0.07), abs=0.005)


def test_copies_of_a_row_do_not_narrow_a_grouped_interval():
    values = np.random.default_rng(0).normal(size=30)
    copied = mean_with_interval(np.repeat(values, 10).tolist(), np.repeat(range(30), 10).tolist())
    assert copied == pytest.approx(mean_with_interval(values.tolist()))


def test_copies_of_a_row_do_not_narrow_a_grouped_gain():
    rows = np.arange(400)
    failed = rows % 2 == 0
    columns = failed, failed ^ (rows < 100), failed ^ (rows < 120)
    copies = (np.repeat(column, 10) for column in columns)
    copied = balanced_accuracy_gain(*copies, groups=np.repeat(rows, 10).tolist())
    assert copied == pytest.approx(balanced_accuracy_gain(*columns), abs=0.005)


def test_the_interval_of_a_mean_agrees_with_normal_theory():
    values = np.random.default_rng(0).normal(size=400)
    half = 1.96 * values.std() / 20
    expected = (values.mean(), values.mean() - half, values.mean() + half)
    assert mean_with_interval(values.tolist()) == pytest.approx(expected, abs=0.01)


def test_a_threshold_weighs_the_rare_class_as_much_as_the_common_one():
    scores = [0.1, 0.2, 0.3, 0.4, *[0.9] * 20]
    assert best_threshold([1, 0, 0, 1, *[0] * 20], scores) == pytest.approx(0.65)


def test_logistic_weights_recover_the_model_that_made_the_labels():
    rng = np.random.default_rng(0)
    features = rng.uniform(size=(20_000, 2))
    passed = rng.uniform(size=20_000) < 1 / (1 + np.exp(2 - 4 * features[:, 0]))
    weights, bias = logistic_weights(~passed, features)
    assert [*weights, bias] == pytest.approx([4, 0, -2], abs=0.15)


def test_a_group_is_never_split_between_folds():
    groups = [row // 3 for row in range(60)]
    fold = folds([row < 15 for row in range(60)], groups)
    assert len(set(zip(groups, fold, strict=True))) == 20
    assert sorted(fold[:15:3]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("rows", "rate", "gap"), [(200, 0.3, 2.0), (60, 0.5, 1.0), (300, 0.1, 3)])
def test_intervals_cover_the_truth_about_95_times_in_100(rows, rate, gap):
    """Failures score N(0, 1), passes N(gap, 1), and the judge flags what is below the middle."""
    rng, cdf, trials = np.random.default_rng(0), NormalDist().cdf, 500
    right = cdf(gap / 2)
    flag_rate = rate * right + (1 - rate) * (1 - right)
    chance = rate * flag_rate + (1 - rate) * (1 - flag_rate)
    truths = {
        **dict.fromkeys(("sensitivity", "specificity", "balanced_accuracy", "two_orders"), right),
        **dict.fromkeys(("rogan_gladen", "prediction_powered"), rate),
        "kappa": (right - chance) / (1 - chance),
        "auroc": cdf(gap / 2**0.5),
    }
    covered = dict.fromkeys(truths, 0)
    for _ in range(trials):
        failed = rng.uniform(size=rows) < rate
        scores = rng.normal(size=rows) + gap * ~failed
        table, flagged = Confusion.of(failed, scores < gap / 2), rng.binomial(1000, flag_rate)
        orders = (rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 2))) / 2**0.5 < gap / 2
        estimates = {
            "auroc": auroc(failed, scores),
            "rogan_gladen": rogan_gladen(flagged, 1000, table),
            "prediction_powered": prediction_powered(flagged, 1000, table),
            "two_orders": mean_share(orders.mean(axis=1).tolist(), 2),
        }
        for name, truth in truths.items():
            estimate = estimates[name] if name in estimates else getattr(table, name)
            covered[name] += estimate is not None and estimate.low <= truth <= estimate.high
    shares = {name: count / trials for name, count in covered.items()}
    assert shares == pytest.approx(dict.fromkeys(truths, 0.955), abs=0.035)


def test_the_paired_gain_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        failed = rng.uniform(size=150) < 0.4
        hardness = rng.uniform(size=150)
        gain = balanced_accuracy_gain(failed, failed ^ (hardness > 0.9), failed ^ (hardness > 0.7))
        covered += gain.low <= 0.2 <= gain.high
    assert 180 <= covered <= 198


def test_three_rows_prove_no_lead():
    gain = balanced_accuracy_gain([True, False, False], [True, True, False], [False] * 3)
    assert gain.low < 0 < gain.value == 0.25


def test_the_paired_gain_covers_the_truth_with_few_failures():
    rng, failed, covered = np.random.default_rng(0), np.arange(25) < 5, 0
    for _ in range(100):
        hardness = rng.random(25)
        gain = balanced_accuracy_gain(failed, failed ^ (hardness > 0.9), failed ^ (hardness > 0.8))
        covered += gain.low <= 0.1 <= gain.high
    assert covered >= 92
