"""How each place of a map relates to its neighbours."""

from typing import Any

import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.adapter import Adapter
from fewshot_tf.layers.conv_norm import ConvNorm
from pipelines.episode import Episode

WINDOW = 5


class SelfCorrelation(Adapter):
    """RENet's SCR (Kang et al., 2021, Eq. 1–2): a place's products with its 5×5 neighbours are added to it.

    The last convolution's scale starts at zero, so that an untrained block adds nothing to good maps.

    Args:
        filters: of the convolutions that reduce the products.

    Examples:
        >>> maps = np.random.rand(2, 5, 5, 8)
        >>> fs.layers.SelfCorrelation()(fs.Episode.from_arrays(maps, ["a", "b"], maps)).query.shape
        TensorShape([1, 1, 2, 5, 5, 8])
    """

    reads = "maps"

    def __init__(self, filters: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.blocks = [
            ConvNorm(filters, side, padded=False, name=f"block{n}") for n, side in enumerate((1, 3, 3), 1)
        ]

    def build(self, episode_shape: Episode) -> None:
        self.widen = ConvNorm(episode_shape.support[-1], 1, name="widen")
        self.widen.build((None, None, None, self.blocks[-1].filters))
        self.widen.gamma.assign(tf.zeros(self.widen.filters))

    def call(self, episode: Episode, training: bool = False) -> Episode:
        return geometry.with_items(episode, lambda maps: tf.nn.relu(maps + self._relations(maps, training)))

    def _relations(self, maps: tf.Tensor, training: bool) -> tf.Tensor:
        _, rows, columns, channels = maps.shape
        units = tf.math.l2_normalize(tf.nn.relu(maps), axis=-1)
        padded = tf.pad(units, [[0, 0], [WINDOW // 2] * 2, [WINDOW // 2] * 2, [0, 0]])
        down, across = (tf.range(side)[:, None] + tf.range(WINDOW) for side in (rows, columns))
        windows = tf.transpose(tf.gather(tf.gather(padded, across, axis=2), down, axis=1), [0, 1, 3, 2, 4, 5])
        products = tf.reshape(windows * units[:, :, :, None, None], [-1, WINDOW, WINDOW, channels])  # Eq. 1
        for block in self.blocks:
            products = tf.nn.relu(block(products, training=training))
        return self.widen(tf.reshape(products, [-1, rows, columns, products.shape[-1]]), training=training)
