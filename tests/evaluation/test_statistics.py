import numpy as np
import pytest

from fewshot_tf.evaluation.statistics import estimate, seed_difference, worst_tenth

REPEATS = 2000


def coverage(estimates, truth):
    return np.mean([abs(mean - truth) <= half_width for mean, half_width in estimates])


@pytest.mark.parametrize("episodes", [30, 600])
def test_intervals_cover_the_truth_95_times_in_100(episodes):
    rng = np.random.default_rng(0)
    difficulty = rng.beta(6, 4, (REPEATS, episodes))
    first, second = (rng.binomial(75, share * difficulty) / 0.75 for share in (1, 0.95))
    assert 0.93 <= coverage(map(estimate, first), 60) <= 0.97
    assert 0.93 <= coverage(map(estimate, first - second), 3) <= 0.97
    assert estimate(first[0] - second[0]).ci95 < 0.7 * estimate(first[0]).ci95


@pytest.mark.parametrize("other_seeds", [(0, 1, 2), (5, 6, 7, 8)], ids=["paired", "Welch"])
def test_intervals_across_seeds_cover_it_too(other_seeds):
    rng = np.random.default_rng(0)
    differences = [
        seed_difference(
            {s: rng.normal(51, 0.4) for s in range(3)}, {s: rng.normal(50, 0.3) for s in other_seeds}
        )
        for _ in range(REPEATS // 2)
    ]
    assert 0.93 <= coverage(differences, 1) <= 0.97
    assert seed_difference({0: 50.0, 1: 50.0}, {2: 49.0, 3: 49.0}) == (1, 0)
    assert seed_difference({0: 50.0}, {0: 49.0}) is None


def test_the_worst_tenth():
    assert worst_tenth(np.arange(100.0)[::-1]) == 4.5
