"""Every backbone that has a name. Reading this table imports no TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

from pipelines.framing import Framing

if TYPE_CHECKING:
    from fewshot_tf.backbones.backbone import Backbone


class Published(NamedTuple):
    """A pretrained backbone's weights on the model hub."""

    repository: str
    revision: str
    megabytes: int
    config: dict[str, Any]
    """Where its `config.json` differs from the family's defaults, so that the weights alone are enough."""
    telltale: tuple[str, list[int]]
    """A tensor's name and shape, by which a copy of the weights is recognised."""


class BackboneEntry(NamedTuple):
    path: str
    """`module:Class`, within this package."""
    arguments: dict[str, Any]
    framing: Framing | None = None
    """What a pretrained backbone expects; None for one that is trained here."""
    published: Published | None = None

    @property
    def pretrained(self) -> bool:
        return self.published is not None

    @property
    def has_seen(self) -> tuple[str, ...]:
        """Benchmarks whose test pictures overlap the backbone's own training data.

        DINOv2's training pictures include ImageNet's, and others chosen for their likeness to CUB's.
        SigLIP's come from the web, where all of these are.
        """
        return ("miniimagenet", "tieredimagenet", "cub") if self.pretrained else ()


_DINOV2 = {"model_type": "dinov2", "image_size": 518}
_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16, "num_hidden_layers": 24}
_POSITIONS = "embeddings.position_embeddings"
_WORDS = "text_model.embeddings.token_embedding.weight"

BACKBONES = {
    "conv4-64": BackboneEntry("conv4:Conv4", {"widths": (64, 64, 64, 64)}),
    "conv4-512": BackboneEntry("conv4:Conv4", {"widths": (96, 128, 256, 512)}),
    "resnet12": BackboneEntry("resnet12:ResNet12", {"widths": (64, 160, 320, 640), "drop_rate": 0.1}),
    "resnet12-narrow": BackboneEntry("resnet12:ResNet12", {"widths": (64, 128, 256, 64), "drop_rate": 0.0}),
    "dinov2-small": BackboneEntry(
        "pretrained.vit:DinoV2",
        {},
        Framing(224),
        Published(
            repository="facebook/dinov2-small",
            revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
            megabytes=88,
            config=_DINOV2 | {"hidden_size": 384, "num_attention_heads": 6},
            telltale=(_POSITIONS, [1, 1370, 384]),
        ),
    ),
    "dinov2-base": BackboneEntry(
        "pretrained.vit:DinoV2",
        {"model": "dinov2-base"},
        Framing(224),
        Published(
            repository="facebook/dinov2-base",
            revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            megabytes=346,
            config=_DINOV2,
            telltale=(_POSITIONS, [1, 1370, 768]),
        ),
    ),
    "siglip2-base": BackboneEntry(
        "pretrained.vit:VisionTransformer",
        {"model": "siglip2-base"},
        Framing(224),
        Published(
            repository="google/siglip2-base-patch16-224",
            revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
            megabytes=1501,
            config={"model_type": "siglip", "text_config": {"vocab_size": 256000}},
            telltale=(_WORDS, [256000, 768]),
        ),
    ),
    "siglip2-large": BackboneEntry(
        "pretrained.vit:VisionTransformer",
        {"model": "siglip2-large"},
        Framing(256),
        Published(
            repository="google/siglip2-large-patch16-256",
            revision="787800c8990e6f058423089178e718139608408c",
            megabytes=3526,
            config={
                "model_type": "siglip",
                "text_config": _LARGE | {"vocab_size": 256000},
                "vision_config": _LARGE | {"image_size": 256},
            },
            telltale=(_WORDS, [256000, 1024]),
        ),
    ),
    "resnet18": BackboneEntry(
        "pretrained.resnet18:ResNet18",
        {},
        Framing(224),
        Published(
            repository="timm/resnet18.a1_in1k",
            revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
            megabytes=47,
            config={},
            telltale=("layer4.1.conv2.weight", [512, 512, 3, 3]),
        ),
    ),
}
PRETRAINED = {name: entry.published for name, entry in BACKBONES.items() if entry.published}


def backbone_entry(name: str) -> BackboneEntry:
    """A listed backbone's entry, or a blank one for a user's own."""
    return BACKBONES.get(name, BackboneEntry(name, {}))


def make_backbone(name: str, ink: bool = False) -> "Backbone":
    """A listed backbone, unbuilt and without its published weights."""
    entry = BACKBONES[name]
    module, _, class_name = entry.path.partition(":")
    backbone_class = getattr(importlib.import_module(f".{module}", __package__), class_name)
    return backbone_class(**entry.arguments, ink=ink, name="backbone")
