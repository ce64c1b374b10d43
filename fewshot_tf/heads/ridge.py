"""Linear heads that are solved in closed form: ridge regression, and the heads of `Classifier`."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.heads.linear import WeightedExamples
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


class Whitened(Head):
    """Our head for `Classifier`: cosines to the prototypes, where a class's own variation counts for less.

    Args:
        temperature: τ, which divides the scores.
        penalty: what is added to the variance in every direction, in units of the mean variance.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Whitened(penalty=10.0)(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(self, temperature: float | None = None, penalty: float = 3.0, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.penalty = penalty

    def scores(self, episode: Episode) -> tf.Tensor:
        episode = self.centred(episode)
        examples = WeightedExamples(episode.support, episode.support_labels, tf)
        # In the features' own units, since single shots have no spread to measure in.
        unit = tf.sqrt(self.penalty * examples.spread_within_classes.mean_variance)
        return examples.whitened(self.penalty).scores(episode.query) * unit[..., None, None]


class BalancedRidge(Head):
    """Our "ridge" for `Classifier`: ridge regression with an intercept, in which each class weighs the same.

    Args:
        temperature: τ, which divides the scores.
        penalty: λ, in units of the features' mean variance.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.BalancedRidge(penalty=3.0)(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(self, temperature: float | None = None, penalty: float = 1.0, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.penalty = penalty

    def scores(self, episode: Episode) -> tf.Tensor:
        episode = self.centred(episode)
        examples = WeightedExamples(episode.support, episode.support_labels, tf)
        return examples.ridge(self.penalty).scores(episode.query)
