"""A search's table, its sensitivity figure and its HParams for TensorBoard. Rows come best first."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

from fewshot_tf.reports.research.figures import colour, grid, house_style, save_figure
from fewshot_tf.reports.spreadsheet import csv_rows
from pipelines.storage import replacing
from tuning.search import Search

Row = dict[str, Any]
COLUMNS = ("steps", "best_step", "accuracy", "ci95", "behind", "behind_ci95", "verdict")
TITLES = {"consistency_weight": "λ", "consistency_temperature": "T", "temperature": "τ"}
METRIC = "validation_accuracy"
LOG_AXIS_RATIO = 8


def write_table(path: Path, rows: list[Row]) -> None:
    with csv_rows(path, "table of trials", (*rows[0]["point"], *COLUMNS)) as write:
        for row in rows:
            write((*row["point"].values(), *map(row.get, COLUMNS)))


def write_sensitivity(search: Search, rows: list[Row]) -> None:
    """MELR Fig. 5: accuracy along each setting, with the others at the best point's values."""
    best, scored = rows[0]["point"], [row for row in rows if "accuracy" in row]
    with house_style():
        figure, axes = grid(1, len(search.space), max(3.6, 6 / len(search.space)), 3, sharey=True)
        for axis, dimension in zip(axes[0], search.space, strict=True):
            name, values = dimension.name, dimension.values
            spread = axis.scatter(
                *zip(*((r["point"][name], r["accuracy"]) for r in scored), strict=True), c="silver"
            )
            through_best = [row for row in scored if row["point"] | {name: best[name]} == best]
            points = sorted((row["point"][name], row["accuracy"], row["ci95"]) for row in through_best)
            line = axis.errorbar(*zip(*points, strict=True), fmt="o-", capsize=3, color=colour(0))
            if dimension.scale != "linear" and 0 < LOG_AXIS_RATIO * values[0] <= values[-1]:
                axis.set_xscale("log")
                axis.minorticks_off()
                axis.xaxis.set_major_formatter("{x:g}")
            if dimension.scale == "list":
                axis.set_xticks(values)
            axis.set_xlabel(TITLES.get(name, name))
        axes[0, 0].set_ylabel("validation accuracy (%)")
        labels = ("through the best point, with 95% intervals", "other trials")
        figure.legend((line, spread), labels, loc="outside lower center", ncols=2, frameon=False)
        save_figure(figure, search.folder / "sensitivity")


def write_hparams(search: Search, rows: list[Row]) -> None:
    with replacing(search.folder / "hparams") as folder:
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default():
            hparams.hparams_config([hparams.HParam(d.name) for d in search.space], [hparams.Metric(METRIC)])
        writer.close()
        for row in rows:
            name = search.trial_folder(row["point"]).path.name
            writer = tf.summary.create_file_writer(str(folder / name))
            with writer.as_default():
                hparams.hparams(row["point"], trial_id=name)
                tf.summary.scalar(METRIC, row.get("accuracy", float("nan")), row["steps"])
            writer.close()
