import keras
import numpy as np
import pytest

import fewshot_tf as fs
from fewshot_tf.classifier import Encoder
from fewshot_tf.classifier.features.keras_backend import RunStatistics
from tests.synthetic import class_means, feature_episode, randomised, unit


@pytest.mark.parametrize(
    ("keys", "targets", "block"),
    [
        ("support", "all", "feat"),
        ("support", "support", "printed"),
        ("prototypes", "prototypes", "feat"),
        ("prototypes", "query", "printed"),
    ],
)
def test_a_runs_attention_has_the_keys_and_targets_that_it_was_trained_with(keys, targets, block):
    episode, _ = feature_episode(tasks=1, views=1, dim=3)
    attention = fs.layers.EpisodeAttention(keys=keys, targets=targets, block=block)
    model = fs.FewShotModel(backbone=keras.layers.Identity(), adapters=[attention], size=1)
    adapted = randomised(attention)(episode)
    known = episode.support_labels[0, 0]
    examples = episode.support[0, 0], known.argmax(axis=1)
    adapter = Encoder.around(RunStatistics(model), model.framing, "float32").layout.adapter.with_support(
        *examples
    )

    def centre(is_target):
        blank = episode._replace(query=np.zeros_like(episode.query))
        whole = fs.layers.EpisodeAttention(keys=keys, targets="query", block=block)
        return randomised(whole, episode)(blank).query[0, 0, 0].numpy() * is_target

    queries = adapted.query[0, 0] - centre(targets in ("all", "query"))
    np.testing.assert_allclose(adapter.of_pictures(episode.query[0, 0]), unit(queries), atol=1e-4)
    supports = np.asarray(adapted.support[0, 0]) - centre(targets != "query")
    if targets == "prototypes":  # each example moves as its prototype does
        supports = episode.support[0, 0] + known @ (supports - class_means(episode.support[0, 0], known))
    np.testing.assert_allclose(adapter.of_examples(*examples), unit(supports), atol=1e-4)
