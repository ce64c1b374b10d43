"""Small episodes, pictures and NumPy basics for tests."""

import io

import numpy as np
from PIL import Image, ImageColor

from pipelines.episode import Episode


def episode_of(support, support_labels, query, way):
    one_hot = (support_labels[..., None] == np.arange(way)).astype("float32")
    masks = [np.ones(part.shape[:3], "float32") for part in (support, query)]
    return Episode(support.astype("float32"), one_hot, masks[0], query.astype("float32"), masks[1])


def feature_episode(seed=0, tasks=2, views=2, way=3, shot=2, query=4, dim=8, spread=1.0):
    """Gaussian classes, and the shuffled queries' labels."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(tasks, 1, way, dim))
    support_labels = np.tile(np.arange(way).repeat(shot), (tasks, views, 1))
    labels = rng.permuted(np.tile(np.arange(way).repeat(query), (tasks, views, 1)), axis=-1)
    support, queries = (
        np.take_along_axis(centres, part[..., None], 2) + spread * rng.normal(size=(*part.shape, dim))
        for part in (support_labels, labels)
    )
    return episode_of(support, support_labels, queries, way), labels.astype("int32")


def randomised(layer, episode=None, scale=0.4):
    """The layer, built, with every weight drawn at random, so that no term hides behind a zero."""
    if episode is not None:
        layer.build(Episode(*(part.shape for part in episode)))
    rng = np.random.default_rng(1)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(size=weight.shape) * scale)
    return layer


def photo(width=400, height=300):
    coarse = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def blotches(colour, seed, size=(48, 40)):
    noise = np.random.default_rng(seed).normal(0, 12, (5, 6, 3))
    coarse = np.uint8(np.clip(0.8 * np.array(ImageColor.getrgb(colour)) + 25 + noise, 0, 255))
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def encoded(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def softmax(values):
    powers = np.exp(values - values.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def squared_distances(points, others):
    return ((points[:, None] - others[None]) ** 2).sum(-1)


def class_means(support, one_hot):
    return np.stack([support[members > 0].mean(0) for members in one_hot.T])


def unit(values):
    return values / np.linalg.norm(values, axis=-1, keepdims=True)
