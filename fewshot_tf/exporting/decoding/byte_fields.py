"""Reading a file's fields inside the graph. Past the file's end there are zeros, never an error."""

import tensorflow as tf


def cut(content: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Up to `length` bytes of a string; a negative length takes the rest."""
    return tf.strings.substr(content, tf.clip_by_value(start, 0, tf.strings.length(content)), length)


def byte_values(content: tf.Tensor, start: tf.Tensor | int, length: int) -> tf.Tensor:
    """int32 `[length]`."""
    return tf.cast(tf.io.decode_raw(cut(content, start, length), tf.uint8, fixed_length=length), tf.int32)


def after(content: tf.Tensor, marker: bytes) -> tf.Tensor:
    """The pieces that follow each occurrence of a marker, and then one empty piece."""
    pieces = tf.raw_ops.StringSplitV2(input=content[None], sep=marker).values
    return tf.concat([pieces[1:], [""]], axis=0)


def before(content: tf.Tensor, marker: bytes) -> tf.Tensor:
    """All that precedes a marker's first occurrence."""
    return tf.raw_ops.StringSplitV2(input=content[None], sep=marker, maxsplit=1).values[0]
