"""A user's own parts, from a package that is not ours, through every command."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import fewshot_tf as fs
from fewshot_tf import audit, evaluate, export, report, train
from tests.forks import forking
from tests.processes import finished
from tests.serving.c_session import CSession
from tests.synthetic import blotches, encoded
from tuning import __main__ as tune

pytestmark = pytest.mark.usefixtures("economy")

OWN = "--method lab.parts:method --backbone lab.parts:backbone --learning-rate 3e-3 --train-way 5 --query 4"
BUDGET = "--pretrain-steps 2 --steps 300 --validate-every 150 --episodes 40 --validation-episodes 20"
FLAGS = f"{OWN} {BUDGET}".split()


@pytest.fixture(scope="module", autouse=True)
def package(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(Path(__file__).with_name("lab"), home / "lab")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home)
        yield home


@pytest.fixture(scope="module")
def run(package):
    assert train.main([*FLAGS, "--out", str(package / "run")]) == 0
    return package / "run"


def last_checkpoint(run):
    with np.load(max(run.glob("checkpoints/meta-*"))) as arrays:
        return {name: arrays[name] for name in arrays if name != "record"}


def test_it_trains_and_resumes_exactly(run, tmp_path):
    results, model = json.loads((run / "results.json").read_text()), fs.load_model(run)
    assert results["gain"]["points"] > results["gain"]["ci95"] and model.framing.size == 16
    assert float(model.head.scale) != 1 and model.head.temperature == 0.1
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "results.json").unlink()
    max(copy.glob("checkpoints/meta-*")).unlink()
    assert train.main([*FLAGS, "--out", str(copy)]) == 0
    np.testing.assert_equal(last_checkpoint(copy), last_checkpoint(run))


def test_it_is_evaluated_audited_reported_and_exported(run, tmp_path, capsys):
    opened = [str(run), "--import", "lab.parts"]
    assert evaluate.main([*opened, "--head", "method,simpleshot", "--json"]) == 0
    accuracy = json.loads((run / "results.json").read_text())["accuracy"]
    assert json.loads(capsys.readouterr().out)["accuracy"] == pytest.approx(accuracy)
    assert audit.main(opened) == 0
    assert report.main([*opened, "--show", "0", "--out", str(tmp_path / "r.html")]) == 0
    assert "lab.parts:method" in (tmp_path / "r.html").read_text()
    assert export.main([*opened, "--out", str(tmp_path / "served")]) == 0
    pictures = [encoded(blotches(colour, 0)) for colour in ("red", "blue")]
    with CSession(tmp_path / "served/1") as session:
        found = session("episode", support=[pictures], support_labels=[["r", "b"]], queries=[pictures[::-1]])
    assert found["labels"].tolist() == [["b", "r"]]


def test_a_stored_run_imports_nothing_by_itself(run):
    with forking() as start:  # it could import the package, since it has this process's path
        assert "--import lab.parts" in finished(start("fewshot_tf.evaluate", run), 2)[1]


def test_a_parts_own_argument_is_searched(tmp_path):
    flags = [*FLAGS, "--steps", "2", "--pretrain-steps", "0", "--search", "projection.units=3,5"]
    assert tune.main([*flags, "--out", str(tmp_path)]) == 0
    best = json.loads((tmp_path / "results.json").read_text())
    assert fs.load_model(tmp_path / best["run"]).adapters[0].dense.units == best["best"]["projection.units"]
    assert len(best["trials"]) == 2


def test_its_own_arguments_win_over_defaults_and_lose_to_settings():
    config = fs.make_config(method="lab.parts:melr_of_my_own", shot=5, size=16)
    assert (config.views, config.temperature, config.consistency_weight, config.dropout) == (2, 3, 0.7, 0.2)
    model = fs.FewShotModel(fs.make_config(method="lab.parts:melr_of_my_own", size=16, consistency_weight=2))
    assert (model.extra_losses[0].weight, model.extra_losses[0].temperature, model.head.temperature) == (
        2,
        5,
        3,
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method lab.prats:method", "no module 'lab.prats'"),
        ("--method lab.parts:mehtod", "no function 'mehtod'"),
        ("--method lab.parts.method", "pkg.module:function"),
        ("--method lab.parts:backbone", "must return a dict"),
        ("--backbone lab.parts:method", "must return a Keras model"),
        ("--method lab.parts:method --options projection.unit=3", "Did you mean 'units'"),
    ],
)
def test_mistakes_are_named(flags, message, refusal, tmp_path):
    assert message in refusal(train, *flags.split(), "--out", tmp_path / "run")


def test_the_contract_passes_it_and_catches_a_false_declaration(monkeypatch):
    fs.testing.check_method("lab.parts:method")
    monkeypatch.setattr(sys.modules["lab.parts"].ScaledCosine, "transductive", True)
    with pytest.raises(AssertionError, match="Declare `transductive = False`"):
        fs.testing.check_method("lab.parts:method")
