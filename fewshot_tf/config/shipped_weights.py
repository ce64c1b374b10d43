"""Our own pre-trained backbones, which `init` takes by name."""

from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.errors import UserError


class ShippedWeights(NamedTuple):
    benchmark: str
    """Its training classes are all that they have seen."""
    terms: str


_MINIIMAGENET = ShippedWeights(
    "miniimagenet",
    "ImageNet's pictures (Russakovsky et al., 2015), which are for non-commercial research and teaching",
)
WEIGHTS = {
    "conv4-64-miniimagenet": _MINIIMAGENET,
    "conv4-64-miniimagenet-long": _MINIIMAGENET,
    "conv4-64-cub": ShippedWeights(
        "cub",
        "CUB-200-2011's pictures (Wah et al., 2011), which are for non-commercial research and teaching",
    ),
    "conv4-64-cifarfs": ShippedWeights(
        "cifarfs", "CIFAR-100's pictures (Krizhevsky, 2009), which state no licence and ask to be cited"
    ),
}
# Chosen on validation classes. A short schedule cannot mend what a faster rate undoes in the backbone.
RATES_AFTER_MUON: dict[str, Any] = {"learning_rate": 3e-4, "adapter_rate_factor": 7.0}
META_TRAINING = RATES_AFTER_MUON | {"pooling": "average", "steps": 400, "validate_every": 200}


def spelt_init(init: str) -> str:
    """A shipped name, unless a file or a folder here is so called; or else an absolute path."""
    path = Path(init).expanduser()
    return init.lower() if init.lower() in WEIGHTS and not path.exists() else str(path.resolve())


def init_path(init: str) -> Path:
    if init in WEIGHTS and not Path(init).exists():
        return Path(str(resources.files("fewshot_tf") / "weights" / f"{init}.keras"))
    return Path(init)


def refuse_missing_init(init: str) -> None:
    if init and not init_path(init).exists():
        raise UserError(
            f"There is no {init}. Check the path after `init`, or name one of {', '.join(WEIGHTS)}."
        )
