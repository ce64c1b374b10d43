"""Figures drawn from numbers: accuracies, training curves and poor shots."""

from collections.abc import Callable, Sequence
from typing import Any

from fewshot_tf.reports.research.figures import CaptionedFigure, colour, grid, shortened
from fewshot_tf.reports.tables import by_setting, episodes_in_words, shown_name
from fewshot_tf.runs.folder import Run

Entry = dict[str, Any]
_POOR_SHOT_MEASURES: dict[str, Callable[[Entry], tuple[float, float]]] = {
    "accuracy (%)": lambda result: (result["accuracy"], result["ci95"]),
    "worst tenth (%)": lambda result: (result["worst_tenth"], 0),
    "two support sets agree (%)": lambda result: (result["agreement"]["mean"], result["agreement"]["ci95"]),
}


def bars(summary: Entry) -> CaptionedFigure:
    """MELR Fig. 2 and EAEN Fig. 3."""
    panels = by_setting([result for result in summary["results"] if not result.get("poor_share")])
    counts = [len(results) for results in panels.values()]
    height = (0.32 * sum(counts)) / len(counts) + 0.5
    figure, axes = grid(len(panels), 1, 8, height, sharex=True, height_ratios=counts)
    for axis, (setting, results) in zip(axes[:, 0], panels.items(), strict=True):
        places, accuracies = range(len(results)), [result["accuracy"] for result in results]
        colours = [colour(3 if result["leaking"] else 0) for result in results]
        margins = [result["ci95"] for result in results]
        drawn = axis.barh(places, accuracies, xerr=margins, color=colours, capsize=3)
        figures = [f"{result['accuracy']:.2f} ± {result['ci95']:.2f}" for result in results]
        axis.bar_label(drawn, figures, padding=4)
        axis.set_yticks(places, [shortened(shown_name(result), 44) for result in results])
        axis.invert_yaxis()
        axis.margins(x=0.18)
        axis.set_title(setting, loc="left")
    axes[-1, 0].set_xlabel(f"accuracy (%): {episodes_in_words(summary)}")
    return CaptionedFigure("accuracy", "Accuracy", "Means with 95% intervals across episodes.", figure)


def training_curves(runs: Sequence[tuple[str, Run]]) -> CaptionedFigure | None:
    """MELR Fig. 8, on validation classes, since test classes take no part in training."""
    histories = [(name, run.results["history"]["meta_training"]) for name, run in runs]
    histories = [(name, history) for name, history in histories if len(history) > 1]
    if not histories:
        return None
    measures = {
        "accuracy": "accuracy on single episodes (%)",
        "pair_accuracy": "accuracy on pairs (%)",
        "pair_consistency": "CECR loss on pairs",
    }
    recorded = {key for _, history in histories for key in history[0]}
    measures = {key: title for key, title in measures.items() if key in recorded}
    figure, axes = grid(1, len(measures), 3.4, 2.9)
    lines = {}
    for axis, (key, title) in zip(axes[0], measures.items(), strict=True):
        axis.set(title=title, xlabel="meta-training step")
        for number, (name, history) in enumerate(histories):
            points = [(entry["step"], entry[key]) for entry in history if key in entry]
            if points:
                lines[name] = axis.plot(*zip(*points, strict=True), ".-", color=colour(number))[0]
    figure.legend(lines.values(), map(shortened, lines), loc="outside lower center", ncols=4, frameon=False)
    caption = (
        "Held-out episodes of the validation classes. Every run's CECR loss is measured, trained on or not."
    )
    return CaptionedFigure("training", "Over training", caption, figure)


def poor_shots(summary: Entry) -> CaptionedFigure | None:
    results = summary["results"]
    kinds = list(dict.fromkeys(result["poor_kind"] for result in results if result.get("poor_share")))
    if not kinds:
        return None
    figure, axes = grid(len(_POOR_SHOT_MEASURES), len(kinds), max(3.3, 7 / len(kinds)), 2.3, sharey="row")
    lines = {}
    for number, name in enumerate(dict.fromkeys(map(shown_name, results))):
        of_run = [result for result in results if shown_name(result) == name]
        style, label = (".--", f"{name} (transductive)") if of_run[0]["transductive"] else (".-", name)
        for column, kind in enumerate(kinds):
            series = [result for result in of_run if result["poor_kind"] in ("clean", kind)]
            shares = [100 * result["poor_share"] for result in series]
            for row, (title, measure) in enumerate(_POOR_SHOT_MEASURES.items()):
                values, margins = zip(*map(measure, series), strict=True)
                axis = axes[row, column]
                lines[label] = axis.errorbar(shares, values, margins, fmt=style, color=colour(number))
                axes[row, 0].set_ylabel(title)
            axes[-1, column].set_xlabel(f"{kind} support (%)")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=2, frameon=False)
    return CaptionedFigure(
        "poor-shots", "Poor shots", f"{episodes_in_words(summary)}; 95% intervals.", figure
    )
