"""The files that a report consists of."""

from pathlib import Path

from fewshot_tf.reports.research.details import EPISODE_TABLE, PICTURE_TABLE

REPORT, FIGURE = "report", "figure"
RESULTS = "results.json"
TABLES = {"tables.md": "markdown", "tables.tex": "latex"}
EPISODES, PICTURES = "episodes.csv", "pictures.csv"
FIGURES = ("accuracy", "poor-shots", "training", "tsne", "attention", "hardest")
FIGURE_ENDINGS = (".png", ".pdf")


def folder_of(page: Path) -> Path:
    return page.with_name(f"{page.stem}_files")


def figure_files(folder: Path) -> list[Path]:
    return [folder / f"{name}{ending}" for name in FIGURES for ending in FIGURE_ENDINGS]


def files_of(page: Path) -> dict[Path, str]:
    """Every file that a report may write or remove, with its kind of output."""
    folder = folder_of(page)
    kinds = {page: REPORT, folder / EPISODES: EPISODE_TABLE, folder / PICTURES: PICTURE_TABLE}
    kinds |= {folder / name: REPORT for name in (RESULTS, *TABLES)}
    kinds |= dict.fromkeys(figure_files(folder), FIGURE)
    return kinds
