import json
import shutil
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import pytest

from fewshot_tf import Config, UserError, make_config, train_run
from fewshot_tf.backbones import make_backbone
from fewshot_tf.backbones.pretrained.hub import find_checkpoint, folder_checkpoint
from fewshot_tf.backbones.pretrained.text_tower import embed_texts, token_numbers
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.training.starting_weights import new_model
from tests.tiny_models import CONFIGS, TEXTS, pattern

# Written by `python -m benchmarks.pretrained --reference`.
IN_PYTORCH = json.loads(Path(__file__).with_name("pretrained_in_pytorch.json").read_text())


@pytest.mark.parametrize("name", IN_PYTORCH["published"])
def test_published_weights_give_pytorchs_embeddings(name, hub_file):
    hub_file(name)
    backbone = make_backbone(name)
    backbone.build((None, None, None, 3))
    backbone.load_pretrained()
    for side, expected in IN_PYTORCH["published"][name].items():
        assert np.abs(expected).max() > 0.05
        found = backbone.pool(backbone(pattern(int(side)).repeat(2, axis=0)))
        np.testing.assert_allclose(found[0, : len(expected)], expected, atol=1e-4)


@pytest.mark.parametrize("name", CONFIGS)
def test_each_family_gives_pytorchs_embeddings_at_its_own_size_and_another(name, tiny_model):
    backbone = pretrained_transformer(folder_checkpoint(tiny_model(name)))
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(backbone))
    copy.set_weights(backbone.get_weights())
    for side, expected in IN_PYTORCH["tiny"][name].items():
        np.testing.assert_allclose(copy(pattern(int(side)))[0, 0, 0], expected, atol=1e-4)
        rounded = backbone.pooled_output(pattern(int(side)), "bfloat16")[0]
        assert 1e-4 < np.abs(rounded - expected).max() < 0.1


def test_the_text_tower_gives_pytorchs_embeddings(tiny_model):
    checkpoint = folder_checkpoint(tiny_model("siglip"))
    np.testing.assert_allclose(embed_texts(checkpoint, TEXTS).ravel(), IN_PYTORCH["texts"], atol=1e-4)
    assert token_numbers(checkpoint, ["Ab", "abcdefgh"], 6).tolist() == [
        [3, 4, 5, 1, 1, 1],
        [3, 4, 5, 6, 7, 1],
    ]


def test_dinov2_small_keeps_the_names_that_its_weights_are_stored_under():
    stored = FewShotModel(Config(method="protonet", backbone="dinov2-small", size=32)).snapshot()
    names = [name.removeprefix("backbone/") for name in stored if name.startswith("backbone/")]
    assert len(names) == 4 + 12 * 18 + 2
    assert {"patch_kernel", "class_token", "block12/scale2", "block1/query/kernel", "norm/beta"} < set(names)


def test_melr_trains_on_top_of_one(hub_file, tmp_path):
    hub_file("resnet18")
    sizes = {"size": 32, "train_way": 5, "query": 2, "episodes": 20, "validation_episodes": 4}
    config = make_config(backbone="resnet18", steps=2, **sizes)
    results = train_run(config, tmp_path)
    assert results["budget"]["pretrain_steps"] == 0 and results["accuracy"] > 35
    before = new_model(config).snapshot()
    with np.load(tmp_path / "checkpoints" / "meta-0000000002.npz") as after:
        for name in ("backbone/stem/kernel", "backbone/block8/conv2/kernel", "attention/output_kernel"):
            # Adam moves a weight by about its rate in a step.
            assert 0.5e-5 < np.abs(after[f"weights/{name}"] - before[name]).max() < 1e-3


def test_a_hub_id_is_read_by_its_config_at_the_revision_that_is_named(monkeypatch, tiny_model):
    def cached(repo_id, filename, revision):
        assert (repo_id, revision) == ("someone/tiny", "v2")
        file = tiny_model("dinov2") / filename
        return str(file) if file.exists() else huggingface_hub._CACHED_NO_EXIST

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    backbone = pretrained_transformer(find_checkpoint("someone/tiny@v2"))
    np.testing.assert_allclose(backbone(pattern(32))[0, 0, 0], IN_PYTORCH["tiny"]["dinov2"]["32"], atol=1e-4)


def test_another_backbones_weights_are_refused(tiny_model):
    with pytest.raises(UserError, match="does not fit dinov2-small"):
        pretrained_transformer(find_checkpoint("dinov2-small", tiny_model("vit")))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{"model_type": "bert"}', "'bert'"),
        ('{"model_type": "vit", "hidden_act": "relu"}', "'relu'"),
        ('{"model_type": "vit", "patch_size": 0}', "sizes"),
        ("[", "cannot be a backbone"),
        (None, "Save its config.json"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(config, cause, tiny_model, tmp_path):
    shutil.copy(tiny_model("vit") / "model.safetensors", tmp_path)
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(UserError, match=cause):
        folder_checkpoint(tmp_path)
