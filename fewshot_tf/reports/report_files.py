"""The files that a report consists of, and how an earlier report's are recognised."""

import json
from pathlib import Path

RESULTS = "results.json"
TABLES = {"tables.md": "markdown", "tables.tex": "latex"}
EPISODES, PICTURES = "episodes.csv", "pictures.csv"
FIGURES = ("accuracy", "poor-shots", "training", "tsne", "attention", "hardest")
FIGURE_KINDS = (".png", ".pdf")


def folder_of(page: Path) -> Path:
    return page.with_name(f"{page.stem}_files")


def figure_files(folder: Path) -> list[Path]:
    return [folder / f"{name}{kind}" for name in FIGURES for kind in FIGURE_KINDS]


def files_beside(page: Path) -> list[Path]:
    """Every file that a report may write or remove in its folder."""
    folder = folder_of(page)
    return [*(folder / name for name in (RESULTS, *TABLES, EPISODES, PICTURES)), *figure_files(folder)]


def is_report_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) == b"<!doctype html>" and b"<h2>For a paper</h2>" in map(bytes.strip, file)


def is_in_report_folder(path: Path) -> bool:
    """Whether the file lies beside the results of an earlier report."""
    try:
        return {"format", "results", "differences"} <= set(json.loads(path.with_name(RESULTS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
