"""The flags that choose a frozen backbone, which `fit`, `embed`, `suggest` and `label` share."""

import argparse
from typing import Any

from fewshot_tf.classifier import DEFAULT_BACKBONE, PRECISIONS
from fewshot_tf.cli.command import Parser, at_least
from fewshot_tf.cli.import_flag import add_import_flag

OPTIONS = ("backbone", "init", "size", "crop", "tiles", "precision")
BACKBONES_HELP = (
    "one, or several with commas. With each are its download, its time beside the default's, and its "
    f"accuracy on four sets of five examples a class. {DEFAULT_BACKBONE}, the default: 1.6 GB, 91%%. "
    "siglip2-large,dinov2-small: 3.6 GB, 3.5 times the time, 91%%, and 4 points more on 81 groceries. "
    "siglip2-base: 1.5 GB, 0.75 of the time, 91%%. dinov2-small, the quick one: 88 MB, a quarter of the time "
    "(more on large photos), 82%%. Also dinov2-base (346 MB, 0.9 of the time), resnet18 (47 MB), the hub id "
    "or folder of a DINOv2, SigLIP or ViT, a run folder from `train`, or pkg.module:function"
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
    add("--precision", choices=PRECISIONS, help="auto, the default, is bfloat16 where that is faster")
    add_import_flag(parser)


def backbone_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as arguments of `Classifier.fit` and `choose_source`."""
    return {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
