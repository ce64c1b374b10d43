"""The flags that choose a frozen backbone, which `fit`, `embed`, `suggest` and `label` share."""

import argparse
from typing import Any

from fewshot_tf.classifier.source import DEFAULT_BACKBONE
from fewshot_tf.cli.command import Parser, at_least
from fewshot_tf.cli.import_flag import add_import_flag

OPTIONS = ("backbone", "init", "size", "crop")


def add_backbone_flags(parser: Parser) -> None:
    parser.add_argument(
        "--backbone",
        metavar="B",
        help=f"{DEFAULT_BACKBONE} (the default), resnet18 (faster), a run folder from `train`, or "
        "pkg.module:function",
    )
    add_framing_flags(parser)


def add_framing_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--init", metavar="FOLDER", help="holds the backbone's model.safetensors, in place of the model hub")
    add("--size", type=at_least(1), metavar="PX", help="the side of the input (default: by the photos' size)")
    add("--crop", type=float, metavar="SHARE", help="the share of a photo's short side that is kept")
    add_import_flag(parser)


def backbone_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as arguments of `Classifier.fit` and `choose_source`."""
    return {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
