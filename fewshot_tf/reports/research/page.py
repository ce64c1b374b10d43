"""One self-contained HTML page, and a folder with its figures and tables as files."""

import base64
import json
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from fewshot_tf.evaluation.comparison import Comparison
from fewshot_tf.reports.research import charts, episode_figures, report_files
from fewshot_tf.reports.research.details import write_episode_csv, write_picture_csv
from fewshot_tf.reports.research.figures import CaptionedFigure, house_style, save_figure
from fewshot_tf.reports.tables import comparison_tables, comparison_text, episodes_in_words, shown_name
from pipelines.outputs import output_file

MOST_COLUMNS, HARDEST = 6, 3


def write_report(comparison: Comparison, page: Path, shown_episodes: list[int]) -> Path:
    """Write the page, and return the folder of files beside it."""
    folder, summary = report_files.folder_of(page), comparison.summary()
    sources = {name: comparison_text(summary, style) + "\n" for name, style in report_files.TABLES.items()}
    for name, text in {report_files.RESULTS: json.dumps(summary, indent=2) + "\n", **sources}.items():
        _write(folder / name, text)
    write_episode_csv(folder / report_files.EPISODES, comparison)
    write_picture_csv(folder / report_files.PICTURES, comparison)
    with house_style():
        drawn = _figures(comparison, summary, shown_episodes)
        figures = [_saved(captioned, folder) for captioned in drawn]
    for file in report_files.figure_files(folder):
        if file.stem not in {captioned.name for captioned in drawn}:
            file.unlink(missing_ok=True)  # or an earlier report's would pass for this one's
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    html = jinja2.Template(template, autoescape=True).render(
        subject=episodes_in_words(summary),
        warnings=summary["warnings"],
        tables=comparison_tables(summary),
        figures=figures,
        sources=sources,
        folder=folder.name,
    )
    _write(page, html)
    return folder


def _write(path: Path, text: str) -> None:
    with output_file(path, report_files.REPORT) as file:
        file.write(text)


def _figures(
    comparison: Comparison, summary: dict[str, Any], shown_episodes: list[int]
) -> list[CaptionedFigure]:
    shared = comparison.shared
    names = {result["name"]: shown_name(result) for result in summary["results"]}
    entries = [(names[name], members[0]) for name, members in comparison.groups.items()]
    runs = {
        entry.run: shown_name({"name": entry.name, "leaking": entry.run.config.leaking})
        for entry in shared.entries
    }
    episodes = episode_figures.episodes_at(shared, shown_episodes)
    name, first = entries[0]
    hardest = np.argsort(comparison.scores[0][1][first].accuracy[:, 0], kind="stable")[:HARDEST].tolist()
    drawn = [
        charts.bars(summary),
        charts.poor_shots(summary),
        charts.training_curves([(name, run) for run, name in runs.items()]),
        episode_figures.embedding_maps(entries[:MOST_COLUMNS], episodes),
        episode_figures.attention_maps(entries[:MOST_COLUMNS], episodes),
        episode_figures.hardest_episodes(shared, name, first, episode_figures.episodes_at(shared, hardest)),
    ]
    return [captioned for captioned in drawn if captioned]


def _saved(captioned: CaptionedFigure, folder: Path) -> dict[str, str]:
    save_figure(captioned.figure, folder / captioned.name)
    picture = base64.b64encode((folder / f"{captioned.name}.png").read_bytes()).decode()
    return {"title": captioned.title, "caption": captioned.caption, "png": picture}
