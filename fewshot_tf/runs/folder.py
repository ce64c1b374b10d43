"""The run folder: claiming one for training, and opening a finished one."""

import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewshot_tf.config.config import Config
from fewshot_tf.config.migrations import config_from_json, config_to_json
from fewshot_tf.runs.trained_classes import TrainedClasses, classes_seen_by, training_classes_of
from pipelines.errors import UserError
from pipelines.framing import Tones
from pipelines.mixture import JoinedRecords
from pipelines.outputs import check_folder
from pipelines.preparation import open_records
from pipelines.records import Records
from pipelines.sources import DataSpec
from pipelines.storage import read_versioned_json, remove_partials, write_json

RUN_FORMAT, RESULTS_FORMAT = 2, 1
LOCK = ".lock"


class Busy(UserError):
    """Another process holds the folder."""


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config_file, self.results_file = self.path / "config.json", self.path / "results.json"
        self.checkpoints, self.tensorboard = self.path / "checkpoints", self.path / "tensorboard"
        self.saved_model, self.episodes_file = self.path / "saved_model", self.path / "episodes.json"

    @contextmanager
    def claimed(self, wait: bool = False) -> Iterator[None]:
        """Hold the folder against other processes. The system lets go if this one is killed."""
        self.refuse_if_foreign()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / LOCK).acquire(blocking=wait)
        except Timeout as error:
            raise Busy(
                f"Another process is using {self.path}. Wait for it to end, or choose another `out`."
            ) from error
        with held:
            remove_partials(self.path)
            remove_partials(self.checkpoints)
            yield

    def refuse_if_foreign(self) -> None:
        if not self.config_file.exists():
            check_folder(self.path, overwrite=None)

    def stored(self) -> dict[str, Any]:
        """The content of `config.json`."""
        return read_versioned_json(self.config_file, RUN_FORMAT)

    def stored_config(self) -> Config:
        try:
            return config_from_json(self.stored())
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.config_file} is damaged or from a newer release ({error}). Restore it, or upgrade."
            ) from error

    def resumable(self, config: Config) -> Config:
        """The settings to go on with: those of the stored run, if there is one.

        A setting that `config` chooses otherwise is refused by name.
        """
        if not self.config_file.exists():
            return config
        stored = self.stored_config()
        is_longer = "steps" in config.given and config.steps > stored.steps
        ignored = ["steps"] if is_longer else []
        if not config.tasks:  # the stored run has counted its devices
            ignored.append("tasks")
        differences = stored.differences(config, ignored)
        if differences:
            raise UserError(
                f"{self.path} holds a run with other settings: {'; '.join(differences)}. Only devices, "
                "precision and a larger `steps` may change on resume. Restore them, or choose another `out`."
            )
        resumed = stored.resumed_by(config)
        return resumed.changed(steps=config.steps) if is_longer else resumed

    def refuse_changed(self, digest_name: str, digest: str, what: str) -> None:
        """Refuse to resume on data or starting weights that are not the ones the run began with."""
        if self.config_file.exists() and self.stored()["digests"][digest_name] != digest:
            raise UserError(
                f"{what} has changed since {self.path} began. Restore it, or choose another `out`."
            )

    def record(self, config: Config, records: Records, init_digest: str) -> None:
        versions = {name: metadata.version(name) for name in ("fewshot-tf", "tensorflow", "keras", "numpy")}
        content = {
            "format": RUN_FORMAT,
            **config_to_json(config),
            "digests": {"data": records.digest, "init": init_digest},
            "source_digests": [part.digest for part in records.parts],
            "versions": {"python": platform.python_version(), **versions},
            "trained_classes": classes_seen_by(config.init) | training_classes_of(records),
        }
        write_json(self.config_file, content)


class Run(RunFolder):
    """A finished run. Opening it imports no TensorFlow."""

    def __init__(self, path: str | PathLike[str]) -> None:
        super().__init__(path)
        if not self.config_file.is_file():
            raise UserError(f"{self.path} is not a run folder. Name the folder that `train` wrote.")
        self.config = self.stored_config()
        if not self.results_file.is_file():
            raise UserError(f"{self.path} has not finished. Run its `train` command again to finish it.")
        self.results = read_versioned_json(self.results_file, RESULTS_FORMAT)

    def records(self, source_number: int = 0) -> Records:
        """One of the run's own sources, checked to be unchanged."""
        source = self.config.sources[source_number]
        try:
            records = records_for(self.config, source)
        except UserError as error:
            raise UserError(
                f"The data of {self.path} has moved or changed. {error} If it has moved, pass `data`."
            ) from error
        if not self.trained_on(records):
            raise UserError(
                f"{source} has changed since {self.path} was trained, so its test classes may not "
                "be the same. Restore it, or name it with `data` to use it as it is now."
            )
        return records

    def episode_accuracies(self) -> list[float]:
        return read_versioned_json(self.episodes_file, RESULTS_FORMAT)["accuracies"]

    def trained_on(self, records: Records) -> bool:
        stored = self.stored()
        return records.digest in stored.get("source_digests", [stored["digests"]["data"]])

    @functools.cached_property
    def trained_classes(self) -> TrainedClasses:
        """Its own training classes, and those of the weights that it started from."""
        return classes_seen_by(self.path)


def records_for(config: Config, data: str | None = None) -> Records:
    """The records of one source, as this run reads it. Without `data`, all the run's sources together."""
    if data is None:
        parts = [records_for(config, source) for source in config.sources]
        return parts[0] if len(parts) == 1 else JoinedRecords(parts)
    is_trained_on = str(DataSpec.parse(data)) in config.sources
    # The run's own data gives its range of values again. Other data is read by that range.
    tones = Tones(plain=config.tones.plain) if is_trained_on else config.tones
    return open_records(
        data,
        config.framing.with_tones(tones),
        split_seed=config.split_seed,
        skip_unreadable=config.skip_unreadable,
        uncropped=is_trained_on and "paper" in (config.pretrain_augment, config.augment),
    )
