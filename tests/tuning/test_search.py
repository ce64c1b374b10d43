import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fewshot_tf import UserError, make_config
from fewshot_tf.config.recipes import read_recipe
from fewshot_tf.runs.folder import Run, records_for
from tests.forks import forking
from tests.processes import finished, forking_in_private_network, wait_until
from tuning import __main__ as tune
from tuning import conclusion
from tuning.search import Search
from tuning.space import read_space
from tuning.trials import Outcome, Trials

pytestmark = pytest.mark.usefixtures("economy")

FLAGS = (
    "--pretrain-steps 6 --pretrain-batch 32 --freeze-backbone --steps 20 --validate-every 10 --query 4 "
    "--train-way 5 --episodes 20 --validation-episodes 30 --precision float32 --optimizer sgd "
    "--weight-decay 0.1 --search learning-rate=0.0999,0.1,1e9 --json"
)


def flags(out):
    return [*FLAGS.split(), "--out", str(out)]


def trials_of(folder):
    return json.loads((folder / "results.json").read_text())["trials"]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    assert tune.main(flags(folder)) == 0
    return folder


def test_what_a_search_leaves(searched):
    results = json.loads((searched / "results.json").read_text())
    assert [trial["verdict"] for trial in results["trials"]][::2] == ["best", "diverged"]
    assert results["trials"][0]["accuracy"] >= results["trials"][1]["accuracy"]
    assert list(searched.glob("*/*/results.json")) == [searched / results["run"] / "results.json"]
    winner = Run(searched / results["run"])
    assert make_config(**read_recipe(searched / "best.toml")).differences(winner.config, ("tasks",)) == []
    assert len({path.read_bytes() for path in searched.glob("trials/*/checkpoints/pretrain-*")}) == 1
    assert (searched / "sensitivity.png").exists() and (searched / "trials.csv").read_text().count("\n") == 4
    tags = EventAccumulator(str(searched / "hparams" / "0.1")).Reload().Tags()["tensors"]
    assert set(tags) == {"_hparams_/session_start_info", "validation_accuracy"}


def test_it_says_when_the_best_cannot_be_told_apart(searched, capsys):
    assert tune.main([flag for flag in flags(searched) if flag != "--json"]) == 0
    out, notes = capsys.readouterr()
    assert "cannot be told from 1 of the other 2" in out and "Trial" not in notes


def test_a_lead_must_hold_against_all_the_rivals_at_once():
    best = Outcome({"dropout": 0.1}, 9, True, accuracies=[50.0] * 100)
    behind = Outcome({"dropout": 0.2}, 9, True, accuracies=[53.75, 43.75] * 50)  # by 2.5 standard errors
    assert [conclusion._row(behind, best, rivals)["verdict"] for rivals in (1, 15)] == [
        "worse",
        "not told apart",
    ]


def test_a_killed_search_ends_the_same(searched, tmp_path):
    with forking() as start:
        process = start("tuning", *flags(tmp_path))
        wait_until((tmp_path / "trials/0.1/checkpoints/meta-0000000000.npz").exists, process)
        process.kill()
        _, notes = finished(start("tuning", *flags(tmp_path)))
    assert "learning_rate = 0.0999" not in notes and trials_of(tmp_path) == trials_of(searched)


def test_two_workers_share_a_search(searched, tmp_path):
    chief = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": "8000"}
    with forking_in_private_network() as start:
        names = ("chief", "tuner0", "tuner1")
        processes = [start("tuning", *flags(tmp_path), **chief, KERASTUNER_TUNER_ID=name) for name in names]
        notes = [finished(process)[1] for process in processes]
    assert "Trial" not in notes[0] and "".join(notes).count("Trial learning_rate") == 3
    assert trials_of(tmp_path) == trials_of(searched)


def test_a_promoted_trial_continues_its_weights_optimiser_and_episodes(tiny_run, tmp_path):
    settings = {"init": tiny_run, "freeze_backbone": True, "steps": 9, "validation_episodes": 4}
    ends = []
    for name, rungs in (("promoted", (3, 9)), ("straight", (9,))):
        search = Search.planned(settings, read_space(["dropout=0.2"]), tmp_path / name)
        for rung in rungs:
            outcome = Trials(search, records_for(search.base)).outcome({"dropout": 0.2, "tuner/epochs": rung})
            assert (outcome.steps, outcome.is_full) == (rung, rung == 9)
        with np.load(tmp_path / name / "trials/0.2/checkpoints/meta-0000000009.npz") as arrays:
            ends.append({key: arrays[key] for key in arrays if key.startswith(("weights", "optimizer"))})
            assert [entry["step"] for entry in json.loads(str(arrays["record"]))["history"]] == [0, *rungs]
    np.testing.assert_equal(*ends)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "0.0999,0.1,1e9",
            "0.0999,0.2",
            "--search learning-rate was 0.0999,0.1,1000000000.0, now 0.0999,0.2",
        ),
        ("--steps 20", "--steps 30", "--steps was 20, now 30"),
        ("--json", "--strategy random", "--strategy was grid, now random"),
        ("--json", "--size 32", "--size was 28, now 32"),
    ],
)
def test_a_changed_search_is_refused_by_name(searched, refusal, old, new, message):
    assert message in refusal(tune, *FLAGS.replace(old, new).split(), "--out", searched)


def test_a_search_on_changed_pictures_is_refused(tmp_path):
    search = Search.planned({}, (), tmp_path)
    search.record_or_compare("one digest")
    with pytest.raises(UserError, match="the pictures of `data` have changed"):
        search.record_or_compare("another")


def test_the_default_grid_lies_around_the_default_settings_and_a_stored_search_keeps_its_own(tmp_path):
    search = Search.planned({}, (), tmp_path / "new")
    weights, temperatures = (dimension.values for dimension in search.space)
    assert weights[0] < search.base.consistency_weight < weights[-1]
    assert temperatures[0] < search.base.temperature < temperatures[-1]
    Search.planned({}, read_space(["λ=0.02,0.05", "T=16,128"]), tmp_path / "old").record_or_compare("")
    assert Search.planned({}, (), tmp_path / "old").space == read_space(["λ=0.02,0.05", "T=16,128"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--search dropot=0.1,0.2", "Did you mean 'dropout'"),
        ("--search dropout=0.1,2", "--dropout must be at most"),
        ("--search dropout=low,high", "are not numbers"),
        ("--search dropout=0:0.5", "A grid takes lists"),
        ("--search dropout=0:0.5:log --strategy random", "above 0 for 'log'"),
        ("--search shot=1,5", "All trials share --shot"),
        ("--method protonet", "--consistency-weight has no effect"),
        ("--consistency l2", "--consistency-temperature has no effect"),
        ("--consistency-weight 0.1", "both set and searched"),
        ("--strategy hyperband --trials 5", "--sweeps"),
    ],
)
def test_mistakes(tmp_path, refusal, words, message):
    assert message in refusal(tune, *words.split(), "--out", tmp_path / "search")
    assert not (tmp_path / "search").exists()


def test_a_space_in_toml_is_the_same_as_in_flags(tmp_path):
    (tmp_path / "s.toml").write_text('Learning-Rate = "1e-4:1e-2:log"\ntau = [64, 16]\n')
    assert read_space([str(tmp_path / "s.toml")]) == read_space(["learning_rate=0.0001:0.01:log", "τ=16,64"])
