import math

import pytest

from tuning.oracles import make_oracle
from tuning.search import Search
from tuning.space import read_space

RANGES = ["learning-rate=1e-4:1e-2:log", "dropout=0:0.9"]


def play(search, restarts=False):
    """Answer a search from a formula. With restarts, the oracle is opened anew before every call."""
    oracle, tried = make_oracle(search), []
    while (trial := oracle.create_trial("a")).status != "STOPPED":
        if restarts:
            trial = (oracle := make_oracle(search)).create_trial("b")
        values = trial.hyperparameters.values
        score = -sum(math.log(values[dimension.name] + 1e-3) ** 2 for dimension in search.space)
        oracle.update_trial(trial.trial_id, {"accuracy": score})
        trial.status = "COMPLETED"
        oracle.end_trial(trial)
        tried.append(dict(values))
        oracle = make_oracle(search) if restarts else oracle
    return tried


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("strategy", "words", "budget", "count"),
    [
        ("grid", [], {}, 16),
        ("random", [], {"trials": 30}, 16),
        ("random", RANGES, {"trials": 5}, 5),
        ("bayesian", [], {"trials": 9}, 9),
        ("hyperband", RANGES, {}, 23),
    ],
)
def test_restarts_lose_and_repeat_no_trial(tmp_path, strategy, words, budget, count):
    unbroken, broken = (
        play(
            Search.planned({}, read_space(words), tmp_path / str(restarts), strategy=strategy, **budget),
            restarts,
        )
        for restarts in (False, True)
    )
    assert broken == unbroken and len({tuple(sorted(values.items())) for values in broken}) == count == len(
        broken
    )


@pytest.mark.parametrize(
    ("strategy", "words", "budget", "first", "then"),
    [
        ("grid", [], "trials", 5, 16),
        ("random", RANGES, "trials", 3, 12),
        ("hyperband", RANGES, "sweeps", 1, 2),
    ],
)
def test_a_larger_budget_extends_a_finished_search(tmp_path, strategy, words, budget, first, then):
    def points(folder, size):
        tried = play(
            Search.planned({}, read_space(words), tmp_path / folder, strategy=strategy, **{budget: size})
        )
        return [
            {name: value for name, value in values.items() if name != "tuner/trial_id"} for values in tried
        ]

    assert points("extended", first) + points("extended", then) == points("whole", then)
    assert points("extended", then) == []
