"""Image classification sets of TensorFlow Datasets."""

import contextlib
import difflib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.errors import UserError, some_of
from pipelines.progress import log, progress_bar
from pipelines.sources.division import divided
from pipelines.sources.packed import PackedSource, Spool
from pipelines.sources.source import Picture, Source
from pipelines.sources.split_names import SPLIT_WORDS

Examples = Iterator[tuple[str, str | None, Picture]]
"""Label, split and picture."""


def read_tfds(name: str, seed: int) -> PackedSource:
    return tfds_source(name, lambda examples: divided(examples, seed))


def tfds_source(name: str, into_classes: Callable[[Examples], Source]) -> PackedSource:
    """The set with this name, or in this folder, downloaded first if TFDS does not have it."""
    builder = _builder(name)
    keys = _image_and_label(name, builder.info)
    every = sorted(builder.info.splits)
    # Splits of other names tend to repeat these, as Omniglot's `small1` does, or to lack labels.
    splits = [split for split in every if split in SPLIT_WORDS] or every

    def unpack(spool: Spool) -> Source:
        source = into_classes(_examples(builder, splits, keys, spool))
        others = [split for split in every if split not in splits]
        left_out = [f"Left out these splits of {name}: {some_of(others)}."] if others else []
        return replace(source, notes=[*source.notes, *left_out])

    return PackedSource(sorted(Path(builder.data_dir).iterdir()), unpack)


def _builder(name: str) -> Any:
    os.environ.setdefault("NO_GCE_CHECK", "true")  # or TensorFlow looks for Google Cloud's metadata server
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise UserError(
            "Reading from TFDS needs its package. Install fewshot-tf with the extra: pip install '.[tfds]'."
        ) from error
    plain_name = name.partition("/")[0].partition(":")[0]
    try:
        if os.path.isabs(name):
            return tfds.builder_from_directory(name)
        with contextlib.suppress(tfds.core.registered.DatasetNotFoundError):
            return tfds.core.read_only_builder.builder_from_files(name)
        known = tfds.list_builders(with_community_datasets=False)
        if plain_name not in known:
            hint = "".join(f" Did you mean '{n}'?" for n in difflib.get_close_matches(plain_name, known, n=1))
            raise UserError(
                f"There is no set '{plain_name}' in TFDS's catalogue, nor in {tfds.core.constants.DATA_DIR} "
                f"(TFDS_DATA_DIR names another folder).{hint}"
            )
        builder = tfds.builder(name, try_gcs=False)
        _image_and_label(name, builder.info)
        log.info("TFDS is downloading %s to %s.", name, builder.data_dir)
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        return builder
    except UserError:
        raise
    except Exception as error:  # each set's builder fails in its own way
        raise UserError(
            f"TFDS could not provide {name}: {' '.join(str(error).split())[:400]} "
            "Check the name and the connection, or set TFDS_DATA_DIR to a folder that holds the set."
        ) from error


def _image_and_label(name: str, info: Any) -> tuple[str, str]:
    """The names of the two features: the supervised pair, the usual names, or the only ones of their kind."""
    import tensorflow_datasets as tfds

    features = dict(info.features.items()) if hasattr(info.features, "items") else {}
    tensors = {key: f for key, f in features.items() if isinstance(f, tfds.features.Tensor)}
    images = [key for key, f in features.items() if isinstance(f, tfds.features.Image)]
    images += [key for key, f in tensors.items() if f.np_dtype == np.uint8 and f.shape[2:] in ((1,), (3,))]
    scalars = [key for key, f in tensors.items() if f.shape == () and np.dtype(f.np_dtype).kind != "f"]
    class_labels = [key for key in scalars if isinstance(features[key], tfds.features.ClassLabel)]
    supervised = list(info.supervised_keys or ())

    def choose(candidates: list[str], preferred: list[Any], of_its_kind: list[str]) -> str:
        the_only_one = of_its_kind if len(of_its_kind) == 1 else []
        for key in preferred + the_only_one:
            if key in candidates:
                return key
        raise UserError(
            f"{name} does not give one picture and one class label per example (it has "
            f"{some_of(sorted(features))}). Choose an image classification set."
        )

    image = choose(images, [*supervised[:1], "image"], images)
    label = choose(scalars, [*supervised[1:2], "label"], class_labels)
    return image, label


def _examples(builder: Any, splits: Sequence[str], keys: tuple[str, str], spool: Spool) -> Examples:
    import tensorflow as tf
    import tensorflow_datasets as tfds

    image, label = keys
    features = builder.info.features
    is_encoded = isinstance(features[image], tfds.features.Image)
    decoders = {image: tfds.decode.SkipDecoding()} if is_encoded else None
    class_names = getattr(features[label], "names", None)
    total = sum(builder.info.splits[split].num_examples for split in splits)

    def examples_of(split: str) -> Any:
        if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
            return builder.as_data_source(split, decoders=decoders)
        return builder.as_dataset(split, decoders=decoders, shuffle_files=False).as_numpy_iterator()

    try:
        with progress_bar(f"Reading {builder.name}", total, "picture") as bar:
            for split in splits:
                for number, example in enumerate(examples_of(split)):
                    bar.update()
                    value = example[label]
                    if isinstance(value, bytes):
                        text = value.decode(errors="backslashreplace")
                    elif class_names and value < 0:
                        continue  # a label that the set withholds
                    else:
                        text = class_names[value] if class_names else str(value)
                    yield text, SPLIT_WORDS.get(split), spool.add(f"{split}/{number:08d}", example[image])
    except tf.errors.OpError as error:
        raise UserError(
            f"A file in {builder.data_dir} is missing or damaged ({error.message.splitlines()[0]}). "
            "Delete that folder and build the set again."
        ) from error
