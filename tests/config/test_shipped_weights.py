import json

import numpy as np
import pytest

from fewshot_tf import UserError, load_model, make_config, train_run
from fewshot_tf.config.recipes import read_recipe
from fewshot_tf.config.shipped_weights import WEIGHTS, init_path
from fewshot_tf.runs.folder import Run, records_for
from fewshot_tf.runs.trained_classes import classes_seen_by, trained_among
from fewshot_tf.training.starting_weights import new_model
from tests.synthetic import blotches

pytestmark = pytest.mark.usefixtures("economy")


@pytest.mark.parametrize("name", WEIGHTS)
def test_a_name_fills_the_backbone_and_brings_its_schedule(name):
    config = make_config(data="cub:x", init=name.upper())
    assert (config.init, config.pretrain_steps, config.pooling) == (name, 0, "average")
    shipped = load_model(init_path(name))
    np.testing.assert_equal(new_model(config).backbone.get_weights(), shipped.backbone.get_weights())
    assert shipped.size == make_config(data=f"{WEIGHTS[name].benchmark}:x").size
    assert init_path(name).stat().st_size < 1_000_000


def test_a_users_file_of_that_name_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conv4-64-cub").mkdir()
    config = make_config(init="conv4-64-cub")
    assert (config.init, config.pooling) == (str(tmp_path / "conv4-64-cub"), "own")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init": "conv4-64-mini"}, "name one of conv4-64-miniimagenet"),
        ({"init": "conv4-64-cub", "backbone": "resnet12", "ink": False}, "conv4-64-cub holds a conv4-64"),
        ({"init": "conv4-64-cub"}, "Pass `ink=False`"),
    ],
)
def test_misfits_are_refused(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train_run(make_config(**settings), tmp_path)


def test_pretraining_may_go_on_from_them_and_their_classes_are_not_new(tmp_path):
    seen = list(classes_seen_by("conv4-64-cifarfs"))
    assert len(seen) == 64
    for split, names in {"train": ["p", "q"], "val": ["r", "s"], "test": [seen[0], "t"]}.items():
        for name, colour in zip(names, ("red", "blue"), strict=True):
            (folder := tmp_path / "photos" / split / name).mkdir(parents=True)
            for number in range(2):
                blotches(colour, number + 2 * len(split)).save(folder / f"{number}.png")
    small = {"size": 16, "way": 2, "query": 1, "episodes": 2, "validation_episodes": 2, "method": "protonet"}
    config = make_config(
        data=tmp_path / "photos",
        init="conv4-64-cifarfs",
        pretrain_steps=1,
        pretrain_batch=2,
        steps=0,
        **small,
    )
    results = train_run(config, tmp_path / "run")
    assert f"1 of the test classes: {seen[0]}" in json.dumps(results["warnings"])
    assert results["history"]["pretraining"][-1]["step"] == 1 and "untrained" not in results["baselines"]
    records = records_for(config)
    assert trained_among(Run(tmp_path / "run").trained_classes, records, records.classes_in("test")) == [
        seen[0]
    ]


@pytest.mark.parametrize("name", WEIGHTS)
def test_the_recipe_of_that_name_describes_its_model(name):
    config = make_config(**read_recipe(name), data=f"{WEIGHTS[name].benchmark}:x")
    model = load_model(init_path(name))
    assert (model.backbone_name, model.embedding.pooling) == (config.backbone, config.pooling)
    assert (model.framing.size, model.framing.crop) == (config.size, config.crop)
