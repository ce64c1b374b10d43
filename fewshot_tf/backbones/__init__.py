"""Backbones, which turn pictures into maps. Listing them imports no TensorFlow."""

from typing import TYPE_CHECKING, Any, NamedTuple

from fewshot_tf.lazy import lazy_names
from pipelines.framing import Framing

if TYPE_CHECKING:
    from fewshot_tf.backbones.backbone import Backbone


class BackboneEntry(NamedTuple):
    path: str
    arguments: dict[str, Any]
    framing: Framing | None = None
    """What a pretrained backbone expects; None for one that is trained here."""
    has_seen: tuple[str, ...] = ()
    """Benchmarks whose test pictures overlap a pretrained backbone's own training data."""

    @property
    def pretrained(self) -> bool:
        return self.framing is not None


# DINOv2's training pictures include ImageNet's, and others chosen for their likeness to CUB's.
# SigLIP's come from the web, where all of these are.
_IMAGENET = ("miniimagenet", "tieredimagenet", "cub")

BACKBONES = {
    "conv4-64": BackboneEntry("conv4:Conv4", {"widths": (64, 64, 64, 64)}),
    "conv4-512": BackboneEntry("conv4:Conv4", {"widths": (96, 128, 256, 512)}),
    "resnet12": BackboneEntry("resnet12:ResNet12", {"widths": (64, 160, 320, 640), "drop_rate": 0.1}),
    "resnet12-narrow": BackboneEntry("resnet12:ResNet12", {"widths": (64, 128, 256, 64), "drop_rate": 0.0}),
    "dinov2-small": BackboneEntry("pretrained.vit:DinoV2", {}, Framing(224), _IMAGENET),
    "dinov2-base": BackboneEntry("pretrained.vit:DinoV2", {"model": "dinov2-base"}, Framing(224), _IMAGENET),
    "siglip2-base": BackboneEntry(
        "pretrained.vit:VisionTransformer", {"model": "siglip2-base"}, Framing(224), _IMAGENET
    ),
    "siglip2-large": BackboneEntry(
        "pretrained.vit:VisionTransformer", {"model": "siglip2-large"}, Framing(256), _IMAGENET
    ),
    "resnet18": BackboneEntry("pretrained.resnet18:ResNet18", {}, Framing(224), _IMAGENET),
}

_HOMES = {"Backbone": ".backbone"} | {
    entry.path.partition(":")[2]: "." + entry.path.partition(":")[0] for entry in BACKBONES.values()
}
__all__ = sorted(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)


def backbone_entry(name: str) -> BackboneEntry:
    """A listed backbone's entry, or a blank one for a user's own."""
    return BACKBONES.get(name, BackboneEntry(name, {}))


def make_backbone(name: str, ink: bool = False) -> "Backbone":
    entry = BACKBONES[name]
    return __getattr__(entry.path.partition(":")[2])(**entry.arguments, ink=ink, name="backbone")
