import json
import shutil

import numpy as np
import pytest
from scipy import stats

from fewshot_tf import evaluate, reproduce
from fewshot_tf.config.recipes import shipped
from fewshot_tf.runs.folder import Run, RunFolder
from fewshot_tf.training import compiling
from fewshot_tf.training.phase import Diverged
from tests.forks import forking
from tests.processes import finished, wait_until

pytestmark = pytest.mark.usefixtures("economy")

BUDGET = """
freeze_backbone = true
seeds = 2
learning_rate = 0.01
[[rule]]
when = { shot = 5 }
skip = true
[[rule]]
when = { row = "layer-norm" }
skip = true
[[rule]]
episodes = 30
"""


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    budget = tmp_path_factory.mktemp("budget") / "small.toml"
    budget.write_text(
        shipped("budgets")["smoke"].read_text().replace("steps = 2\nq", "steps = 12\nq") + BUDGET
    )
    return ["melr-6", "--budget", str(budget)]


@pytest.fixture(scope="module")
def done(flags, tmp_path_factory):
    out = tmp_path_factory.mktemp("reproduction")
    assert reproduce.main([*flags, "--out", str(out)]) == 0
    return out


def cells(out, table="melr-6"):
    found = json.loads((out / "results" / "small" / f"{table}.json").read_text())["cells"]
    return {name: {k: v for k, v in cell.items() if "seconds" not in k} for name, cell in found.items()}


def test_a_table_shares_one_pretraining_and_prints_published_beside_measured(done, flags, capsys):
    stamps = {path: path.stat().st_mtime_ns for path in done.glob("*/*/model.keras")}
    assert reproduce.main([*flags, "--out", str(done)]) == 0
    assert stamps == {path: path.stat().st_mtime_ns for path in done.glob("*/*/model.keras")}
    (start,) = (done / "pretrained").iterdir()
    assert [Run(run).config.init for run in (done / "runs").iterdir()] == [str(start)] * 6
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    cell = cells(done)["melr-6/support-to-all/1shot"]
    line = next(line for line in lines if line.startswith("support-to-all 1shot"))
    assert f"55.01 ± 0.43 {cell['accuracy']:.2f} ± {cell['ci95']:.2f}" in line
    assert "from centred 2 + 12 frozen steps" in line and line.endswith("2 seeds")
    assert any(line.startswith("support-to-all 5shot 72.01 ± 0.35 not run") for line in lines)
    assert "over 30 episodes" in lines[0] and any("no benchmark figures" in line for line in lines)


def test_its_figures_are_those_of_evaluate(done, capsys):
    attending, centred = (cells(done)[f"melr-6/{row}/1shot"] for row in ("support-to-all", "centred"))
    runs = [str(done / "runs" / name) for name in (*centred["runs"], *attending["runs"])]
    assert evaluate.main([*runs, "--episodes", "30", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    for key in ("accuracy", "ci95"):
        assert summary["results"][1][key] == pytest.approx(attending[key], abs=1e-3)
    for key in ("points", "ci95"):
        assert summary["differences"][0][key] == pytest.approx(attending["difference"][key], abs=1e-3)


def test_the_interval_across_seeds_is_scipys(done, flags, tmp_path):
    out, cell = shutil.copytree(done, tmp_path / "copy"), "melr-6/support-to-all/1shot"
    runs = [out / "runs" / name for name in cells(out)[cell]["runs"]]
    assert [Run(run).config.seed for run in runs] == [0, 1]
    means = (40.0, 43.0)  # given, since such short runs may all keep their starting weights
    for run, mean in zip(runs, means, strict=True):
        file = RunFolder(run).episodes_file
        file.write_text(json.dumps(json.loads(file.read_text()) | {"accuracies": [mean] * 30}))
    assert reproduce.main([*flags, "--out", str(out)]) == 0
    interval = stats.ttest_1samp(means, 0).confidence_interval()
    assert cells(out)[cell]["difference"]["seed_ci95"] == pytest.approx(np.ptp(interval) / 2, abs=1e-2)


def test_another_table_reuses_runs_even_after_the_folder_moved(done, flags, tmp_path):
    out = shutil.copytree(done, tmp_path / "moved")
    assert reproduce.main(["melr-2", *flags[1:], "--only", "*/ceam/*", "--out", str(out)]) == 0
    assert len(list((out / "runs").iterdir())) == 6
    assert (
        cells(out, "melr-2")["melr-2/ceam/1shot"]["runs"]
        == cells(done)["melr-6/support-to-all/1shot"]["runs"]
    )


def test_a_kill_and_a_second_worker_change_nothing(done, flags, tmp_path):
    with forking() as start:
        killed = start("fewshot_tf.reproduce", *flags, "--out", tmp_path)
        wait_until(lambda: len(list(tmp_path.glob("runs/*/checkpoints/meta-*"))) > 2, killed)
        killed.kill()
        killed.wait()
        for worker in [start("fewshot_tf.reproduce", *flags, "--out", tmp_path) for _ in range(2)]:
            finished(worker)
    assert cells(tmp_path) == cells(done)


def test_a_failed_run_is_named_and_stops_no_other(done, flags, tmp_path, monkeypatch, capsys):
    out = shutil.copytree(done, tmp_path / "out")
    failing, sound = (
        next(iter(cells(out)[f"melr-6/{row}/1shot"]["runs"])) for row in ("centred", "support-to-all")
    )
    for name in (failing, sound):
        shutil.rmtree(out / "runs" / name)

    def diverge(model, config, devices, compile=compiling.compile_for_meta_training):
        if config.method == "simpleshot":
            raise Diverged("It diverged.")
        compile(model, config, devices)

    monkeypatch.setattr(compiling, "compile_for_meta_training", diverge)
    assert reproduce.main([*flags, "--out", str(out)]) == 2
    assert f"error: Failed: {failing}. The first: It diverged." in capsys.readouterr().err
    assert RunFolder(out / "runs" / sound).results_file.exists() and len(cells(out)) == 3


def test_without_data_it_shows_the_table_and_its_cost(tmp_path, capsys):
    assert reproduce.main(["MELR-3", "--budget", "paper", "--out", str(tmp_path / "out")]) == 0
    out, err = capsys.readouterr()
    assert "70.26 ± 0.50" in out and "not run in full: about" in out and "add --data cub:PATH" in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Name a table"),
        ("melr1", "Did you mean 'melr-1'"),
        ("melr-3 --budget papr", "Did you mean 'paper'"),
        ("melr-3 --data birds", "names no benchmark"),
        ("melr-3 --data cub:a --data cub:b", "twice"),
        ("melr-3 --data cub:absent", "There is no folder"),
        ("melr-3 --only maml", "matches no recipe"),
    ],
)
def test_mistakes_are_refused_before_training(words, message, refusal, tmp_path):
    assert message in refusal(reproduce, *words.split(), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
