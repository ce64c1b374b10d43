import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf.layers.attention import EpisodeAttention
from fewshot_tf.losses.contrastive import Contrastive
from tests.synthetic import class_means, feature_episode, randomised, softmax, squared_distances


def ceam(layer, targets, keys):
    """MELR Eq. 2–5, then FEAT's output layer and normalisation where the block has them."""
    w_q, w_k, w_v = (kernel.numpy() for kernel in (layer.query_kernel, layer.key_kernel, layer.value_kernel))
    update = softmax((targets @ w_q) @ (keys @ w_k).T / np.sqrt(len(w_q))) @ (keys @ w_v)
    if layer.block == "printed":
        return targets + update
    summed = targets + update @ layer.output_kernel.numpy() + layer.output_bias.numpy()
    normal = (summed - summed.mean(-1, keepdims=True)) / np.sqrt(summed.var(-1, keepdims=True) + 1e-5)
    return normal * layer.norm.gamma.numpy() + layer.norm.beta.numpy()


def part(episode, kind, view, task=1):
    support, query = np.asarray(episode.support)[task, view], np.asarray(episode.query)[task, view]
    prototypes = class_means(support, np.asarray(episode.support_labels)[task, view])
    return {"support": support, "query": query, "all": np.vstack([support, query]), "prototypes": prototypes}[
        kind
    ]


@pytest.mark.parametrize("block", ["printed", "feat"])
@pytest.mark.parametrize("keys", ["support", "prototypes", "all"])
@pytest.mark.parametrize("targets", ["all", "query", "support", "prototypes"])
def test_each_view_attends_to_the_other(block, keys, targets):
    episode, _ = feature_episode()
    layer = randomised(EpisodeAttention(keys=keys, targets=targets, block=block), episode)
    adapted, weights = layer(episode), layer.attention_weights(episode)
    for view in (0, 1):
        expected = ceam(layer, part(episode, targets, view), part(episode, keys, 1 - view))
        np.testing.assert_allclose(part(adapted, targets, view), expected, atol=1e-5)
    if untouched := {"query": "support", "support": "query", "prototypes": "query"}.get(targets):
        np.testing.assert_array_equal(part(adapted, untouched, 0), part(episode, untouched, 0))
    np.testing.assert_allclose(np.sum(weights, -1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("views", "options", "keys"),
    [
        (1, {}, "support"),
        (2, {"across_views": False}, "support"),
        (1, {"keys": "all"}, "all"),
        (1, {"keys": "all-in-training"}, "support"),
    ],
    ids=["test time", "Eq. 14", "Eq. 17", "All→All at test time"],
)
def test_a_view_attends_to_itself(views, options, keys):
    episode, _ = feature_episode(views=views)
    layer = randomised(EpisodeAttention(**options), episode)
    expected = ceam(layer, part(episode, "all", 0), part(episode, keys, 0))
    np.testing.assert_allclose(part(layer(episode), "all", 0), expected, atol=1e-5)


@pytest.mark.parametrize("views", [3, 4])
@pytest.mark.parametrize("merge", ["mean", "concat"], ids=["Eq. 15", "Eq. 16"])
def test_more_than_two_views(views, merge):
    episode, _ = feature_episode(views=views)
    layer = randomised(EpisodeAttention(merge=merge), episode)
    for view in range(views):
        others = [part(episode, "support", other) for other in range(views) if other != view]
        key_sets = others if merge == "mean" else [np.vstack(others)]
        expected = np.mean([ceam(layer, part(episode, "all", view), keys) for keys in key_sets], axis=0)
        np.testing.assert_allclose(part(layer(episode), "all", view), expected, atol=1e-5)


def test_dropout_follows_the_seed():
    episode, _ = feature_episode()
    layer = randomised(EpisodeAttention(), episode)
    first, again, other = (layer(episode, training=True, seed=tf.constant([0, n])).query for n in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_feats_contrastive_loss():
    episode, labels = feature_episode(views=1)
    layer = randomised(EpisodeAttention(), episode)
    items = part(episode, "all", 0)
    classes = np.concatenate([episode.support_labels[1, 0].argmax(-1), labels[1, 0]])
    centres = np.stack([ceam(layer, items[classes == c], items[classes == c]).mean(0) for c in range(3)])
    expected = -np.log(softmax(-squared_distances(items, centres) / 4)[range(len(items)), classes]).mean()
    loss = Contrastive(temperature=4.0)(episode, labels, adapters=[layer], adapter_inputs=[episode])
    assert float(loss[1]) == pytest.approx(expected, abs=1e-5)
