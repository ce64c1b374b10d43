"""What all extra losses share."""

from typing import Any

from fewshot_tf.layers.part import Part


class EpisodeLoss(Part):
    """A loss for each task, `[tasks]`. Subclasses write `call(episode, labels)`.

    `episode` is what the head saw, and `labels` are the queries', `[tasks, views, queries]`. `call` also
    receives any of these that it names: `logits`, `head`, `adapters`, `adapter_inputs` (an `Episode` for
    each adapter), `training` and `seed`.

    Args:
        weight: multiplies it in the total loss. It is logged without.

    Examples:
        >>> class ShortFeatures(fs.losses.EpisodeLoss):
        ...     def call(self, episode, labels):
        ...         return keras.ops.mean(episode.query**2, axis=(1, 2, 3))
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> ShortFeatures(weight=0.01)(episode, np.array([[[1, 0]]])).numpy().tolist()
        [5.0]
    """

    def __init__(self, weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = weight
