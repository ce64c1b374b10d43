"""What all figures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from fewshot_tf.reports.research.report_files import FIGURE, FIGURE_ENDINGS
from pipelines.outputs import output_file

_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 130,
    "pdf.fonttype": 42,
}


class CaptionedFigure(NamedTuple):
    name: str
    """Of its files."""
    title: str
    caption: str
    figure: Figure


@contextmanager
def house_style() -> Iterator[None]:
    """Make and save figures inside this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def grid(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    """A figure of equal panels, each of that size in inches, and its axes `[rows, columns]`."""
    figure = Figure(figsize=(width * columns, height * rows + 0.4))
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def colour(number: int) -> tuple[float, ...]:
    """Ten strong colours, then their pale twins."""
    return matplotlib.colormaps["tab20"](2 * number % 20 + number // 10 % 2)


def shortened(name: str, most: int = 26) -> str:
    return name if len(name) <= most else f"{name[: most // 3]}…{name[most // 3 + 1 - most :]}"


def save_figure(figure: Figure, stem: Path) -> None:
    for ending in FIGURE_ENDINGS:
        with output_file(stem.with_suffix(ending), FIGURE, binary=True) as file:
            figure.savefig(file, format=ending[1:])
