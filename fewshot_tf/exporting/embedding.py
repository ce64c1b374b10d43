"""Encoded pictures to features: the part of the graph that every signature shares."""

import math
from collections.abc import Callable

import tensorflow as tf

from fewshot_tf.exporting.decoding.decoder import picture_decoder
from fewshot_tf.exporting.tracing import traced
from fewshot_tf.methods.model import FewShotModel

PIXELS_AT_ONCE = 16 * 224 * 224
PICTURES = tf.TensorSpec([None], tf.string, "pictures")
Embed = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""From encoded pictures `[count]`, and what an error calls each, to features `[count, dim]`."""


def file_embedder(model: FewShotModel, for_head: bool = False) -> Embed:
    """It is traced once, however many signatures call it.

    Args:
        for_head: give `model.encode`'s rows, which its head reads, and not `model.embed`'s vectors.
    """
    rows_of = model.encode if for_head else model.embed
    dim = model.encoded_dim if for_head else model.dim
    # A request goes through the backbone in parts, so that its size does not set the server's memory.
    part = max(1, PIXELS_AT_ONCE // math.prod(model.framing.shape))
    decode = picture_decoder(model.framing)

    def embed(encoded: tf.Tensor, names: tf.Tensor) -> tf.Tensor:
        def embed_part(first: tf.Tensor, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            chosen = slice(first, first + part)
            features = rows_of(decode(encoded[chosen], names[chosen]))
            return first + part, tf.concat([done, features], axis=0)

        return tf.while_loop(
            lambda first, _: first < tf.size(encoded),
            embed_part,
            (0, tf.zeros([0, dim])),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, dim])),
            parallel_iterations=1,
        )[1]

    return traced(embed, [tf.TensorSpec([None], tf.string)] * 2)


def places_in(name: str, strings: tf.Tensor) -> tf.Tensor:
    """For each element of an input, its place as a client would write it, such as `queries[0][2]`."""
    indices = "[" + tf.strings.as_string(tf.where(tf.ones_like(strings, tf.bool))) + "]"
    return tf.reshape(name + tf.strings.reduce_join(indices, axis=1), tf.shape(strings))
