"""Encoded pictures to a model's input, inside the graph. It mirrors `Framing.apply`."""

import tensorflow as tf

from pipelines.framing import Framing


def decode_pictures(encoded: tf.Tensor, framing: Framing) -> tf.Tensor:
    """Strings `[count]` to float32 `[count, size, size, 3]`, 0 to 255."""
    spec = tf.TensorSpec([framing.size, framing.size, 3], tf.float32)
    return tf.map_fn(lambda content: _frame(_decode(content), framing), encoded, fn_output_signature=spec)


def _decode(content: tf.Tensor) -> tf.Tensor:
    return tf.cond(
        tf.io.is_jpeg(content),
        lambda: tf.io.decode_jpeg(content, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(content, channels=3, expand_animations=False),
    )


def _frame(picture: tf.Tensor, framing: Framing) -> tf.Tensor:
    extent = tf.cast(tf.shape(picture)[:2], tf.float32)
    is_framed = tf.reduce_all(extent == framing.size)
    side = tf.reduce_min(extent) * tf.where(is_framed, 1.0, framing.crop)
    scale = framing.size / side
    resized = tf.raw_ops.ScaleAndTranslate(
        images=picture[None],
        size=[framing.size, framing.size],
        scale=[scale, scale],
        translation=-(extent - side) / 2 * scale,
        kernel_type="keyscubic",
        antialias=True,
    )
    return tf.ensure_shape(tf.round(tf.clip_by_value(resized[0], 0, 255)), [framing.size, framing.size, 3])
