import json
import signal

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from fewshot_tf import UserError, train
from fewshot_tf.config.cluster import read_cluster
from tests.forks import forking
from tests.processes import finished, forking_in_private_network

pytestmark = pytest.mark.usefixtures("economy")

# SGD, since Adam would hide a wrongly scaled gradient. The rate, λ and T are the paper's; with larger
# steps, rounding soon changes a max-pool's winner and the runs drift apart.
FLAGS = (
    "--pretrain-steps 0 --steps 10 --tasks 2 --optimizer sgd --learning-rate 1e-4 --weight-decay 0.01 "
    "--dropout 0 --attention-dropout 0 --precision float32 --train-way 3 --query 2 --validate-every 5 "
    "--episodes 10 --validation-episodes 4 --consistency-weight 0.1 --consistency-temperature 128"
)
WORKERS = ["127.0.0.1:2222", "127.0.0.1:2223"]


def flags(out, more=""):
    return [*f"{FLAGS} {more}".split(), "--out", str(out)]


def start_worker(start, index, arguments, module="fewshot_tf.train"):
    config = {"cluster": {"worker": WORKERS}, "task": {"type": "worker", "index": index}}
    return start(module, *arguments, TF_CONFIG=json.dumps(config))


def start_workers(start, chief_arguments, other_arguments):
    return start_worker(start, 0, chief_arguments), start_worker(start, 1, other_arguments)


def logged(run):
    events = EventAccumulator(str(run / "tensorboard" / "meta")).Reload()
    return [
        float(make_ndarray(events.Tensors(f"train/{name}")[-1].tensor_proto)) for name in ("loss", "accuracy")
    ]


@pytest.fixture(scope="module")
def matches_one_device(tmp_path_factory, last_weights):
    on_one_device = tmp_path_factory.mktemp("one")
    assert train.main(flags(on_one_device)) == 0
    assert np.abs(last_weights(on_one_device)["weights/backbone/block1/beta"]).max() > 1e-4

    def check(run):
        found = last_weights(run)
        for name, expected in last_weights(on_one_device).items():
            rtol = 1e-4 if name.endswith("moving_variance") else 0  # a sum of squares, near 1
            np.testing.assert_allclose(found[name], expected, rtol, atol=1e-5, err_msg=name)
        return logged(run), logged(on_one_device)

    return check


def test_two_replicas_match_one_device_and_resume_on_it(tmp_path, matches_one_device):
    with forking() as start:
        finished(start("fewshot_tf.train", *flags(tmp_path, "--cpu-devices 2")))
    np.testing.assert_allclose(*matches_one_device(tmp_path), rtol=1e-4)
    assert json.loads((tmp_path / "results.json").read_text())["budget"]["devices"] == 2
    (tmp_path / "results.json").unlink()
    max((tmp_path / "checkpoints").glob("meta-*")).unlink()
    assert train.main(flags(tmp_path)) == 0
    matches_one_device(tmp_path)


def test_two_workers_match_one_device_and_only_the_chief_writes(tmp_path, matches_one_device):
    with forking_in_private_network() as start:
        workers = start_workers(start, flags(tmp_path / "chief"), flags(tmp_path / "other"))
        (summary, _), (nothing, _) = map(finished, workers)
    np.testing.assert_allclose(*matches_one_device(tmp_path / "chief"), rtol=1e-4)
    assert "test episodes" in summary and not nothing and not (tmp_path / "other").exists()


def test_a_killed_worker_costs_only_the_steps_since_the_checkpoint(tmp_path, last_weights):
    more = "--pretrain-steps 4 --pretrain-batch 8 --pretrain-optimizer muon --steps 20 --validate-every 10"
    more += " --method protonet"  # the test above covers MELR's larger graph
    broken, unbroken = (flags(tmp_path / name, more) for name in ("broken", "unbroken"))
    with forking_in_private_network() as start:
        chief = start_worker(start, 0, broken)
        other = start_worker(start, 1, broken, "tests.training.dying_worker")
        finished(other, -signal.SIGKILL)
        assert "Another worker has stopped" in finished(chief, 2)[1]
        (_, notes), _ = map(finished, start_workers(start, broken, broken))
        assert "Meta-training resumes at step 10" in notes
        for worker in start_workers(start, unbroken, unbroken):
            finished(worker)
    np.testing.assert_equal(last_weights(tmp_path / "broken"), last_weights(tmp_path / "unbroken"))


def test_workers_with_different_settings_are_refused(tmp_path):
    with forking_in_private_network() as start:
        for worker in start_workers(start, flags(tmp_path), flags(tmp_path, "--seed 1")):
            assert "The workers differ in --seed" in finished(worker, 2)[1]


def test_tasks_that_the_devices_cannot_share_are_refused(tmp_path):
    with forking() as start:
        _, notes = finished(start("fewshot_tf.train", *flags(tmp_path, "--tasks 5 --cpu-devices 3")), 2)
    assert "--tasks 5 cannot be divided among 3 devices" in notes and "nearest that can is 6" in notes


def test_the_chief_is_the_chief_job_or_else_the_first_worker(monkeypatch):
    def place(jobs, job, index):
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": jobs, "task": {"type": job, "index": index}}))
        return tuple(read_cluster())

    assert place({"worker": WORKERS}, "worker", 0) == (2, True)
    assert place({"chief": WORKERS[:1], "worker": WORKERS[1:]}, "worker", 0) == (2, False)
    with pytest.raises(UserError, match="TF_CONFIG cannot be used"):
        place({"worker": WORKERS}, "worker", 2)
