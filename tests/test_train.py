import json
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fewshot_tf import __main__ as dispatcher
from fewshot_tf import evaluate, load_model, make_config, train
from fewshot_tf.cli.config_flags import published_figure
from fewshot_tf.cli.run_summary import run_summary
from fewshot_tf.methods.learner import Learner
from fewshot_tf.runs.folder import records_for
from fewshot_tf.training.samplers import make_samplers
from fewshot_tf.training.starting_weights import new_model
from pipelines.records import Records
from tests.synthetic import blotches
from tests.tiny import BACKBONE

pytestmark = pytest.mark.usefixtures("economy")


def results_of(run):
    return json.loads((run / "results.json").read_text())


def test_the_run_folder(tiny_run):
    stored, results = json.loads((tiny_run / "config.json").read_text()), results_of(tiny_run)
    assert (stored["format"], results["format"]) == (2, 1) and stored["config"]["seed"] == 0
    assert {"tensorflow", "keras", "fewshot-tf"} <= stored["versions"].keys()
    assert results["episodes"] == 40 and 0 < results["ci95"] < 10
    accuracies = json.loads((tiny_run / "episodes.json").read_text())["accuracies"]
    assert results["accuracy"] == pytest.approx(np.mean(accuracies), abs=1e-3)
    assert set(results["baselines"]) == {"starting_weights", "prototypes", "simpleshot", "untrained"}
    assert (tiny_run / "saved_model" / "saved_model.pb").exists()
    assert "demo" in run_summary(results) and re.search(
        "6 pre-training steps.* 6 meta-training", run_summary(results)
    )


def test_training_beats_the_untrained_network(tiny_flags, tmp_path):
    more = (
        "--method protonet --size 16 --pretrain-steps 0 --steps 60 --validate-every 60 --learning-rate 3e-3"
    )
    assert train.main([*tiny_flags, *more.split(), "--out", str(tmp_path)]) == 0
    gain = results_of(tmp_path)["gain"]
    assert gain["points"] > 10 + gain["ci95"]


def test_meta_datasets_episodes_train_without_retracing_and_are_tested_again(tmp_path, capsys, monkeypatch):
    traces, step = [], Learner.train_step
    monkeypatch.setattr(Learner, "train_step", lambda *given: traces.append(1) or step(*given))
    flags = f"--protocol meta-dataset --backbone {BACKBONE} --size 16 --pretrain-steps 0 --steps 6 --tasks 2"
    flags += " --episodes 12 --validation-episodes 4 --precision float32"
    assert train.main([*flags.split(), "--out", str(tmp_path)]) == 0
    # One for the first size, and one for any other.
    assert len(traces) <= 2 and "demo, variable way and shot" in capsys.readouterr().out
    assert evaluate.main([str(tmp_path), "--json"]) == 0
    again = json.loads(capsys.readouterr().out)
    assert again["accuracy"] == pytest.approx(results_of(tmp_path)["accuracy"], abs=0.05)
    assert (again["protocol"], again["way"]) == ("meta-dataset", None)


def test_the_consistency_loss_pulls_by_default(tiny_run):
    def share_of_the_gradient(**settings):
        config = make_config(init=tiny_run, query=4, **settings)
        records, model = records_for(config), new_model(config)
        draw = make_samplers(config, records).validation_pairs.draw(0, 4)
        episode, labels = model(draw.load(records)).adapted, tf.constant(draw.query_labels)
        (consistency,) = model.extra_losses
        features = [episode.support, episode.query]
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(features)
            weighted = consistency.weight * consistency(episode, labels, head=model.head)
            plain = model.head.classification_loss(episode, model.head(episode), labels, episode.query_mask)
            plain = tf.reduce_mean(plain, axis=1)
        pulls = [tf.linalg.global_norm(tape.gradient(loss, features)) for loss in (weighted, plain)]
        return float(pulls[0] / pulls[1])

    # Under a hundredth of the classification loss's gradient, it changes next to nothing.
    as_printed = share_of_the_gradient(consistency_weight=0.1, consistency_temperature=128)
    assert share_of_the_gradient() > 0.01 > as_printed


