import dataclasses

import pytest

from fewshot_tf import UserError, make_config
from fewshot_tf.runs.recipes import read_recipe, shipped, write_recipe


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "mler"}, "Did you mean 'melr'"),
        ({"shots": 5}, "Did you mean 'shot'"),
        ({"way": 1}, "`way` must be at least 2"),
        ({"steps": 2.5}, "`steps` takes a whole number"),
        ({"learning_rate": float("nan")}, "`learning_rate` must"),
        ({"method": "cecr", "views": 1}, "CECR compares.*`views=2`"),
        ({"method": "ceam", "views": 1}, "CEAM attends"),
        ({"method": "ea-proto", "train_way": 10}, "printed gate.*`gate=order-free`"),
        ({"method": "melr", "head": "tim"}, "cannot follow attention"),
        ({"method": "protonet", "head": "tim", "steps": 5}, "`steps=0`"),
        ({"shot": 5, "labelled": 0.5}, "not a whole number of pictures"),
        ({"pretrain_size": 32}, "at most `size`, 28"),
        ({"method": "proto", "mirror": True}, "averages pooled features"),
        ({"method": "ea-proto", "train_shot": 2}, "Drop `train_shot`"),
        ({"method": "proto", "zooms": 1}, "`zooms` averages pooled features"),
        ({"freeze_backbone": True, "pretrain_steps": 0}, "random weights"),
        ({"method": "protonet", "freeze_backbone": True, "steps": 5}, "nothing to train"),
    ],
)
def test_senseless_settings_are_refused_with_the_reason(settings, message):
    with pytest.raises(UserError, match=message):
        make_config(**settings)


def test_defaults_follow_the_data_the_backbone_and_the_shot():
    omniglot, resnet = make_config(data="omniglot:x"), make_config(data="cub:x", backbone="resnet12", shot=5)
    assert (omniglot.size, omniglot.ink, omniglot.consistency_weight, omniglot.consistency_temperature) == (
        28,
        True,
        0.1,
        128,
    )
    assert (resnet.size, resnet.optimizer, resnet.learning_rate, resnet.weight_decay) == (
        84,
        "sgd",
        1e-4,
        5e-4,
    )
    assert (resnet.temperature, resnet.consistency_weight, resnet.consistency_temperature) == (32, 0.05, 64)


@pytest.mark.parametrize(("use", "unlabelled"), [(True, 4), (False, 0)])
def test_the_semi_supervised_episode(use, unlabelled):
    shape = make_config(method="ea-tpn", shot=5, labelled=0.2, use_unlabelled=use).test_shape
    assert (shape.shot, shape.unlabelled) == (1, unlabelled)


@pytest.mark.parametrize(
    "text",
    [
        "method = 'melr'\ntrain_way = 10\n",
        '\ufeffMethod = "MELR"\r\n\r\ntrain-way=10.0 # wider\r\nformat = 1',
    ],
)
def test_recipes_as_people_type_them(tmp_path, text):
    (tmp_path / "r.toml").write_text(text, newline="")
    assert read_recipe(tmp_path / "r.toml") == {"method": "melr", "train_way": 10}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"stepz = 5", "Did you mean 'steps'"),
        (b"steps = '5'", "whole number"),
        (b"dropout = 0,5", "decimals with a point"),
        (b"[train]\nsteps = 5", r"Remove the line \[train\]"),
        (b"train_way = 5\ntrain-way = 6", "set twice"),
        (b"extends = 'melr-papr'", "Did you mean 'melr-paper'"),
        (b"format = 2", "Upgrade"),
        (b"format = 'one'", "whole number"),
        ("steps = 5".encode("utf-16"), "UTF-8"),
        (b"#" * 1_000_001, "too large"),
    ],
    ids=range(10),
)
def test_bad_recipes_are_named(tmp_path, content, message):
    (tmp_path / "r.toml").write_bytes(content)
    with pytest.raises(UserError, match=f"r.toml.*{message}"):
        read_recipe(tmp_path / "r.toml")


def test_a_recipe_extends_a_shipped_one(tmp_path):
    (tmp_path / "r.toml").write_text("steps = 7\nExtends = 'MELR-paper'")
    assert read_recipe(tmp_path / "r.toml") == read_recipe("melr-paper") | {"steps": 7}


def test_a_written_recipe_reads_back(tmp_path):
    config = make_config(data=tmp_path / 'my "photos" \\ 🦊', learning_rate=1e-5, freeze_backbone=True)
    write_recipe(tmp_path / "r.toml", dataclasses.asdict(config), "All settings.")
    assert make_config(**read_recipe(tmp_path / "r.toml")) == config


@pytest.mark.parametrize("name", shipped())
def test_shipped_recipes_load(name):
    settings = read_recipe(name)
    assert make_config(data="miniimagenet:x", **settings).method == settings["method"]


def test_training_episodes_may_have_their_own_shots():
    config = make_config(shot=5, train_shot=2)
    assert (config.train_shape.shot, config.test_shape.shot, make_config(shot=5).train_shape.shot) == (
        2,
        5,
        5,
    )
