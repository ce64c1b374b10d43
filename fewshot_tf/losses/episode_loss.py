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
    """

    def __init__(self, weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = weight
