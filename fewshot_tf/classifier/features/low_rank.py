"""LoRA (Hu et al., 2022) on a transformer's later blocks, trained through a cosine classifier."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.layer_statistics import resized
from fewshot_tf.backbones.pretrained.transformer import TransformerBlock
from fewshot_tf.backbones.pretrained.vit import VisionTransformer
from fewshot_tf.classifier.data.pictures import PictureInput, read_in_batches
from fewshot_tf.classifier.features.encoder import Encoder
from pipelines.progress import progress_bar

PARTS, RANK = ("query", "value"), 4
STEPS, BATCH, SAVE_EVERY = 60, 16, 5
RATE, SHARPNESS = 3e-3, 10.0
LEAST_SIDE_KEPT = 0.75


def train_updates(
    tower: VisionTransformer,
    size: int,
    pictures: Sequence[PictureInput],
    labels: np.ndarray,
    outputs: np.ndarray,
    encoder: Encoder,
    key: str,
) -> None:
    """Train LoRA, and add it to the kernels of the later blocks' `PARTS`.

    Args:
        outputs: the frozen tower's, whose class means start the classifier.
        key: where the cache keeps the state. A step depends on its number alone, so it resumes exactly.
    """
    first_tuned = len(tower.blocks) // 2
    later_blocks = list(tower.blocks)[first_tuned:]
    tuned_blocks = [_copy_with_lora(tower, block) for block in later_blocks]
    blocks = [*tower.blocks[:first_tuned], *tuned_blocks]
    layers = [getattr(block, part) for block in tuned_blocks for part in PARTS]

    centre = outputs.mean(axis=0)
    class_means = np.stack([outputs[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    classes = keras.Variable(tf.math.l2_normalize(class_means - centre, axis=1), dtype="float32")
    trained = [matrix for layer in layers for matrix in (layer.lora_kernel_a, layer.lora_kernel_b)]
    trained.append(classes)
    schedule = keras.optimizers.schedules.CosineDecay(RATE, STEPS)
    optimizer = keras.optimizers.Adam(schedule, beta_2=0.99, epsilon=1e-8)
    optimizer.build(trained)

    @tf.function(autograph=False)
    def train_step(pixels: tf.Tensor, boxes: tf.Tensor, truth: tf.Tensor) -> None:
        whole = resized(tf.cast(pixels, tf.float32), size, size)
        views = tf.image.crop_and_resize(whole, boxes, tf.range(BATCH), [size, size])
        sources = [variable.value for variable in trained]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            rows, tokens = tower.tokens(tower.inputs_of(views, encoder.backend.dtype))
            for block in blocks:
                rows = block.step(rows, tokens, encoder.backend.dtype)
            pooled = tf.math.l2_normalize(tower.pooled(rows, tokens), axis=1)
            directions = tf.math.l2_normalize(pooled - centre, axis=1)
            cosines = tf.matmul(directions, tf.math.l2_normalize(classes.value, axis=1), transpose_b=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(truth, SHARPNESS * cosines))
        optimizer.apply(tape.gradient(loss, sources), trained)

    state = [*trained, *optimizer.variables]
    _restore(state, encoder.cache.load(key))
    first_step = int(optimizer.iterations)
    with progress_bar(f"Fine-tuning {tower.model}", STEPS - first_step, "step") as bar:
        for step in range(first_step, STEPS):
            train_step(*_batch(step, pictures, labels, encoder))
            if (step + 1) % SAVE_EVERY == 0:
                encoder.cache.store(key, np.concatenate([np.ravel(variable) for variable in state]))
            bar.update()
    originals = [getattr(block, part) for block in later_blocks for part in PARTS]
    for original, layer in zip(originals, layers, strict=True):
        original.kernel.assign(layer.kernel)


def _copy_with_lora(tower: VisionTransformer, block: TransformerBlock) -> TransformerBlock:
    """A copy, because Keras cannot take LoRA out of a layer again."""
    copy = TransformerBlock(tower.architecture)
    copy.build((None, block.width))
    copy.set_weights(block.get_weights())
    for number, part in enumerate(PARTS):
        seed = tower.blocks.index(block) * len(PARTS) + number
        start = keras.initializers.RandomNormal(stddev=block.width**-0.5, seed=seed)
        getattr(copy, part).enable_lora(RANK, a_initializer=start)
    return copy


def _restore(variables: list[keras.Variable], stored: np.ndarray | None) -> None:
    """From one flat array, if it is of these variables."""
    ends = np.cumsum([math.prod(variable.shape) for variable in variables])
    if stored is None or stored.shape != (ends[-1],):
        return
    for variable, values in zip(variables, np.split(stored, ends[:-1]), strict=True):
        variable.assign(values.reshape(variable.shape).astype(variable.dtype))


def _batch(
    step: int, pictures: Sequence[PictureInput], labels: np.ndarray, encoder: Encoder
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pictures of each class equally often, a random crop of each, and their labels. Half are mirrored."""
    random = np.random.default_rng([1, step])
    chances = 1 / np.bincount(labels)[labels]
    chosen = random.choice(len(labels), BATCH, replace=len(labels) < BATCH, p=chances / chances.sum())
    pixels = []
    for batch in read_in_batches((pictures[place] for place in chosen), encoder.framing):
        pixels += [picture.pixels_or_error() for picture in batch]
    sides = random.uniform(LEAST_SIDE_KEPT, 1, (BATCH, 2))
    corners = random.uniform(0, 1 - sides)
    boxes = np.hstack([corners, corners + sides]).astype(np.float32)
    boxes[::2] = boxes[::2, [0, 3, 2, 1]]
    return np.stack(pixels), boxes, labels[chosen]
