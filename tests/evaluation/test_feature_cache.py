import keras
import numpy as np

import fewshot_tf as fs
from fewshot_tf.evaluation.features import Embedder, EmbeddingGraph, FeatureCache

BRIGHTEST = 255


def clipped(pixels):
    return keras.ops.minimum(pixels, BRIGHTEST)


class Clip(keras.layers.Layer):
    def call(self, pixels):
        return clipped(pixels)


def test_a_users_changed_code_is_embedded_again(demo_records, monkeypatch):
    def features():
        model = fs.FewShotModel(backbone=keras.Sequential([Clip()]), size=28)
        return Embedder(model, demo_records).cached(numbers).read(numbers)

    numbers = np.arange(4)
    before = features()
    with monkeypatch.context() as patch:
        patch.setattr(demo_records, "read", None)  # so they can only come from the cache
        assert np.array_equal(features(), before)
    monkeypatch.setitem(globals(), "BRIGHTEST", 100)
    expected = demo_records.read(numbers).clip(0, 100).mean(axis=(1, 2))
    assert np.allclose(features(), expected) and not np.allclose(before, expected)


def test_our_own_backbone_is_keyed_without_being_run():
    backbone = fs.backbones.Conv4(widths=(16,))
    backbone.build((None, 8, 8, 3))
    graph = EmbeddingGraph(backbone, (8, 8))
    plain = FeatureCache(backbone, graph).folder
    assert FeatureCache(backbone, graph).folder == plain and not graph.is_built
    others = [
        FeatureCache(backbone, graph, precision="bfloat16").folder,
        FeatureCache(backbone, graph, options={"mirror": True}).folder,
        FeatureCache(backbone, EmbeddingGraph(backbone, (8, 16))).folder,
    ]
    backbone.weights[0].assign(backbone.weights[0] + 1)
    assert len({plain, *others, FeatureCache(backbone, graph).folder}) == 5
