import keras
import numpy as np
import pytest

import fewshot_tf as fs
from fewshot_tf.classifier.representation import Representation
from tests.synthetic import class_means, feature_episode, randomised, unit


@pytest.mark.parametrize(
    ("keys", "targets"), [("support", "all"), ("prototypes", "prototypes"), ("prototypes", "query")]
)
def test_a_runs_attention_has_the_keys_and_targets_that_it_was_trained_with(keys, targets):
    episode, _ = feature_episode(tasks=1, views=1, dim=3)
    attention = fs.layers.EpisodeAttention(keys=keys, targets=targets, block="printed")
    model = fs.FewShotModel(backbone=keras.layers.Identity(), adapters=[attention], size=1)
    adapted = randomised(attention)(episode)
    known = episode.support_labels[0, 0]
    representation = Representation(model, episode.support[0, 0], known.argmax(axis=1))

    def centre(is_target):
        blank = episode._replace(query=np.zeros_like(episode.query))
        whole = fs.layers.EpisodeAttention(keys=keys, targets="query", block="printed")
        return randomised(whole, episode)(blank).query[0, 0, 0].numpy() * is_target

    queries = adapted.query[0, 0] - centre(targets != "prototypes")
    np.testing.assert_allclose(representation.of_pictures(episode.query[0, 0]), unit(queries), atol=1e-4)
    supports = np.asarray(adapted.support[0, 0]) - centre(targets != "query")
    if targets == "prototypes":  # each example moves as its prototype does
        supports = episode.support[0, 0] + known @ (supports - class_means(episode.support[0, 0], known))
    np.testing.assert_allclose(representation.of_examples(), unit(supports), atol=1e-4)
