"""A table's result file, gathered from its finished runs."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.evaluation.statistics import estimate, paired_difference
from fewshot_tf.reproduction.budgets import PlannedCell
from fewshot_tf.reproduction.jobs import Job, jobs_of
from fewshot_tf.runs.folder import Run

REPRODUCTION_FORMAT = 1


class _Finished(NamedTuple):
    jobs: list[Job]
    runs: list[Run]
    accuracies: np.ndarray
    """`[seeds, episodes]`"""


def gather_results(plans: list[PlannedCell], budget: str, out: Path) -> dict[str, Any]:
    """The cells whose runs are all finished."""
    finished = {}
    for plan in plans:
        jobs = jobs_of(plan)
        if jobs and all(job.folder(out).results_file.exists() for job in jobs):
            runs = [Run(job.folder(out).path) for job in jobs]
            finished[plan.cell.name] = _Finished(
                jobs, runs, np.array([run.episode_accuracies() for run in runs])
            )
    cells = {}
    for cell in (plan.cell for plan in plans if plan.cell.name in finished):
        ours, other = finished[cell.name], finished.get(f"{cell.table}/{cell.minus}/{cell.column}")
        cells[cell.name] = _measured(ours, out)
        if other and other is not ours and _same_episodes(ours, other):
            cells[cell.name]["difference"] = _difference(ours.accuracies, other.accuracies)
    return {"format": REPRODUCTION_FORMAT, "budget": budget, "cells": cells}


def _measured(finished: _Finished, out: Path) -> dict[str, Any]:
    results, start = [run.results for run in finished.runs], finished.jobs[0].pretraining
    pretraining = Run(start.folder(out).path).results["budget"] if start else {}
    budget = results[0]["budget"]
    return {
        **estimate(finished.accuracies.mean(axis=0)).as_json(),
        "episodes": results[0]["episodes"],
        "runs": {job.name: result["accuracy"] for job, result in zip(finished.jobs, results, strict=True)},
        "validation": round(float(np.mean([result["validation"]["accuracy"] for result in results])), 4),
        "init": Path(finished.jobs[0].config.init).name,
        "pretrain_steps": pretraining.get("pretrain_steps", 0),
        "pretrain_seconds": pretraining.get("seconds", 0),
        "steps": budget["steps"],
        "seconds": round(np.mean([result["budget"]["seconds"] for result in results])),
        "frozen": budget["freeze_backbone"],
        "precision": budget["precision"],
        "smaller_pictures": results[0].get("smaller_pictures"),
    }


def _same_episodes(first: _Finished, second: _Finished) -> bool:
    configs = (first.jobs[0].config, second.jobs[0].config)
    return len({(c.test_shape, c.episodes, c.episode_seed, c.split_seed) for c in configs}) == 1


def _difference(ours: np.ndarray, other: np.ndarray) -> dict[str, float | None]:
    if len(other) == 1:  # it has nothing to train, or one seed
        other = other.repeat(len(ours), axis=0)
    return paired_difference(dict(enumerate(ours)), dict(enumerate(other)))
