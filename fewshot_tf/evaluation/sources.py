"""Which classes of a source are tested, and what the source is called in a table."""

import copy
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewshot_tf.evaluation.plan import Plan
from fewshot_tf.runs.folder import Run, records_for
from fewshot_tf.runs.trained_classes import holds_trained_pictures
from pipelines.errors import UserError
from pipelines.preparation import prepare_records
from pipelines.progress import log
from pipelines.records import Records
from pipelines.sources import DataSpec

# How records say that all three of their splits were drawn at random, for want of any of the source's own.
_DIVIDED_AT_RANDOM = re.compile(r"divided at random with split seed \d+: \S+ train, \S+ val, \S+ test\.$")


def plan_for_each_source(runs: Sequence[Run], plan: Plan, sources: Sequence[str]) -> list[Plan]:
    """The plan for each of these sources; or, if there are none, for each that the runs were trained on."""
    if sources:
        return [
            dataclasses.replace(plan, data=source, source_name=name)
            for source, name in zip(sources, source_names(sources), strict=True)
        ]
    if not runs:
        return [plan]
    for run in runs:
        if len(run.config.sources) != len(runs[0].config.sources):
            raise no_shared_episodes(runs[0], run)
    return [
        dataclasses.replace(plan, source_number=number, source_name=name)
        for number, name in enumerate(source_names(runs[0].config.sources))
    ]


def no_shared_episodes(first: Run, second: Run) -> UserError:
    return UserError(
        f"{first.path} and {second.path} have different data or class splits, so they share no "
        "episodes. Pass `data` to score both on one set, or evaluate them apart."
    )


def records_to_score(runs: Sequence[Run], data: str, split: str) -> list[Records]:
    """The source's records, framed for each run.

    A source that none of the runs has seen, and that has no splits of its own, needs no training classes.
    All its classes are then test classes.
    """
    if not _is_all_new(runs, data):
        return [records_for(run.config, data) for run in runs]
    if split != "test":
        raise UserError(
            f"{data} is new to the run and has no splits, so all its classes are test classes. Drop `split`."
        )
    # Always with one seed, which orders the classes, so that any runs get the same episodes.
    all_records = [_prepared(run, data, split_seed=0) for run in runs]
    for note in all_records[0].notes:
        if not _DIVIDED_AT_RANDOM.search(note):
            log.warning("%s", note)
    return [_as_test_classes(records) for records in all_records]


def source_names(sources: Sequence[str]) -> list[str]:
    """A short name for each: a benchmark's, or a folder's or a file's. Names that clash are left as given."""
    short_names = []
    for source in sources:
        spec = DataSpec.parse(source)
        short_names.append(Path(spec.location).name if spec.benchmark == "custom" else spec.benchmark)
    return [
        name if short_names.count(name) == 1 else source
        for name, source in zip(short_names, sources, strict=True)
    ]


def _is_all_new(runs: Sequence[Run], data: str) -> bool:
    spec = DataSpec.parse(data)
    if spec.benchmark != "custom" or any(str(spec) in run.config.sources for run in runs):
        return False
    for run in runs:
        records = _prepared(run, data, run.config.split_seed)
        has_own_splits = not any(_DIVIDED_AT_RANDOM.search(note) for note in records.notes)
        if has_own_splits or run.trained_on(records) or holds_trained_pictures(run.trained_classes, records):
            return False
    return True


def _prepared(run: Run, data: str, split_seed: int) -> Records:
    return prepare_records(
        DataSpec.parse(data),
        run.config.framing,
        split_seed=split_seed,
        skip_unreadable=run.config.skip_unreadable,
    )


def _as_test_classes(records: Records) -> Records:
    tested = copy.copy(records)
    tested.class_splits = np.full(len(records.class_names), "test")
    return tested
