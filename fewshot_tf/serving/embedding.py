"""Encoded pictures to features: the part of the graph that every signature shares."""

from collections.abc import Callable

import tensorflow as tf

from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.serving.decoding import decode_pictures

PIXELS_AT_ONCE = 16 * 224 * 224
PICTURES = tf.TensorSpec([None], tf.string, "pictures")
Embed = Callable[[tf.Tensor], tf.Tensor]


def encoded_embedder(model: FewShotModel) -> Embed:
    """A function from strings `[count]` to `[count, dim]`, traced once however many signatures call it."""
    # A request goes through the backbone in parts, so that its size does not set the server's memory.
    part = max(1, PIXELS_AT_ONCE // model.framing.size**2)

    def embed_part(first: tf.Tensor, done: tf.Tensor, encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = model.embed(decode_pictures(encoded[first : first + part], model.framing))
        return first + part, tf.concat([done, features], axis=0)

    def embed(encoded: tf.Tensor) -> tf.Tensor:
        return tf.while_loop(
            lambda first, _: first < tf.size(encoded),
            lambda first, done: embed_part(first, done, encoded),
            (0, tf.zeros([0, model.dim])),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, model.dim])),
            parallel_iterations=1,
        )[1]

    return tf.function(embed, input_signature=[PICTURES], autograph=False)
