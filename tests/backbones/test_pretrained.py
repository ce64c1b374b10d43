import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from fewshot_tf import UserError, make_config, train_run
from fewshot_tf.backbones.pretrained.hub import hub_weights
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.source import choose_source
from fewshot_tf.training.starting_weights import new_model

# Written by `python -m benchmarks.pretrained --reference`.
IN_PYTORCH = json.loads(Path(__file__).with_name("pretrained_in_pytorch.json").read_text())


@pytest.mark.parametrize("name", IN_PYTORCH)
def test_embeddings_match_pytorchs(name, hub_file):
    for size, expected in IN_PYTORCH[name].items():
        side = int(size)
        pattern = (np.arange(side * side * 3).reshape(1, side, side, 3) ** 2 // 9973 % 256).astype(np.uint8)
        encoder = Encoder.of(choose_source(name, init=hub_file(name).parent, size=side))
        assert np.abs(expected).max() > 0.05
        np.testing.assert_allclose(encoder.embed(pattern)[0, : len(expected)], expected, atol=1e-4)


def test_melr_trains_on_top_of_one(hub_file, tmp_path):
    hub_file("resnet18")
    sizes = {"size": 32, "train_way": 5, "query": 2, "episodes": 20, "validation_episodes": 4}
    results = train_run(config := make_config(backbone="resnet18", steps=2, **sizes), tmp_path)
    assert results["budget"]["pretrain_steps"] == 0 and results["accuracy"] > 35
    before = new_model(config).snapshot()
    with np.load(tmp_path / "checkpoints" / "meta-0000000002.npz") as after:
        for name in ("backbone/stem/kernel", "backbone/block8/conv2/kernel", "attention/output_kernel"):
            # Adam moves a weight by about its rate in a step.
            assert 0.5e-5 < np.abs(after[f"weights/{name}"] - before[name]).max() < 1e-3


def test_without_a_network_the_message_says_how_to_supply_the_file(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"dinov2-small/resolve/main/model\.safetensors.*`init=FOLDER`"):
        hub_weights("facebook/dinov2-small")


def test_the_other_backbones_weights_are_refused(hub_file):
    with pytest.raises(UserError, match="dinov2-small"):
        Encoder.of(choose_source("dinov2-small", init=hub_file("resnet18")))
