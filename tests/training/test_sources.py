"""Runs on several sources, and the classes that one run hands to the next."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import fewshot_tf as fs
from fewshot_tf import audit, evaluate, train
from fewshot_tf.config.recipes import read_recipe
from fewshot_tf.evaluation.sources import records_to_score
from fewshot_tf.runs.folder import Run, records_for
from fewshot_tf.runs.trained_classes import classes_seen_by
from fewshot_tf.training.samplers import make_samplers
from pipelines.episode import PADDING
from tests.tiny import BACKBONE

pytestmark = pytest.mark.usefixtures("economy")

SMALL = f"--method protonet --backbone {BACKBONE} --size 16 --way 2 --query 2 --precision float32"
BRIEF = "--pretrain-batch 8 --episodes 10 --validation-episodes 4"


@pytest.fixture(scope="module")
def sources(tmp_path_factory, demo_records):
    """Two folders of the demo's pictures, of 15 and of 18 classes."""
    root = tmp_path_factory.mktemp("sources")
    for label, start in enumerate(demo_records.class_starts[:33]):
        folder = root / ("first" if label < 15 else "second") / f"c{label}"
        folder.mkdir(parents=True)
        for number, picture in enumerate(demo_records.read(start + np.arange(8))):
            Image.fromarray(picture).save(folder / f"{number}.png")
    return [str(root / "first"), str(root / "second")]


def trained(out, *flags):
    assert train.main([*SMALL.split(), *BRIEF.split(), *map(str, flags), "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="module")
def run(sources, tmp_path_factory):
    data = ["--data", sources[0], "--data", sources[1]]
    return trained(tmp_path_factory.mktemp("both"), *data, "--pretrain-steps", 2, "--steps", 2)


@pytest.mark.parametrize("protocol", ["balanced", "meta-dataset"])
def test_the_sources_take_turns_and_each_gives_its_own_episodes(sources, protocol):
    settings = {"method": "protonet", "size": 16, "query": 2, "protocol": protocol}
    both = fs.make_config(data=sources, **settings)
    joined = records_for(both)
    draw = make_samplers(both, joined).train.draw(3, 4)
    for place, task in enumerate(range(3, 7)):
        alone = fs.make_config(data=sources[task % 2], **settings)
        records = records_for(alone)
        expected = make_samplers(alone, records).train.draw(task // 2, 1)
        is_real = draw.query_labels[place] != PADDING
        np.testing.assert_array_equal(draw.query_labels[place][is_real], expected.query_labels.ravel())
        np.testing.assert_array_equal(
            joined.read(draw.query[place][is_real]), records.read(expected.query.ravel())
        )
        names = [joined.class_names[number] for number in draw.classes[place] if number != PADDING]
        assert names == [records.class_names[number] for number in expected.classes[0]]


def test_a_recipe_lists_its_sources_and_a_repeated_one_counts_once(sources, tmp_path):
    (tmp_path / "r.toml").write_text(f"data = {json.dumps([*sources, sources[0] + '/'])}")
    assert fs.make_config(**read_recipe(tmp_path / "r.toml")).sources == tuple(sources)


def test_each_source_is_tested_and_evaluate_repeats_its_row(run, capsys):
    results = Run(run).results
    assert results["data"] == "first + second" and results["episodes"] == 20
    assert len(Run(run).trained_classes) == 5 + 8
    capsys.readouterr()
    assert evaluate.main([str(run), "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["results"]
    assert {row["source"]: {key: row[key] for key in ("accuracy", "ci95")} for row in rows} == results[
        "sources"
    ]


def test_a_source_that_is_too_small_is_named(sources, refusal, tmp_path):
    flags = ["--data", sources[1], "--data", sources[0], "--train-way", 6, "--out", tmp_path]
    assert "first: 6-way episodes need 6 classes" in refusal(train, *SMALL.split(), *flags)


def test_a_source_that_has_moved_and_grown_is_still_known_by_its_pictures(run, sources, tmp_path):
    moved = shutil.copytree(sources[0], tmp_path / "moved")
    Image.new("RGB", (16, 16)).save(moved / "c0" / "new.png")
    (records,) = records_to_score([Run(run)], str(moved), "test")
    assert len(records.classes_in("test")) == 5
    for picture in moved.glob("*/*.png"):  # other pictures under the same names
        Image.open(picture).rotate(90).save(picture)
    (records,) = records_to_score([Run(run)], str(moved), "test")
    assert len(records.classes_in("test")) == 15


def test_trained_classes_follow_the_weights_into_another_split(run, sources, tmp_path, capsys):
    fs.load_model(run).save(tmp_path / "copy.keras")
    flags = ["--data", sources[1], "--split-seed", 1, "--steps", 0]
    later = trained(tmp_path / "later", "--init", tmp_path / "copy.keras", *flags)
    (tmp_path / "copy.keras").unlink()
    records = records_for(Run(later).config)
    tested = {records.class_names[number] for number in records.classes_in("test")}
    leaked = sorted(tested.intersection(Run(run).trained_classes))
    assert f"trained on {len(leaked)} of the test classes" in capsys.readouterr().out
    assert audit.main([str(later), "--json"]) == audit.LEAK_FOUND
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    assert checks["shared classes"]["values"]["classes"] == leaked != []
    assert set(classes_seen_by(later / "model.keras")) > set(Run(run).trained_classes)


def test_runs_of_format_1_are_followed_back_through_their_init(tmp_path):
    inits = {"a": "conv4-64-cifarfs", "b": str(tmp_path / "a" / "model.keras"), "c": str(tmp_path / "b")}
    for name, init in inits.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.keras").touch()
        stored = {"format": 1, "config": {"init": init}, "trained_classes": [name]}
        (tmp_path / name / "config.json").write_text(json.dumps(stored))
    assert set(classes_seen_by(tmp_path / "c")) == {"a", "b", "c", *classes_seen_by("conv4-64-cifarfs")}
