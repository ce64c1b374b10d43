"""Changing a saved classifier while keeping the version before, as a whole classifier in `previous/`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fewshot_tf.classifier import storage
from fewshot_tf.classifier.classifier import Classifier
from pipelines.errors import UserError
from pipelines.storage import explaining_failure, replacing

PREVIOUS_FOLDER = "previous"
# The version that is being replaced waits here, so that a failed save costs neither of the two.
OUTGOING_FOLDER = ".outgoing"
EDITING_LOCK = ".editing.lock"


@contextmanager
def editing(folder: Path) -> Iterator[Classifier]:
    """Load a classifier that is to be saved again. Other editors wait, or one would undo the other's work."""
    storage.read_description(folder)
    with explaining_failure(folder):
        lock = FileLock(folder / EDITING_LOCK).acquire()
    with lock:
        yield Classifier.load(folder)


def save_next_version(classifier: Classifier, folder: Path, overwrite: bool = False) -> None:
    """Save it in the folder, whose present classifier becomes the previous one. Call it while `editing`."""
    previous, outgoing = folder / PREVIOUS_FOLDER, folder / OUTGOING_FOLDER
    if previous.exists() and not storage.is_classifier(previous):
        raise UserError(f"{previous} is no classifier, and the version before is kept there. Move it away.")
    # It is saved and not copied, since an older format's files may hold thumbnails.
    Classifier.load(folder).save(outgoing, overwrite=True)
    classifier.save(folder, overwrite=overwrite)
    _share_equal_files(outgoing, folder)
    with replacing(previous) as partial:
        outgoing.rename(partial)


def previous_version(folder: Path) -> Classifier:
    if not storage.is_classifier(folder / PREVIOUS_FOLDER):
        raise UserError(f"{folder} has no version before this one. Only `add` keeps one.")
    return Classifier.load(folder / PREVIOUS_FOLDER)


def _share_equal_files(version: Path, folder: Path) -> None:
    """The backbone's weights are large, and the same in both. A file's name holds its checksum."""
    for file in list(version.iterdir()):
        if storage.PART_FILE.fullmatch(file.name) and (folder / file.name).is_file():
            with suppress(UserError), replacing(file) as link:  # some file systems have no links
                os.link(folder / file.name, link)
