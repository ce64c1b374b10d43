"""A folder that is served under its name, always in the newest version that loads."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from fewshot_tf.classifier import DEFAULT_STRICTNESS, DESCRIPTION_FILE, Classifier, is_classifier
from fewshot_tf.exporting.exportable import is_exportable, open_exportable
from fewshot_tf.exporting.memory import return_free_memory
from fewshot_tf.exporting.publishing import GRAPH_FILE, versions
from fewshot_tf.server.loaded_classifier import LoadedClassifier
from fewshot_tf.server.loaded_version import LoadedVersion
from pipelines.errors import UserError
from pipelines.progress import log

POLL_SECONDS = 1.0
WATCHED_FILES = (DESCRIPTION_FILE, "model.keras", GRAPH_FILE, "variables/*")
Stamp = frozenset[tuple[Path, int, int]]


class ServedModel:
    """A folder of versions; or a classifier, a run or one SavedModel, whose every change is a new version."""

    current: LoadedVersion

    def __init__(self, folder: Path, strictness: float = DEFAULT_STRICTNESS) -> None:
        self.folder = Path(os.path.abspath(folder))
        self.strictness = strictness
        is_numbered = self.folder in versions(self.folder.parent).values()
        self.name = self.folder.parent.name if is_numbered else self.folder.name
        self.ended: dict[int, str] = {}
        """The versions that are served no more, each with its error if it never loaded."""
        self._number = int(self.folder.name) - 1 if is_numbered else 0
        self._stamp: Stamp | None = None
        self._failed: set[Stamp] = set()
        if strictness != DEFAULT_STRICTNESS and not is_exportable(folder):
            raise UserError(f"{folder} is an export, whose strictness was fixed by `export`. Drop `unknown`.")

    def refresh(self) -> None:
        """Load what is new beside the present version, and then switch. Raises if nothing can be served."""
        offered = {self._number + 1: self.folder} if _is_one_version(self.folder) else versions(self.folder)
        for number, folder in sorted(offered.items(), reverse=True):
            stamp = _stamp_of(folder)
            if stamp == self._stamp:
                return
            if stamp not in self._failed:
                try:
                    return self._switch_to(self._load(number, folder), stamp)
                except UserError as error:
                    if self._stamp is None and number == min(offered):
                        raise
                    self._failed.add(stamp)
                    self.ended = self.ended | {number: str(error)}
                    log.warning("Version %d of %s is not served. %s", number, self.name, error)
            if number == self._number and self._stamp:
                return

    def _load(self, number: int, folder: Path) -> LoadedVersion:
        classifier = Classifier.load(folder) if is_classifier(folder) else None
        # On a run's backbone, episodes go through the run's own adapters and head, which are TensorFlow's.
        if classifier and not classifier.encoder.layout.adapter:
            return LoadedClassifier(number, classifier, self.strictness)

        from fewshot_tf.server.loaded_export import LoadedExport

        if not is_exportable(folder):
            return LoadedExport(number, folder)
        with tempfile.TemporaryDirectory() as scratch:
            open_exportable(folder, self.strictness).write_saved_model(Path(scratch))
            return_free_memory()
            loaded = LoadedExport(number, Path(scratch))
        loaded.classifier = classifier
        return loaded

    def _switch_to(self, loaded: LoadedVersion, stamp: Stamp) -> None:
        """Requests in hand keep the old version alive until they are answered."""
        if self._stamp is not None:
            self.ended = self.ended | {self._number: ""}
        self.current = loaded
        self._number = loaded.number
        self._stamp = stamp
        log.info("Serving version %d of %s.", loaded.number, self.name)


def models_in(path: Path, strictness: float = DEFAULT_STRICTNESS) -> list[ServedModel]:
    """One model, or all the exports in a folder such as `saved_models`. None is loaded yet."""
    if _is_one_version(path) or versions(path):
        return [ServedModel(path, strictness)]
    models = [ServedModel(folder, strictness) for folder in sorted(path.glob("[!.]*")) if versions(folder)]
    if models:
        return models
    raise UserError(f"{path} is no export, classifier or run. Name the folder of `export`, `fit` or `train`.")


@contextlib.contextmanager
def watching(models: Sequence[ServedModel]) -> Iterator[None]:
    """Load the models, and keep them current for the length of the block."""
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(POLL_SECONDS):
            for model in models:
                try:
                    model.refresh()
                except Exception as error:  # such as a folder that vanishes while it is read
                    log.warning("Could not look for a new version of %s: %s", model.name, error)

    for model in models:
        model.refresh()
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _is_one_version(folder: Path) -> bool:
    return is_exportable(folder) or (folder / GRAPH_FILE).is_file()


def _stamp_of(folder: Path) -> Stamp:
    files = {file: file.stat() for pattern in WATCHED_FILES for file in folder.glob(pattern)}
    return frozenset((file, stat.st_size, stat.st_mtime_ns) for file, stat in files.items())