def test_a_crop_that_cuts_nothing_is_warned_of(tmp_path, capsys):
    for number in range(30):
        (folder := tmp_path / "data" / str(number // 2)).mkdir(parents=True, exist_ok=True)
        blotches("red", number, (16, 16)).save(folder / f"{number}.png")
    flags = ["--data", str(tmp_path / "data"), "--crop", "0.5", "--way", "99", "--out", str(tmp_path / "run")]
    for size, warns in (("16", True), ("20", False)):
        train.main([*flags, "--size", size])
        assert ("--crop has no effect" in capsys.readouterr().err) == warns


def test_tensorboard_gets_each_loss_the_rate_and_a_pair(tiny_run):
    tags = set(EventAccumulator(str(tiny_run / "tensorboard" / "meta")).Reload().Tags()["tensors"])
    trained = {
        f"train/{name}" for name in ("loss", "classification", "consistency", "accuracy", "learning_rate")
    }
    assert tags >= {*trained, "validation/accuracy", "episodes"}


def test_the_starting_weights_win_if_training_harms(frozen_run):
    run = frozen_run("harmed", method="ceam", steps=3, learning_rate=30.0)
    assert results_of(run)["validation"]["step"] == 0 and results_of(run)["gain"]["points"] == 0
    assert not load_model(run).attention.output_kernel.numpy().any()
    assert "gained nothing" in run_summary(results_of(run))


def test_a_frozen_backbone_stays_as_it_was(tiny_run, frozen_run):
    trained = load_model(frozen_run("melr-seed0", steps=20))
    np.testing.assert_equal(trained.backbone.get_weights(), load_model(tiny_run).backbone.get_weights())


def test_no_test_picture_is_read_before_the_last_checkpoint(tiny_flags, tmp_path, monkeypatch):
    read, is_done = Records.read, (tmp_path / "checkpoints" / "meta-0000000006.npz").exists
    splits = {False: set(), True: set()}

    def watched(records, numbers):
        splits[is_done()].update(records.class_splits[records.labels[numbers]].flat)
        return read(records, numbers)

    monkeypatch.setattr(Records, "read", watched)
    assert train.main([*tiny_flags, "--seed", "5", "--out", str(tmp_path)]) == 0
    assert splits[False] == {"train", "val"} and "test" in splits[True]


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tiny_flags, tmp_path, refusal):
    flags = ["--pretrain-steps", 0, "--optimizer", "sgd", "--learning-rate", 1e9, "--weight-decay", 1e9]
    message = refusal(train, *tiny_flags, *flags, "--out", tmp_path)
    assert "NaN or infinite at step" in message and "lower --learning-rate" in message
    with np.load(max((tmp_path / "checkpoints").glob("*.npz"))) as arrays:
        assert all(np.isfinite(arrays[name]).all() for name in arrays if name != "record")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--way 30", "30-way episodes need 30 classes, but the test split has 20"),
        ("--shot 60", "too small"),
        ("--data nowhere", "nowhere"),
        ("--init nothing.safetensors", "Check the path after --init"),
        ("--metod melr", "Did you mean '--method'"),
        ("--method protnet", "Did you mean 'protonet'"),
        ("--steps many", "--steps"),
        ("--config melr-papr", "Did you mean 'melr-paper'"),
    ],
)
def test_mistakes_get_one_message_and_leave_no_folder(tmp_path, refusal, flags, message):
    assert message in refusal(train, *flags.split(), "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path, refusal):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "holds other files" in refusal(train, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


HELP_OF_EACH = """
import contextlib, sys
from fewshot_tf import __main__ as dispatcher
for verb in dispatcher.VERBS:
    with contextlib.suppress(SystemExit):
        dispatcher.main([verb, "--help"])
    assert not {"tensorflow", "keras"} & set(sys.modules), verb
"""


def test_help_does_not_import_tensorflow():
    shown = subprocess.check_output([sys.executable, "-c", HELP_OF_EACH], text=True)
    assert all(f"usage: fewshot-tf {verb}" in shown for verb in dispatcher.VERBS)


def test_a_cells_published_figure_stands_beside_what_limits_the_comparison(tiny_run):
    assert published_figure("melr-3/melr/1shot", "demo") == published_figure("melr-paper", "cub") == ""
    results = results_of(tiny_run) | {"smaller_pictures": "These pictures are small."}
    summary = run_summary(results, published_figure("MELR-3/melr/1shot", "cub"))
    assert "70.26 ± 0.50%\nThese pictures are small." in summary
