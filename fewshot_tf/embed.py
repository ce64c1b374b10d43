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
NO_CLASS = ""
"""No class can have this name, and `evaluate --features` leaves such rows out."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("embed", __doc__)
    add = parser.add_argument
    add("backbone", metavar="MODEL_OR_BACKBONE", help="a classifier, or what `fit` takes as --backbone")
    add("paths", metavar="PATH", type=user_path, nargs="+", help="pictures, folders, tables or zips")
    add("--out", metavar="FILE.npz", type=user_path, required=True)
    add_framing_flags(parser)
    add_overwrite_flag(parser)
    return run_command(parser, _embed, argv)


def _embed(arguments: argparse.Namespace) -> None:
    listed = [labelled for path in arguments.paths for labelled in _listed(path)]
    if not listed:
        places = some_of([str(path) for path in arguments.paths], 3)
        raise UserError(f"There are no pictures in {places}. Name others.")
    pictures = [labelled.picture for labelled in listed]
    inputs = [*arguments.paths, *(picture.content for picture in pictures)]
    check_outputs([Output("--out", arguments.out, FEATURE_FILE)], arguments.overwrite, inputs)

    encoder = _encoder(backbone_options(arguments), pictures)
    features, is_readable = _features(encoder, pictures)
    kept = [labelled for labelled, readable in zip(listed, is_readable, strict=True) if readable]
    arrays: dict[str, Any] = {"features": features}
    arrays["paths"] = [portable(labelled.picture.name) for labelled in kept]
    labels = [labelled.label for labelled in kept]
    unlabelled = labels.count(NO_CLASS)
    if unlabelled < len(kept):
        arrays["labels"] = labels
        if unlabelled:
            log.warning("%d pictures have no label. They are in no class, and are never scored.", unlabelled)
    if encoder.layout.centre.any():
        arrays["centre"] = encoder.layout.centre
    with output_file(arguments.out, FEATURE_FILE, binary=True) as file:
        np.savez(file, fewshot_tf_format=EMBEDDINGS_FORMAT, **arrays)
    log.info("Wrote %s: %d pictures, with %d numbers each.", arguments.out, *features.shape)


def _listed(path: Path) -> list[LabelledPicture]:
    if not path.exists():
        raise UserError(f"There is no file or folder {path}. Check the path.")
    if is_archive(path) or _is_table(path):
        return list_examples(path)
    if not path.is_dir():
        return [LabelledPicture(NO_CLASS, PictureInput(str(path), path))]
    files = [path / name for name in picture_names(path, quiet=True)]
    try:
        labels = {os.path.realpath(found.picture.content): found.label for found in list_examples(path)}
    except UserError as error:
        is_plain_heap = all(file.parent == path for file in files) and not any(map(_is_table, path.iterdir()))
        if not is_plain_heap:
            log.warning("Taking no labels from %s. %s", path, error)
        labels = {}
    return [
        LabelledPicture(labels.get(os.path.realpath(file), NO_CLASS), PictureInput(str(file), file))
        for file in files
    ]


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_ENDINGS and path.is_file()


def _encoder(options: dict[str, Any], pictures: list[PictureInput]) -> Encoder:
    folder = user_path(options["backbone"])
    if not is_classifier(folder):
        return Encoder.of(choose_source(**options, pictures=pictures))
    idle = sorted(options.keys() - {"backbone"})
    if idle:
        raise UserError(f"{folder} brings its own weights and framing. Drop `{idle[0]}`.")
    return Classifier.load(folder).encoder


def _features(encoder: Encoder, pictures: list[PictureInput]) -> tuple[np.ndarray, list[bool]]:
    """A row for each picture that can be read, and for each picture whether it can."""
    features = np.empty((len(pictures), encoder.dim), np.float32)
    is_readable: list[bool] = []
    filled = 0
    with progress_bar("Embedding", len(pictures), "picture") as bar:
        for batch in read_in_batches(pictures, encoder.framing):
            for decoded in batch:
                is_readable.append(not decoded.fault)
                if decoded.fault:
                    log.warning("%s cannot be read: %s.", printable(decoded.name), decoded.fault)
            readable = [decoded for decoded in batch if not decoded.fault]
            if readable:
                features[filled : filled + len(readable)] = encoder.embed_batch(readable)
                filled += len(readable)
            bar.update(len(batch))
    if not filled:
        raise UserError("No picture could be read. Replace the files named above, or name others.")
    return features[:filled], is_readable


if __name__ == "__main__":
    sys.exit(main())
