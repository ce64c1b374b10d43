"""A transformer's weights in int8, and what makes its activations fit in eight bits."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from fewshot_tf.backbones.pretrained.transformer import normalised
from fewshot_tf.backbones.pretrained.vit import VisionTransformer

LARGEST = 127
SHAPES_ON_CARDS = (6, 40, 300, 2000)
TINY = 1e-12


def rounded_kernel(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers in int8, and a scale for each column, whose product is near the kernel.

    On AVX2, the products with two neighbouring rows are added in 16 bits, where they can saturate. Weights
    of seven bits are the usual cure. It is enough that each pair's sum fits in eight, which loses less.
    """
    pair_sums = kernel[:-1:2] + kernel[1::2]
    reach = np.maximum(np.abs(kernel).max(axis=0), np.abs(pair_sums).max(axis=0, initial=0))
    scales = np.maximum(reach / LARGEST, TINY)
    return np.rint(kernel / scales).astype(np.int8), scales


def balance_channels(tower: VisionTransformer, size: int) -> None:
    """Change the tower's weights, but not what it computes, so that its normalised rows round well.

    A few channels are always far larger than the rest, and would take all of int8's range. As in SmoothQuant
    (Xiao et al., 2023), each is scaled down, and the weights that read it are scaled up. The channels are
    measured on drawn cards, so the result is the same whatever a classifier's examples are.
    """
    cards = np.stack([_card(shapes, size) for shapes in SHAPES_ON_CARDS])
    rows, tokens = tower.tokens(tower.inputs_of(cards, "float32"))
    for block in tower.blocks:
        _balance(block.norm1, [block.query, block.key, block.value], rows)
        rows = block.attend(rows, tokens)
        _balance(block.norm2, [block.expand], rows)
        rows = block.feed_forward(rows)


def _balance(
    norm: keras.layers.LayerNormalization, readers: Sequence[keras.layers.Dense], rows: tf.Tensor
) -> None:
    outputs = normalised(norm, rows).numpy()
    kernels = [reader.kernel.numpy() for reader in readers]
    # Only a bias can take over the channels' means.
    means = outputs.mean(axis=0) * all(reader.use_bias for reader in readers)
    reaches = np.abs(outputs - means).max(axis=0)
    strengths = np.sqrt(np.square(np.hstack(kernels)).mean(axis=1))
    # The floors keep a channel that is quiet on the cards from being magnified.
    reaches = np.maximum(reaches, np.median(reaches)) + TINY
    strengths = np.maximum(strengths, np.median(strengths) / 4) + TINY
    factors = np.sqrt(reaches / strengths)

    norm.gamma.assign(norm.gamma.numpy() / factors)
    norm.beta.assign((norm.beta.numpy() - means) / factors)
    for reader, kernel in zip(readers, kernels, strict=True):
        reader.kernel.assign(kernel * factors[:, None])
        if reader.use_bias:
            reader.bias.assign_add(means @ kernel)


def _card(shapes: int, size: int) -> np.ndarray:
    """Ever smaller shapes on top of each other, softened and with grain, which resembles a photo."""
    random = np.random.default_rng(shapes)
    side = size * 2 // 3
    card = Image.new("RGB", (side, side), "grey")
    pen = ImageDraw.Draw(card)
    for number in range(1, shapes):
        centre = random.uniform(0, side, 2)
        radii = random.uniform(0.15, 0.55, 2) * side / number**0.5
        colour = np.clip(random.uniform(20, 235) + random.normal(0, 35, 3), 0, 255).astype(int)
        draw = pen.ellipse if number % 2 else pen.rectangle
        draw([*(centre - radii), *(centre + radii)], tuple(colour.tolist()))
    softened = np.asarray(card.resize((size, size), Image.Resampling.BICUBIC))
    return np.clip(softened + random.normal(0, 4, softened.shape), 0, 255).astype(np.float32)
