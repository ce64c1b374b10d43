import errno
import json
import os
import shutil
import signal
import zipfile

import numpy as np
import pytest

import fewshot_tf as fs
from fewshot_tf import load_model, make_config, train, train_run
from fewshot_tf.methods.migrations import with_todays_weight_names
from fewshot_tf.runs.folder import RunFolder
from fewshot_tf.training import trainer
from fewshot_tf.training.validation import Validator
from tests.forks import forking
from tests.processes import finished, wait_until

pytestmark = pytest.mark.usefixtures("economy")


@pytest.fixture
def copied(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def outcome(run):
    results = json.loads((run / "results.json").read_text())
    del results["budget"]["seconds"]
    return results, load_model(run).snapshot()


def test_ctrl_c_and_kills_in_both_phases_change_nothing(tiny_flags, tmp_path, last_weights):
    flags = [*tiny_flags, "--pretrain-steps", "24", "--steps", "24", "--validate-every", "6", "--out"]
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    assert train.main([*flags, str(unbroken)]) == 0
    stops = [("pretrain", 6, signal.SIGKILL), ("meta", 6, signal.SIGINT), ("meta", 18, signal.SIGKILL)]
    with forking() as start:
        for phase, step, how in stops:
            process = start("fewshot_tf.train", *flags, broken)
            wait_until((broken / "checkpoints" / f"{phase}-{step:010d}.npz").exists, process)
            process.send_signal(how)
            _, notes = finished(process, 130 if how == signal.SIGINT else -how)
            assert not (broken / "results.json").exists()
    assert "Meta-training resumes at step" in notes
    assert train.main([*flags, str(broken)]) == 0
    np.testing.assert_equal(last_weights(broken), last_weights(unbroken))
    np.testing.assert_equal(outcome(broken), outcome(unbroken))


def test_a_half_written_checkpoint_and_a_full_disk_lose_nothing(
    tiny_run, copied, tiny_flags, last_weights, refusal, monkeypatch
):
    older, newest = sorted((copied / "checkpoints").glob("meta-*"))
    newest.write_bytes(newest.read_bytes()[:100_000])
    (copied / "results.json").unlink()
    sound = older.read_bytes()

    def fill_disk(file, **_):
        file.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_disk)
        assert "No space left on device. Free some space" in refusal(train, *tiny_flags, "--out", copied)
    assert older.read_bytes() == sound and not list(copied.rglob(".partial*"))
    assert train.main([*tiny_flags, "--out", str(copied)]) == 0
    np.testing.assert_equal(last_weights(copied), last_weights(tiny_run))
    np.testing.assert_equal(outcome(copied), outcome(tiny_run))


def test_more_steps_and_another_precision_extend_a_finished_run(copied, tiny_flags):
    assert train.main([*tiny_flags, "--steps", "9", "--precision", "auto", "--out", str(copied)]) == 0
    assert [entry["step"] for entry in outcome(copied)[0]["history"]["meta_training"]] == [0, 3, 6, 9]


def test_a_finished_run_is_not_trained_again(copied, tiny_flags, capsys):
    assert train.main([*tiny_flags, "--out", str(copied)]) == 0
    assert "already finished" in capsys.readouterr().err


def test_any_other_change_is_refused_by_name(copied, tiny_flags, refusal):
    message = refusal(train, *tiny_flags, "--steps", 5, "--seed", 1, "--out", copied)
    assert "--steps was 6, now 5; --seed was 0, now 1" in message
    assert (copied / "results.json").exists()


def test_two_processes_cannot_share_a_folder(copied, tiny_flags, in_new_process):
    with RunFolder(copied).claimed():
        second = in_new_process("train", *tiny_flags, "--out", copied)
    assert second.returncode == 2 and "Another process is using" in second.stderr


def test_meta_training_resumes_exactly_with_muon(tiny_flags, tmp_path, last_weights):
    flags = [*tiny_flags, "--optimizer", "muon", "--out"]
    assert train.main([*flags, str(tmp_path / "unbroken")]) == 0
    broken = shutil.copytree(tmp_path / "unbroken", tmp_path / "broken")
    (broken / "results.json").unlink()
    max((broken / "checkpoints").glob("meta-*")).unlink()
    assert train.main([*flags, str(broken)]) == 0
    np.testing.assert_equal(*(last_weights(run, "meta") for run in (broken, tmp_path / "unbroken")))


