"""Write pictures' features as an .npz file: the arrays `features` and `paths`, and `labels` if there are any.

A file that cannot be read is reported and left out.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewshot_tf.classifier import (
    Classifier,
    Encoder,
    LabelledPicture,
    PictureInput,
    choose_source,
    is_classifier,
    list_examples,
    read_in_batches,
)
from fewshot_tf.cli.backbone_flags import add_framing_flags, backbone_options
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.outputs import Output, add_overwrite_flag, check_outputs, user_path
from fewshot_tf.cli.terminal import printable
from pipelines.errors import UserError, some_of
from pipelines.outputs import output_file
from pipelines.progress import log, progress_bar
from pipelines.sources.archive import is_archive
from pipelines.sources.tables.sheets import TABLE_ENDINGS
from pipelines.walk import picture_names, portable

__all__ = ["main"]

EMBEDDINGS_FORMAT = 1
FEATURE_FILE = "file of features"


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("embed", __doc__)
    add = parser.add_argument
    add(
        "backbone",
        metavar="MODEL_OR_BACKBONE",
        help="a classifier's folder, or what `fit` takes as --backbone",
    )
    add(
        "paths", metavar="PATH", type=user_path, nargs="+", help="pictures, folders, tables of labels or zips"
    )
    add("--out", metavar="FILE.npz", type=user_path, required=True)
    add_framing_flags(parser)
    add_overwrite_flag(parser)
    return run_command(parser, _embed, argv)


def _embed(arguments: argparse.Namespace) -> None:
    if not (listed := [one for path in arguments.paths for one in _listed(path)]):
        raise UserError(f"There are no pictures in {some_of([*map(str, arguments.paths)], 3)}. Name others.")
    inputs = [*arguments.paths, *(one.picture.content for one in listed)]
    check_outputs([Output("--out", arguments.out, FEATURE_FILE)], arguments.overwrite, inputs)
    encoder = _encoder(backbone_options(arguments), [one.picture for one in listed])
    features, kept = _features(encoder, listed)
    arrays: dict[str, Any] = {"features": features, "paths": [portable(one.picture.name) for one in kept]}
    if labelled := sum(bool(one.label) for one in kept):
        arrays["labels"] = [one.label for one in kept]
        if labelled < len(kept):
            log.warning("%d pictures have no label, and their `labels` are empty.", len(kept) - labelled)
    if (centre := encoder.layout.centre).any():
        arrays["centre"] = centre
    with output_file(arguments.out, FEATURE_FILE, binary=True) as file:
        np.savez(file, fewshot_tf_format=EMBEDDINGS_FORMAT, **arrays)
    log.info("Wrote %s: %d pictures, with %d numbers each.", arguments.out, *features.shape)


def _listed(path: Path) -> list[LabelledPicture]:
    """The label of a picture that has none is empty."""
    if not path.exists():
        raise UserError(f"There is no file or folder {path}. Check the path.")
    if not path.is_dir():
        has_labels = is_archive(path) or path.suffix.lower() in TABLE_ENDINGS
        return (
            list_examples(path, None) if has_labels else [LabelledPicture("", PictureInput(str(path), path))]
        )
    files = [path / name for name in picture_names(path, quiet=True)]
    try:
        labels = {os.path.realpath(one.picture.content): one.label for one in list_examples(path, None)}
    except UserError as error:
        if any(file.parent != path for file in files):
            log.info("Taking no labels from %s. %s", path, error)
        labels = {}
    return [
        LabelledPicture(labels.get(os.path.realpath(file), ""), PictureInput(str(file), file))
        for file in files
    ]


def _encoder(options: dict[str, Any], pictures: list[PictureInput]) -> Encoder:
    if is_classifier(folder := user_path(options["backbone"])):
        if idle := sorted(options.keys() - {"backbone"}):
            raise UserError(f"{folder} brings its own weights and framing. Drop `{idle[0]}`.")
        return Classifier.load(folder).encoder
    source = choose_source(**options, pictures=pictures)
    return Encoder.of(source)


def _features(encoder: Encoder, listed: list[LabelledPicture]) -> tuple[np.ndarray, list[LabelledPicture]]:
    features, kept, waiting = np.empty((len(listed), encoder.dim), np.float32), [], iter(listed)
    with progress_bar("Embedding", len(listed), "picture") as bar:
        for batch in read_in_batches((one.picture for one in listed), encoder.framing):
            for read, one in zip(batch, waiting, strict=False):
                if read.fault:
                    log.warning("%s cannot be read: %s.", printable(read.name), read.fault)
                else:
                    kept.append(one)
            if readable := [read for read in batch if not read.fault]:
                features[len(kept) - len(readable) : len(kept)] = encoder.embed_batch(readable)
            bar.update(len(batch))
    if not kept:
        raise UserError("No picture could be read. Replace the files named above, or name others.")
    return features[: len(kept)], kept


if __name__ == "__main__":
    sys.exit(main())
