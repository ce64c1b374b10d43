import dataclasses

import pytest

from fewshot_tf import UserError, make_config
from fewshot_tf.config.migrations import config_to_json
from fewshot_tf.config.recipes import overridden, read_recipe, shipped, write_recipe
from fewshot_tf.runs.folder import RunFolder
from pipelines.storage import write_json


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "mler"}, "Did you mean 'melr'"),
        ({"shots": 5}, "Did you mean 'shot'"),
        ({"way": 1}, "`way` must be at least 2"),
        ({"steps": 2.5}, "`steps` takes a whole number"),
        ({"learning_rate": float("nan")}, "`learning_rate` must"),
        ({"method": "cecr", "views": 1}, "consistency of cecr.*`views=2`"),
        ({"method": "ceam", "views": 1}, "attention of ceam.*`views=2`"),
        ({"method": "ea-proto", "train_way": 10}, "gate of ea-proto fits only one size.*Drop `train_way`"),
        ({"method": "melr", "head": "tim"}, "cannot follow attention"),
        ({"method": "protonet", "head": "tim", "steps": 5}, "`steps=0`"),
        ({"shot": 5, "labelled": 0.5}, "not a whole number of pictures"),
        ({"spoil": 0.5}, "less than one shot"),
        ({"method": "protonet", "shot": 5, "spoil": 0.5}, "keeps another clean. Pass `views=2`"),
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
    assert (omniglot.size, omniglot.ink, omniglot.temperature) == (28, True, 16)
    assert (resnet.size, resnet.optimizer, resnet.learning_rate, resnet.weight_decay) == (
        84,
        "sgd",
        1e-4,
        5e-4,
    )
    assert resnet.temperature == 32


def test_methods_share_the_best_known_pretraining_of_conv4_on_photos():
    def pretraining(config):
        return {name: value for name, value in config.as_settings().items() if name.startswith("pretrain_")}

    melr, *others = (make_config(data="miniimagenet:x", method=name) for name in ("melr", "protonet", "frn"))
    shipped_weights = make_config(data="miniimagenet:x", **read_recipe("conv4-64-miniimagenet-long"))
    for config in (melr, *others):
        assert (pretraining(config), config.pretrain_pooling) == (pretraining(shipped_weights), "average")
    assert (melr.pooling, melr.mirror, others[-1].mirror) == ("rms", True, False)
    printed = make_config(data="miniimagenet:x", **read_recipe("melr-paper"))
    assert (printed.pooling, printed.mirror, printed.zooms) == ("own", False, 0)


def test_muon_meta_trains_conv4_on_benchmarks_unless_the_run_has_rates_of_its_own():
    def optimiser(**settings):
        config = make_config(**{"data": "miniimagenet:x", "method": "melr", **settings})
        return config.optimizer, config.learning_rate, config.blend

    assert optimiser() == optimiser(method="protonet-pair") == ("muon", 1e-3, 0.5)
    assert optimiser(learning_rate=1e-4) == ("adam", 1e-4, 0)
    assert optimiser(optimizer="sgd") == ("sgd", 3e-4, 0)
    assert optimiser(freeze_backbone=True) == optimiser(data="photos") == ("adam", 3e-4, 0)
    assert optimiser(**read_recipe("melr-paper")) == ("adam", 1e-4, 0)


def test_meta_training_is_long_and_strongly_augmented_only_where_that_was_measured():
    def schedule(**settings):
        config = make_config(**{"data": "miniimagenet:x", "method": "melr", **settings})
        return config.augment, config.steps

    assert schedule() == schedule(method="protonet-pair") == ("strong", 9000)
    assert schedule(data="cub:x") == schedule(learning_rate=1e-4) == ("flip", 4500)
    assert schedule(init="conv4-64-miniimagenet") == ("flip", 400)


def test_a_run_passes_its_pool_on_to_those_that_start_from_it(tmp_path):
    write_json(tmp_path / "config.json", {"format": 2, **config_to_json(make_config(data="cub:x"))})
    assert make_config(data="cub:x", init=tmp_path).pooling == "rms"
    assert make_config(data="cub:x", init=tmp_path / "feat.safetensors").pooling == "own"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [({}, (0.1, 128)), ({"shot": 5}, (0.05, 64)), ({"shot": 5, "consistency_weight": 2}, (2, 64))],
)
def test_the_papers_recipe_keeps_the_printed_settings(flags, expected):
    config = make_config(**overridden(read_recipe("melr-paper"), flags))
    assert (config.consistency_weight, config.consistency_temperature) == expected


def test_an_alias_is_the_same_as_the_argument_that_it_stands_for():
    by_alias = make_config(dropout=0.2, gate="order-free", train_way=5)
    by_argument = {"attention.output_dropout": 0.2, "gate.used": True, "gate.order_free": True}
    assert by_alias == make_config(**by_argument, train_way=5)
    assert (by_alias.dropout, by_alias.gate, by_alias.contrastive_weight) == (0.2, "order-free", None)
    assert [part.name for part in by_alias.assembly().adapters] == ["gate", "attention"]
    assert dataclasses.replace(by_alias, attention="none").attention == "none"


def test_a_stored_run_keeps_the_defaults_that_it_began_with(tmp_path):
    today = make_config(shot=2)
    earlier = today.changed(learning_rate=0.5, options=today.options | {"consistency.weight": 0.1})
    write_json(tmp_path / "config.json", {"format": 2, **config_to_json(earlier)})
    folder = RunFolder(tmp_path)
    assert folder.resumable(today) == earlier != today
    with pytest.raises(UserError, match=r"`consistency_weight` was 0\.1, now 1\.0"):
        folder.resumable(make_config(shot=2, consistency_weight=1))
    with pytest.raises(UserError, match="`shot` was 2, now 1"):
        folder.resumable(make_config())


def test_a_stored_run_never_chooses_the_code_that_runs(tmp_path):
    stored = make_config().changed(method="absent.module:method")
    write_json(tmp_path / "config.json", {"format": 2, **config_to_json(stored)})
    with pytest.raises(UserError, match=r"`method` was 'absent\.module:method', now 'melr'"):
        RunFolder(tmp_path).resumable(make_config())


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
    write_recipe(tmp_path / "r.toml", config.as_settings(), "All settings.")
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