def test_growing_pictures_resume_exactly_with_muon(tiny_flags, tmp_path, last_weights, monkeypatch):
    more = "--size 32 --pretrain-size 16 --pretrain-steps 10 --pretrain-optimizer muon --steps 0 --out"
    flags, seen = [*tiny_flags, *more.split()], []

    def batches(records, seed, steps, *rest, real=trainer.classification_stream):
        dataset = real(records, seed, steps, *rest)
        seen.append((steps, dataset.element_spec[0].shape[1]))
        return dataset

    monkeypatch.setattr(trainer, "classification_stream", batches)
    assert train.main([*flags, str(tmp_path / "unbroken")]) == 0
    broken = shutil.copytree(tmp_path / "unbroken", tmp_path / "broken")
    (broken / "results.json").unlink()
    max((broken / "checkpoints").glob("pretrain-*")).unlink()
    assert train.main([*flags, str(broken)]) == 0
    assert seen == [(range(8), 16), (range(8, 10), 32), (range(9, 10), 32)]
    np.testing.assert_equal(*(last_weights(run, "pretrain") for run in (broken, tmp_path / "unbroken")))


def test_a_run_from_before_later_settings_opens_and_goes_on(copied, tiny_flags):
    later = ("pooling", "mirror", "pretrain_optimizer", "pretrain_size", "pretrain_validate_every")
    expected = load_model(copied).snapshot()
    stored = json.loads((copied / "config.json").read_text())
    stored["config"] = {name: value for name, value in stored["config"].items() if name not in later}
    (copied / "config.json").write_text(json.dumps(stored))
    (copied / "episodes.json").unlink()
    with zipfile.ZipFile(copied / "model.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    options = json.loads(members["config.json"])
    for name in later[:2]:
        del options["config"]["options"][name]
    with zipfile.ZipFile(copied / "model.keras", "w") as archive:
        for name, content in (members | {"config.json": json.dumps(options)}).items():
            archive.writestr(name, content)
    np.testing.assert_equal(load_model(copied).snapshot(), expected)
    assert train.main([*tiny_flags, "--steps", "7", "--out", str(copied)]) == 0
    assert [entry["step"] for entry in outcome(copied)[0]["history"]["meta_training"]] == [0, 3, 6, 7]


@pytest.mark.parametrize(
    ("accuracies", "share"), [([20, 30, 40], 0.25), ([20, 40, 30], 0), ([40, 20, 30], 1)]
)
def test_a_blend_is_kept_only_if_it_is_best_and_no_checkpoint_holds_it(
    accuracies, share, tiny_run, tmp_path, last_weights, monkeypatch
):
    figures = iter(accuracies)
    monkeypatch.setattr(Validator, "method", lambda self: {"accuracy": next(figures), "ci95": 1.0})
    small = {"method": "protonet", "train_way": 5, "query": 2, "episodes": 2, "validation_episodes": 2}
    results = train_run(make_config(init=tiny_run, steps=2, blend=0.25, **small), tmp_path)
    assert results["validation"]["accuracy"] == 40
    name = "backbone/block2/kernel"
    first, last = load_model(tiny_run).snapshot()[name], last_weights(tmp_path)[f"weights/{name}"]
    assert np.abs(first - last).max() > 1e-4
    np.testing.assert_allclose(
        load_model(tmp_path).snapshot()[name], share * first + (1 - share) * last, atol=1e-7
    )


def test_a_format_1_checkpoints_numbered_parts_get_their_names():
    parts = {
        "backbone": None,
        "feature_norm": fs.layers.FeatureNorm(),
        "episode_attention": fs.layers.EpisodeAttention(),
        "consistency": fs.losses.Consistency(),
        "head": None,
    }
    stored = {"backbone/block1/kernel": 0, "adapter0/0": 1, "attention/key_kernel": 2, "loss0/0": 3}
    assert with_todays_weight_names(stored, parts) == {
        "backbone/block1/kernel": 0,
        "feature_norm/0": 1,
        "episode_attention/key_kernel": 2,
        "consistency/0": 3,
    }
