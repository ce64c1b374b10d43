"""Progressive resizing: pre-training starts on small pictures, which are cheap, and ends at full size."""

import itertools

from fewshot_tf.config.settings import RunSettings

# The backbones halve a picture four times, so other sizes would waste their edges.
GROWTH = 16


def pretraining_sizes(config: RunSettings) -> dict[int, int]:
    """Each stage's first step, and its picture size. The stages share the arithmetic equally."""
    sizes = [*range(config.pretrain_size or config.size, config.size - GROWTH + 1, GROWTH), config.size]
    shares = [size**-2 for size in sizes]
    before = itertools.accumulate([0, *shares[:-1]])
    return {
        int(config.pretrain_steps * share / sum(shares)): size
        for share, size in zip(before, sizes, strict=True)
    }
