"""The control for MELR's attention block."""

import keras

from fewshot_tf.layers import geometry
from fewshot_tf.layers.adapter import Adapter
from pipelines.episode import Episode


class FeatureNorm(Adapter):
    """Layer normalisation of each item's features, which is all that an untrained `EpisodeAttention` does.

    What attention gains over this is due to attending.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3]])
        >>> fs.layers.FeatureNorm()(episode).query.numpy().round(3).tolist()
        [[[[-1.0, 1.0]]]]
    """

    def build(self, episode_shape: Episode) -> None:
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=self.dtype, name="norm")
        self.norm.build((None, episode_shape.support[-1]))

    def call(self, episode: Episode) -> Episode:
        return geometry.with_items(episode, self.norm)
