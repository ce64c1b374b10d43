"""Matching networks (Vinyals et al., 2016), without the LSTMs that would need training."""

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Matching(Head):
    """Matching networks (Vinyals et al., 2016): the support's labels, weighted by a softmax over cosines.

    Args:
        temperature: τ, which divides the scores.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Matching()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def scores(self, episode: Episode) -> tf.Tensor:
        episode = self.centred(episode)
        cosines = tf.matmul(episode.query, episode.support, transpose_b=True)
        is_labelled = tf.reduce_sum(episode.support_labels, axis=-1)[..., None, :]
        attention = tf.nn.softmax(geometry.masked(cosines / self.temperature, is_labelled))
        return self.temperature * tf.math.log(attention @ episode.support_labels + 1e-12)
