"""The flags that choose a frozen backbone, which `fit`, `embed`, `suggest` and `label` share."""

import argparse
from typing import Any

from fewshot_tf.classifier import DEFAULT_BACKBONE, PRECISIONS, QUICK_BACKBONE
from fewshot_tf.cli.command import Parser, at_least
from fewshot_tf.cli.import_flag import add_import_flag

OPTIONS = ("backbone", "init", "size", "crop", "tiles", "precision")
BACKBONES_HELP = (
    f"one, or several with commas (default: {DEFAULT_BACKBONE}). {QUICK_BACKBONE} is the quick one, and "
    "siglip2-large the strong one. Also dinov2-base, resnet18, the hub id or folder of a DINOv2, SigLIP or "
    "ViT, a run folder from `train`, or pkg.module:function"
)


def add_backbone_flags(parser: Parser) -> None:
    parser.add_argument("--backbone", metavar="B", help=BACKBONES_HELP)
    add_framing_flags(parser)


def add_framing_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--init", metavar="FOLDER", help="holds the backbone's model.safetensors, in place of the model hub")
    add("--size", type=at_least(1), metavar="PX", help="the side of the input (default: the backbone's own)")
    add(
        "--crop",
        type=float,
        metavar="SHARE",
        help="read only a central square, of this share of the short side",
    )
    add(
        "--tiles",
        type=at_least(1),
        metavar="N",
        help="also read tiles, N along the short side, for small details",
    )
    add(
        "--precision",
        choices=PRECISIONS,
        help="auto, the default, is int8 for transformers unless there is a GPU",
    )
    add_import_flag(parser)


def backbone_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as arguments of `Classifier.fit` and `choose_source`."""
    values = {name: getattr(arguments, name) for name in OPTIONS}
    return {name: value for name, value in values.items() if value is not None}
