"""One self-contained HTML page, and a folder with its figures and tables as files."""

import base64
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from fewshot_tf.evaluation.comparison import Comparison
from fewshot_tf.reports import charts, episode_figures
from fewshot_tf.reports.details import write_episode_csv, write_picture_csv
from fewshot_tf.reports.figures import FIGURE_KINDS, Exhibit, house_style, save_figure
from fewshot_tf.reports.tables import comparison_tables, comparison_text, episodes_in_words, shown_name
from pipelines.storage import write_json, write_text

MOST_COLUMNS, HARDEST = 6, 3
OPTIONAL_FIGURES = ("attention", "training", "poor-shots")


def write_report(comparison: Comparison, page: Path, shown_episodes: list[int]) -> Path:
    """Write the page, and return the folder of files beside it."""
    folder, summary = page.with_name(f"{page.stem}_files"), comparison.summary()
    sources = {"tables.md": "markdown", "tables.tex": "latex"}
    sources = {name: comparison_text(summary, style) + "\n" for name, style in sources.items()}
    for name, text in sources.items():
        write_text(folder / name, text)
    write_json(folder / "results.json", summary)
    write_episode_csv(folder / "episodes.csv", comparison)
    write_picture_csv(folder / "pictures.csv", comparison)
    for name in OPTIONAL_FIGURES:  # or an earlier report's would pass for this one's
        for kind in FIGURE_KINDS:
            (folder / f"{name}{kind}").unlink(missing_ok=True)
    with house_style():
        figures = [_saved(exhibit, folder) for exhibit in _exhibits(comparison, summary, shown_episodes)]
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    html = jinja2.Template(template, autoescape=True).render(
        subject=episodes_in_words(summary),
        warnings=summary["warnings"],
        tables=comparison_tables(summary),
        figures=figures,
        sources=sources,
        folder=folder.name,
    )
    write_text(page, html)
    return folder


def _exhibits(comparison: Comparison, summary: dict[str, Any], shown_episodes: list[int]) -> list[Exhibit]:
    arena = comparison.arena
    names = {result["name"]: shown_name(result) for result in summary["results"]}
    contenders = [(names[name], members[0]) for name, members in comparison.groups.items()]
    runs = {c.run: shown_name({"name": c.name, "leaking": c.run.config.leaking}) for c in arena.contenders}
    episodes = episode_figures.episodes_at(arena, shown_episodes)
    name, first = contenders[0]
    hardest = np.argsort(comparison.scores[0][1][first].accuracy[:, 0], kind="stable")[:HARDEST].tolist()
    exhibits = [
        charts.bars(summary),
        charts.poor_shots(summary),
        charts.training_curves([(name, run) for run, name in runs.items()]),
        episode_figures.embedding_maps(contenders[:MOST_COLUMNS], episodes),
        episode_figures.attention_maps(contenders[:MOST_COLUMNS], episodes),
        episode_figures.hardest_episodes(arena, name, first, episode_figures.episodes_at(arena, hardest)),
    ]
    return [exhibit for exhibit in exhibits if exhibit]


def _saved(exhibit: Exhibit, folder: Path) -> dict[str, str]:
    save_figure(exhibit.figure, folder / exhibit.name)
    picture = base64.b64encode((folder / f"{exhibit.name}.png").read_bytes()).decode()
    return {"title": exhibit.title, "caption": exhibit.caption, "png": picture}
