"""A search's definition and its folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewshot_tf.config.config import Config, make_config
from fewshot_tf.config.migrations import config_from_json, config_to_json
from fewshot_tf.runs.folder import RunFolder
from pipelines.errors import UserError
from pipelines.outputs import check_folder
from pipelines.storage import read_versioned_json, write_json
from tuning.space import Dimension, Point, default_space, point_count, read_space, refuse_idle_dimensions

SEARCH_FILE = "search.json"
SEARCH_FORMAT, RESULTS_FORMAT = 2, 1
STRATEGIES = ("grid", "random", "bayesian", "hyperband")
DEFAULT_TRIALS = 16
# Hyperband trains nine points for a ninth of the steps, three of them on to a third, and one to the end.
HYPERBAND_FACTOR, HYPERBAND_PARTS = 3, 9


@dataclass(frozen=True)
class Search:
    base: Config
    """The settings that all trials share."""
    space: tuple[Dimension, ...]
    folder: Path
    strategy: str = "grid"
    trials: int | None = None
    sweeps: int | None = None

    @classmethod
    def planned(
        cls, settings: dict[str, Any], space: tuple[Dimension, ...], folder: Path, **budget: Any
    ) -> "Search":
        """A new search, or the one in the folder. That keeps the defaults and the grid that it began with."""
        config = make_config(**settings)
        if not (folder / SEARCH_FILE).is_file():
            return cls(config, space or default_space(config), folder, **budget)
        stored = read_versioned_json(folder / SEARCH_FILE, SEARCH_FORMAT)
        stored_config = config_from_json(stored)
        _refuse_differences(folder, stored_config.differences(config))
        stored_space = read_space([f"{name}={values}" for name, values in stored["space"].items()])
        return cls(stored_config.resumed_by(config), space or stored_space, folder, **budget)

    def __post_init__(self) -> None:
        config, points = self.base, point_count(self.space)
        for end in (0, -1):
            self.config({dimension.name: dimension.values[end] for dimension in self.space})
        refuse_idle_dimensions(self.space, config)
        if not config.steps:
            raise UserError("There is no meta-training to tune. Pass `steps`, or a method that trains.")
        if self.strategy == "grid" and any(dimension.scale != "list" for dimension in self.space):
            raise UserError("A grid takes lists of values. For ranges, pass `strategy=random` or bayesian.")
        if self.strategy == "hyperband" and points < HYPERBAND_PARTS:
            raise UserError(f"Hyperband needs {HYPERBAND_PARTS} points, not {points}. Pass `strategy=grid`.")
        if self.trials if self.strategy == "hyperband" else self.sweeps:
            raise UserError("Hyperband's budget is `sweeps`, and the other strategies' is `trials`.")

    def config(self, point: Point) -> Config:
        return Config(**self.base.as_settings() | point)

    @property
    def start(self) -> RunFolder:
        """The run that pre-trains for all trials."""
        return RunFolder(self.folder / "start")

    def trial_folder(self, point: Point) -> RunFolder:
        """Named by its values, so a point that is tried again, or promoted, finds its checkpoints."""
        return RunFolder(self.folder / "trials" / "_".join(str(point[d.name]) for d in self.space))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        try:
            held = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout as error:
            raise UserError(
                f"Another process is leading the search in {self.folder}. Wait for it, or join it as a "
                "worker by setting KERASTUNER_TUNER_ID, KERASTUNER_ORACLE_IP and KERASTUNER_ORACLE_PORT."
            ) from error
        with held:
            yield

    def record_or_compare(self, data_digest: str) -> None:
        """Store the definition in a new folder, or refuse one that differs from the stored."""
        file = self.folder / SEARCH_FILE
        space = {dimension.name: str(dimension) for dimension in self.space}
        if not file.exists():
            check_folder(self.folder, written=[SEARCH_FILE], overwrite=None)
            defined = {"strategy": self.strategy, "space": space, **config_to_json(self.base)}
            write_json(file, {"format": SEARCH_FORMAT, **defined, "data": data_digest})
        stored = read_versioned_json(file, SEARCH_FORMAT)
        differences = config_from_json(stored).differences(self.base)
        differences += [
            f"`search={name.replace('_', '-')}` was {stored['space'].get(name)}, now {space.get(name)}"
            for name in stored["space"] | space
            if stored["space"].get(name) != space.get(name)
        ]
        if not differences and list(stored["space"]) != list(space):
            differences.append(f"`search` was in the order {', '.join(stored['space'])}")
        if stored["strategy"] != self.strategy:
            differences.append(f"`strategy` was {stored['strategy']}, now {self.strategy}")
        if stored["data"] != data_digest:
            differences.append("the pictures of `data` have changed")
        _refuse_differences(self.folder, differences)


def _refuse_differences(folder: Path, differences: list[str]) -> None:
    if differences:
        raise UserError(
            f"{folder} holds another search: {'; '.join(differences)}. Only `trials`, `sweeps` and "
            "devices may change. Restore the rest, or choose another `out`."
        )
