"""What a run would cost, from the arithmetic of its convolutions."""

from itertools import pairwise

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.config.config import Config
from fewshot_tf.config.growth import pretraining_sizes

# About what two cores sustain with our kernels, by `benchmarks.step`.
FLOP_PER_HOUR = 340e9 * 3600


def training_flop(backbone: str, size: int) -> int:
    """For one picture: forward, and the two gradients of each convolution. The picture itself needs none."""
    residual, total = backbone.startswith("resnet12"), 0
    for block, (inputs, outputs) in enumerate(pairwise((3, *BACKBONES[backbone].arguments["widths"]))):
        entering, inner = (10 * inputs, 18 * outputs) if residual else (9 * inputs, 0)
        total += 2 * (size >> block) ** 2 * outputs * ((3 if block else 2) * entering + 3 * inner)
    return total


def estimated_hours(config: Config) -> float:
    """Pre-training and meta-training, without validation."""
    sizes = pretraining_sizes(config)
    stages = pairwise([*sizes, config.pretrain_steps])
    flop = sum(
        (stop - first) * config.pretrain_batch * training_flop(config.backbone, sizes[first])
        for first, stop in stages
    )
    shape = config.train_shape
    pictures = config.steps * (config.tasks or 1) * shape.way * shape.pictures_per_class
    return (flop + pictures * training_flop(config.backbone, config.size)) / FLOP_PER_HOUR
