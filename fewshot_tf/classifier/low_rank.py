"""LoRA (Hu et al., 2022) on a transformer's later blocks, trained through a cosine classifier."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.layer_statistics import resized
from fewshot_tf.backbones.pretrained.vit import VisionTransformer
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.inputs import Named, read_in_batches
from fewshot_tf.classifier.kernel_ridge import members
from pipelines.pictures import UnreadablePicture
from pipelines.progress import progress_bar

PARTS, RANK = ("query", "value"), 4
STEPS, BATCH, SAVE_EVERY = 60, 16, 5
RATE, DECAYS, SHARPNESS = 3e-3, (0.9, 0.99), 10.0
LEAST_SIDE_KEPT = 0.75


def train_updates(
    tower: VisionTransformer,
    size: int,
    pictures: Sequence[Named],
    labels: np.ndarray,
    outputs: np.ndarray,
    encoder: Encoder,
    key: str,
) -> np.ndarray:
    """`[blocks, parts, 2, width, rank]`, for the later half of the blocks.

    Args:
        outputs: the frozen tower's, whose class means start the classifier.
        key: where the cache keeps the state. A step depends on its number alone, so it resumes exactly.
    """
    width, count = tower.architecture.width, math.ceil(len(tower.blocks) / 2)
    start = np.random.default_rng(0).normal(0, width**-0.5, (count, len(PARTS), 2, width, RANK))
    start[:, :, 1] = 0
    centre = outputs.mean(axis=0)
    means = members(labels, np.ones(len(labels))) @ (outputs - centre)
    means /= np.linalg.norm(means, axis=1, keepdims=True).clip(1e-9)

    @tf.function(autograph=False)
    def gradient(values: tf.Tensor, pixels: tf.Tensor, boxes: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
        views = tf.image.crop_and_resize(
            resized(tf.cast(pixels, tf.float32), size, size), boxes, tf.range(BATCH), [size] * 2
        )
        rows, tokens = tower.tokens(tower.inputs_of(views, encoder.precision))
        for block in tower.blocks[: len(tower.blocks) - count]:
            rows = block.step(rows, tokens, encoder.precision)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(values)
            for block, own in zip(
                tower.blocks[-count:], tf.unstack(tf.reshape(values[: start.size], start.shape)), strict=True
            ):
                updates = {part: (own[n, 0], tf.transpose(own[n, 1])) for n, part in enumerate(PARTS)}
                rows = block.step(rows, tokens, encoder.precision, updates=updates)
            unit = tf.math.l2_normalize(tf.math.l2_normalize(tower.pooled(rows, tokens), 1) - centre, 1)
            classes = tf.math.l2_normalize(tf.reshape(values[start.size :], means.shape), 1)
            logits = SHARPNESS * tf.matmul(unit, classes, transpose_b=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(truth, logits))
        return tape.gradient(loss, values)

    # Adam's state in one array: the values, their two moments, and the step.
    state = np.zeros((4, start.size + means.size), np.float32)
    state[0] = np.r_[start.ravel(), means.ravel()]
    if (stored := encoder.cache.load(key)) is not None and stored.shape == state.shape:
        state = stored
    with progress_bar(f"Fine-tuning {tower.model}", STEPS - int(state[3, 0]), "step") as bar:
        for step in range(int(state[3, 0]), STEPS):
            _adam_step(state, gradient(state[0], *_batch(step, pictures, labels, encoder)).numpy())
            if (step + 1) % SAVE_EVERY == 0:
                encoder.cache.store(key, state)
            bar.update()
    return state[0, : start.size].reshape(start.shape)


def add_updates(tower: VisionTransformer, updates: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """Add them to the kernels, which are returned with their earlier values."""
    originals = []
    for block, own in zip(tower.blocks[-len(updates) :], updates, strict=True):
        for part, (down, up) in zip(PARTS, own, strict=True):
            originals.append((kernel := getattr(block, part).kernel, kernel.numpy()))
            kernel.assign_add(down @ up.T)
    return originals


def _batch(
    step: int, pictures: Sequence[Named], labels: np.ndarray, encoder: Encoder
) -> tuple[np.ndarray, ...]:
    """Pictures of each class equally often, a random crop of each, and their labels. Half are mirrored."""
    random, chances = np.random.default_rng([1, step]), 1 / np.bincount(labels)[labels]
    chosen = random.choice(len(labels), BATCH, len(labels) < BATCH, chances / chances.sum())
    reads = [
        read for batch in read_in_batches((pictures[n] for n in chosen), encoder.framing) for read in batch
    ]
    if changed := next((read for read in reads if read.fault), None):
        raise UnreadablePicture(changed.name, str(changed.fault))
    sides = random.uniform(LEAST_SIDE_KEPT, 1, (BATCH, 2))
    corners = random.uniform(0, 1 - sides)
    boxes = np.hstack([corners, corners + sides]).astype(np.float32)
    boxes[::2] = boxes[::2, [0, 3, 2, 1]]
    return np.stack([read.pixels for read in reads]), boxes, labels[chosen]  # type: ignore[misc]


def _adam_step(state: np.ndarray, gradient: np.ndarray) -> None:
    values, mean, square, steps = state
    rate = RATE * (1 + math.cos(math.pi * steps[0] / STEPS)) / 2
    steps += 1
    mean += (1 - DECAYS[0]) * (gradient - mean)
    square += (1 - DECAYS[1]) * (gradient**2 - square)
    values -= rate * mean / (1 - DECAYS[0] ** steps) / (np.sqrt(square / (1 - DECAYS[1] ** steps)) + 1e-8)
