"""Ridge regression onto the one-hot labels (Bertinetto et al., ICLR 2019)."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from pipelines.episode import Episode


class Ridge(Head):
    """Ridge regression onto the one-hot labels (Bertinetto et al., 2019), on centred features.

    It is solved in Woodbury's form, Xᵀ(XXᵀ + λI)⁻¹Y, whose matrix is only as large as the support.

    Args:
        temperature: τ, which divides the scores.
        penalty: λ.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Ridge(penalty=0.5)(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(self, temperature: float | None = None, penalty: float = 1.0, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.penalty = penalty

    def scores(self, episode: Episode) -> tf.Tensor:
        episode = self.centred(episode)
        support = episode.support * tf.reduce_sum(episode.support_labels, axis=-1, keepdims=True)
        gram = tf.matmul(support, support, transpose_b=True) + self.penalty * tf.eye(tf.shape(support)[2])
        weights = tf.matmul(support, tf.linalg.solve(gram, episode.support_labels), transpose_a=True)
        return episode.query @ weights
