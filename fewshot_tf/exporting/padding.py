"""Recognising what TF Serving adds to a request's rows so that they fit a batch.

It lengthens every row of a request with the first element of that request's whole tensor, and then joins
the requests along axis 0, unmarked (`batching_util.cc`). So a padded request is a row that ends in copies
of its own first item, and then any further rows, which end in as many copies of that item.
"""

from typing import NamedTuple

import tensorflow as tf


class Padding(NamedTuple):
    """Masks `[tasks, items]`."""

    repeated: tf.Tensor
    """Copies of a row's own first item at its end, whether the server or the client put them there."""
    borrowed: tf.Tensor
    """Copies of the first item of the request's first task, at the end of its other tasks."""

    @property
    def either(self) -> tf.Tensor:
        return self.repeated | self.borrowed


def server_padding(pictures: tf.Tensor, labels: tf.Tensor | None = None) -> Padding:
    """For strings `[tasks, items]`. An item is a picture with its label, if it has one."""
    items = _numbered(pictures)
    if labels is not None:
        items = items * tf.size(labels, tf.int64) + _numbered(labels)
    first = items[:, 0]
    last = items[:, -1]
    tail = tf.reduce_sum(tf.cast(_at_end(items == last[:, None]), tf.int32), axis=1)
    is_leader = (last == first) & (tail > 0)
    rows = tf.range(tf.size(last))
    starts_group = is_leader | (last != tf.roll(last, 1, 0)) | (rows == 0)
    leader = tf.gather(tf.where(starts_group)[:, 0], tf.cumsum(tf.cast(starts_group, tf.int32)) - 1)
    added = tf.gather(tail, leader)
    follows = tf.gather(is_leader, leader) & ~is_leader & (tail >= added)
    # Padding needs a longer request beside it, so if every row looks padded, none is.
    count = tf.where(follows & ~tf.reduce_all(follows | is_leader), added, 0)
    borrowed = tf.range(tf.shape(items)[1], 0, -1) <= count[:, None]
    is_copy = items == first[:, None]
    repeated = is_copy & _at_end(is_copy | borrowed | (pictures == ""))
    return Padding(repeated, borrowed)


def _numbered(strings: tf.Tensor) -> tf.Tensor:
    """The same number for the same string."""
    return tf.reshape(tf.unique(tf.reshape(strings, [-1]), tf.int64).idx, tf.shape(strings))


def _at_end(holds: tf.Tensor) -> tf.Tensor:
    """Where it holds from there to the row's end; never a row's first place."""
    failures = tf.cumsum(tf.cast(~holds, tf.int32), axis=1, reverse=True)
    return (failures == 0) & (tf.range(tf.shape(holds)[1]) > 0)
