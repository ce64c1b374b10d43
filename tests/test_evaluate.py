import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fewshot_tf import evaluate
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.reports.tables import comparison_text


@pytest.fixture
def scored(capsys):
    def run(*arguments):
        capsys.readouterr()
        assert evaluate.main([*map(str, arguments)]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def own_data(tmp_path, demo_records):
    """The demo's first pictures as a user's folder, under names that a spreadsheet would run."""
    for label, start in enumerate(demo_records.class_starts[:20]):
        folder = tmp_path / "own" / f"=c{label}"
        folder.mkdir(parents=True)
        for number, picture in enumerate(demo_records.read(start + np.arange(12))):
            Image.fromarray(picture).save(folder / f"{number}.png")
    return tmp_path / "own"


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_it_repeats_the_runs_own_test_and_baseline(tiny_run, frozen_run, scored):
    stored, found = json.loads((tiny_run / "results.json").read_text()), scored(tiny_run, "--json")
    assert [found[key] for key in ("accuracy", "ci95", "episodes")] == [
        stored[key] for key in ("accuracy", "ci95", "episodes")
    ]
    assert scored(tiny_run, "--seed", 1, "--json")["accuracy"] != found["accuracy"]
    centred = json.loads((frozen_run("melr-seed0", steps=20) / "results.json").read_text())["baselines"][
        "simpleshot"
    ]
    assert scored(tiny_run, "--head", "simpleshot", "--json")["accuracy"] == centred["accuracy"]


def test_seeds_are_pooled_and_differences_are_paired(frozen_run, scored, tmp_path):
    runs = [frozen_run(f"melr-seed{seed}", steps=20, **{"seed": seed}) for seed in (0, 1)]
    found = scored(
        *runs, frozen_run("plain", method="protonet"), "--json", "--episodes-csv", tmp_path / "e.csv"
    )
    assert [result["name"] for result in found["results"]] == ["melr (2 seeds)", "plain"]
    first, second, plain = np.reshape(
        [float(row["accuracy"]) for row in rows_of(tmp_path / "e.csv")], (3, 40)
    )
    assert found["results"][0]["seed_sd"] == pytest.approx(
        np.std([first.mean(), second.mean()], ddof=1), abs=1e-3
    )
    (difference,) = found["differences"]
    expected = estimate(plain - (first + second) / 2)
    assert (difference["points"], difference["ci95"]) == pytest.approx(expected, abs=1e-3)


def test_inductive_and_transductive_never_share_a_table(tiny_run, scored):
    inductive, transductive, *_ = scored(tiny_run, "--head", "ridge,bd-cspn", "--format", "markdown").split(
        "Transductive"
    )
    assert "ridge" in inductive and "bd-cspn" not in inductive and "| --- |" in inductive
    assert "ridge" not in transductive.split("Paired")[0]
    latex = scored(tiny_run, "--format", "latex")
    assert r"95\% intervals" in latex and r"$\pm$" in latex


def test_other_data_at_another_way_and_shot(tiny_run, own_data, scored, tmp_path):
    found = scored(
        tiny_run, "--data", own_data, "--way", 3, "--shot", 4, "--json", "--pictures-csv", tmp_path / "p.csv"
    )
    assert (found["way"], found["shot"], found["data"]) == (3, 4, "custom")
    rows = rows_of(tmp_path / "p.csv")
    assert all(row["label"].startswith("'=c") for row in rows)
    hits = sum(int(row["times_as_query"]) * float(row["accuracy_as_query"] or 0) for row in rows)
    assert hits / (40 * 12) == pytest.approx(found["accuracy"], abs=1e-2)


def test_every_class_of_a_new_source_is_tested_and_each_source_has_a_row(
    tiny_run, own_data, scored, refusal, tmp_path
):
    six, divided = tmp_path / "six", tmp_path / "divided"
    for number in range(12):
        shutil.copytree(own_data / f"=c{number}", divided / ("train" if number < 7 else "test") / str(number))
    for number in range(6):
        shutil.copytree(own_data / f"=c{number}", six / str(number))
    found = scored(tiny_run, "--data", six, "--data", divided, "--data", "demo", "--json")
    assert [(row["source"], row["classes"]) for row in found["results"]] == [
        ("six", 6),
        ("divided", 5),
        ("demo", 20),
    ]
    assert found["results"][2]["accuracy"] == json.loads((tiny_run / "results.json").read_text())["accuracy"]
    caption, header, *rows = comparison_text(found, "table").splitlines()
    assert "each source" in caption and header.split()[:2] == ["source", "classes"]
    assert rows[0].split()[:2] == ["six", "6"] and f"{found['accuracy']:.2f}" in rows[0]
    assert "all its classes are test classes" in refusal(evaluate, tiny_run, "--data", six, "--split", "val")
    two = [tiny_run, "--data", six, "--data", divided]
    assert "--episodes-csv takes one source" in refusal(evaluate, *two, "--episodes-csv", tmp_path / "e.csv")
    assert "six: 7-way episodes need 7 classes" in refusal(evaluate, *two, "--way", 7)


def test_moved_and_changed_data_are_said(frozen_run, own_data, scored, refusal):
    run = frozen_run("own", data=own_data, method="protonet", size=28, ink=True)
    before = scored(run, "--json")["accuracy"]
    moved = shutil.move(own_data, own_data.with_name("moved"))
    assert "has moved or changed" in refusal(evaluate, run)
    assert scored(run, "--data", moved, "--json")["accuracy"] == before
    shutil.copytree(moved, own_data)
    (own_data / "=c3" / "0.png").unlink()
    assert "has changed since" in refusal(evaluate, run)


@pytest.mark.parametrize("protocol", ["balanced", "dirichlet"])
def test_saved_episodes_score_the_same(tiny_run, scored, tmp_path, protocol):
    drawn = scored(tiny_run, "--protocol", protocol, "--save-episodes", tmp_path / "e.jsonl", "--json")
    assert (
        scored(tiny_run, "--load-episodes", tmp_path / "e.jsonl", "--json")["accuracy"] == drawn["accuracy"]
    )


def test_another_librarys_list_has_longer_paths_and_numbers_for_labels(tiny_run, scored, tmp_path):
    drawn = scored(tiny_run, "--save-episodes", tmp_path / "ours.jsonl", "--json")
    lines = [
        {
            part: [["C:\\data\\" + path.replace("/", "\\"), ord(label)] for path, label in items]
            for part, items in json.loads(line).items()
        }
        for line in (tmp_path / "ours.jsonl").read_text().splitlines()[1:]
    ]
    (tmp_path / "theirs.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
    assert (
        scored(tiny_run, "--load-episodes", tmp_path / "theirs.jsonl", "--json")["accuracy"]
        == drawn["accuracy"]
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ([["U+0051/01", "x"]], "labelled 'x'"),
        ([["U+0051/00", "Q"]], "as support and as query"),
        ([["cat.jpg", "Q"]], "cat.jpg is not in the data"),
        ("U+0051/01", "is no episode"),
    ],
)
def test_a_bad_list_is_refused_by_line(tiny_run, refusal, tmp_path, query, message):
    (tmp_path / "e.jsonl").write_text(
        "\n" + json.dumps({"support": [["U+0051/00", "Q"], ["U+0052/00", "R"]], "query": query})
    )
    refused = refusal(evaluate, tiny_run, "--load-episodes", tmp_path / "e.jsonl")
    assert "e.jsonl, line 2" in refused and message in refused


def test_a_list_from_a_later_release_is_refused(tiny_run, refusal, tmp_path):
    for version in ("2", '"2"', "Infinity"):
        (tmp_path / "e.jsonl").write_text(f'{{"format": {version}}}')
        assert "Upgrade fewshot-tf" in refusal(evaluate, tiny_run, "--load-episodes", tmp_path / "e.jsonl")


def test_poor_shots_cost_accuracy_and_agreement(tiny_run, frozen_run, scored, refusal):
    flags = [tiny_run, "--shot", 5, "--protocol", "poor-shots", "--poor-shares", 0.6, "--ranker"]
    assert "has the backbone of a run being compared" in refusal(evaluate, *flags, tiny_run)
    ranker = frozen_run("untrained", init="", freeze_backbone=False, pretrain_steps=0, steps=0, seed=9)
    clean, *poor = scored(*flags, ranker, "--json")["results"]
    assert [result["poor_kind"] for result in poor] == ["mislabelled", "occluded", "atypical"]
    assert all(result["worst_tenth"] < result["accuracy"] < clean["accuracy"] for result in poor)
    assert poor[0]["agreement"]["mean"] < clean["agreement"]["mean"] < 100


def test_a_folder_that_is_no_run_is_refused_without_tensorflow(tmp_path):
    script = "import sys, fewshot_tf.evaluate as e; print(e.main(sys.argv[1:]), 'tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "2 False\n"


def test_mistakes(tiny_run, refusal, tmp_path):
    assert "is not a run folder" in refusal(evaluate, tmp_path)
    assert "Did you mean 'pt-map'" in refusal(evaluate, tiny_run, "--head", "ptmap")
    assert "need 21 classes" in refusal(evaluate, tiny_run, "--way", 21)
