"""Augmentation of a whole batch at once, as a pure function of a seed."""

import tensorflow as tf

JITTER = 0.4
LUMA = (0.299, 0.587, 0.114)
# The share of the area that a crop keeps. Above 1 it takes in white paper, which suits drawings.
CROP_AREAS = {"shift": (0.8, 1.25), "crop": (0.6, 1.0), "strong": (0.2, 1.0)}


def augment(pictures: tf.Tensor, kind: str, seed: tf.Tensor, size: int = 0) -> tf.Tensor:
    """Augment `[..., side, side, 3]` pictures, 0 to 255, by one of the kinds that `AUGMENTATIONS` names.

    `size` gives the result another side. For "paper" the pictures come cropped already, by `RandomCrops`.
    """
    side = pictures.shape[-2]
    size = size or side
    if kind == "none" and size == side:
        return pictures
    batch = tf.reshape(pictures, [-1, side, side, 3])
    count = batch.shape[0] or tf.shape(batch)[0]
    chances = tf.unstack(tf.random.stateless_uniform([8, count], seed), 8)
    if kind in ("flip", "paper"):
        both = tf.concat([batch, tf.reverse(batch, [2])], axis=0)
        batch = tf.gather(both, tf.range(count) + count * tf.cast(chances[0] < 0.5, tf.int32))
    if kind in CROP_AREAS:
        boxes = _boxes(kind, *chances[:5])
        batch = tf.image.crop_and_resize(batch, boxes, tf.range(count), [size, size], extrapolation_value=255)
    elif size != side:
        batch = tf.image.resize(batch, [size, size], antialias=True)
    if kind in ("strong", "paper"):
        batch = _jitter(batch, *(1 + JITTER * (2 * c[:, None, None] - 1) for c in chances[5:]))
    batch = tf.reshape(batch, tf.concat([tf.shape(pictures)[:-3], [size, size, 3]], axis=0))
    return tf.ensure_shape(batch, [*pictures.shape[:-3], size, size, 3])


def _boxes(
    kind: str, area: tf.Tensor, aspect: tf.Tensor, down: tf.Tensor, across: tf.Tensor, flip: tf.Tensor
) -> tf.Tensor:
    low, high = CROP_AREAS[kind]
    side, stretch = tf.sqrt(low + (high - low) * area), (4 / 3) ** (aspect - 0.5)
    height, width = side / stretch, side * stretch
    if kind == "shift":  # never mirrored: that would make another character
        top, left = (1 - height) / 2 + (down - 0.5) / 7, (1 - width) / 2 + (across - 0.5) / 7
        return tf.stack([top, left, top + height, left + width], axis=-1)
    height, width = tf.minimum(height, 1.0), tf.minimum(width, 1.0)
    top, left = down * (1 - height), across * (1 - width)
    start, end = tf.where(flip < 0.5, left + width, left), tf.where(flip < 0.5, left, left + width)
    # A box that touches the edge could round past it and sample the white outside.
    return tf.clip_by_value(tf.stack([top, start, top + height, end], axis=-1), 1e-5, 1 - 1e-5)


def _jitter(batch: tf.Tensor, brightness: tf.Tensor, contrast: tf.Tensor, saturation: tf.Tensor) -> tf.Tensor:
    """The three colour changes as one affine map a picture, which passes over the pixels once."""
    pixels = tf.reshape(tf.cast(batch, tf.float32), [-1, batch.shape[1] * batch.shape[2], 3])
    to_grey = tf.constant(LUMA)[:, None]
    matrix = brightness * contrast * (saturation * tf.eye(3) + (1 - saturation) * to_grey)
    mean_grey = tf.reduce_mean(tf.linalg.matvec(pixels, LUMA), axis=1)[:, None, None]
    return tf.clip_by_value(pixels @ matrix + brightness * (1 - contrast) * mean_grey, 0, 255)
