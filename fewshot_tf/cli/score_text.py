"""A classifier's test as text: lines of figures, and then tables. `style` is one of `STYLES`."""

from collections.abc import Mapping
from typing import Any

from fewshot_tf.classifier import MAX_MISS
from fewshot_tf.cli.terminal import printable
from fewshot_tf.reports.tables import STYLES, TextTable

Figures = Mapping[str, Any]
MOST_CLASSES_IN_MATRIX, CONFUSIONS_SHOWN, CHANGES_SHOWN = 12, 15, 40


def accuracy_text(figures: Figures, style: str) -> str:
    lines = [
        f"Accuracy: {_share(figures, 'accuracy', 'interval')}, on {figures['pictures']:,} pictures",
        f"Balanced accuracy: {_share(figures, 'balanced_accuracy', 'balanced_interval')}",
    ]
    if "auroc" in figures:  # an inspection that has learnt kinds of defect
        lines = [*alarm_lines(figures), *lines]
    for key, whose in {"own": "its", "others": "other"}.items():
        unknown = figures["called_unknown"][key]
        if unknown:
            share = _share(unknown, "share", "interval")
            lines.append(f"Called unknown: {share} of {unknown['of']:,} pictures of {whose} classes")
    lines.append("Intervals are 95%. In the accuracies, each picture counts as its likeliest class.")
    tables = [_classes(figures), _confusion(figures), _calibration(figures["calibration"])]
    return _text(lines, figures, tables, style)


def inspection_text(figures: Figures, style: str) -> str:
    lines = [*alarm_lines(figures), "Intervals are 95%. A picture that is called unknown raises an alarm."]
    rows = [
        [kind, str(row["defects"]), _share(row, "caught"), _share(row, "auroc", unit="")]
        for kind, row in figures["kinds"].items()
    ]
    kinds = TextTable("Kinds of defect", ["kind", "pictures", "caught", "AUROC"], rows)
    rows = [
        [name, *(f"{caught:.1f}%" for caught in row["caught_at"].values())]
        for name, row in [("all", figures), *figures["kinds"].items()]
        if row["caught_at"]
    ]
    header = ["kind", *(f"{rate}%" for rate in figures["caught_at"])]
    curve = TextTable("Defects caught, at each rate of false alarms on these pictures", header, rows)
    return _text(lines, figures, [kinds, curve], style)


def label_set_text(figures: Figures, style: str) -> str:
    lines = [*label_set_lines(figures), f"Intervals are 95%, on {figures['pictures']:,} pictures."]
    return _text(lines, figures, [label_set_table(figures, "Classes")], style)


def label_set_lines(figures: Figures) -> list[str]:
    """The main figures of several labels a picture."""
    return [
        f"Mean average precision: {_share(figures, 'mean_average_precision')}",
        f"Macro F1: {_share(figures, 'macro_f1')}",
        f"Every class right: {_share(figures, 'accuracy', 'interval')} of the pictures",
    ]


def label_set_table(figures: Figures, caption: str) -> TextTable:
    rows = []
    for name, row in figures["per_class"].items():
        shares = [_share(row, kind) for kind in ("average_precision", "precision", "recall")]
        rows.append([printable(name), str(row["pictures"]), f"{row['threshold']:.2f}", *shares])
    return TextTable(
        caption, ["class", "pictures", "threshold", "average precision", "precision", "recall"], rows
    )


def alarm_lines(figures: Figures) -> list[str]:
    """The main figures of a test of one class, as far as it has the pictures for them."""
    good = f"{figures['good']:,} good pictures"
    lines = {
        "caught": f"Defects caught: {_share(figures, 'caught')} of {figures['defects']:,}",
        "false_alarms": f"False alarms: {_share(figures, 'false_alarms')} of {good}",
        "auroc": f"AUROC: {_share(figures, 'auroc', unit='')}",
    }
    return [line for key, line in lines.items() if figures[key] is not None]


def comparison_text(figures: Figures, style: str) -> str:
    lines = [
        f"Old, {figures['old']['path']}: {_share(figures['old'], 'accuracy', 'interval')}",
        f"New, {figures['new']['path']}: {_share(figures['new'], 'accuracy', 'interval')}",
        verdict(figures),
        f"Of {figures['pictures']:,} pictures, it fixed {figures['fixed']:,} and broke "
        f"{figures['broken']:,}. Intervals are 95%.",
    ]
    columns = ["outcome", "path", "label", "old", "new"]
    rows = [[change[column] for column in columns] for change in figures["changed"]]
    caption = "Pictures whose answer changed"
    if len(rows) > CHANGES_SHOWN:
        caption += f" ({CHANGES_SHOWN} of {len(rows):,}; --json has them all)"
    return _text(lines, figures, [TextTable(caption, columns, rows[:CHANGES_SHOWN])], style)


def verdict(figures: Figures) -> str:
    """What a comparison shows."""
    difference = figures["difference"]
    low, high = difference["interval"]
    points = f"{difference['points']:+.1f} points ({low:+.1f} to {high:+.1f})"
    if not difference["clear"]:
        return f"The two cannot be told apart: {points}."
    return f"The new one is {'better' if difference['points'] > 0 else 'worse'}: {points}."


def promise_in_words(review: Figures) -> str:
    if review["promise"] == MAX_MISS:
        return f"at most {review['bound']:g}% of the defects are accepted as good"
    return f"at most {review['bound']:g}% of the accepted answers are wrong"


def review_lines(review: Figures) -> list[str]:
    """How a calibrated classifier's thresholds do on some pictures."""
    groups = f" in {review['groups']:,} groups" if review["groups"] < review["pictures"] else ""
    mistakes = "Defects accepted as good" if review["promise"] == MAX_MISS else "Wrong among the accepted"
    return [
        f"Left for review: {_share(review, 'review')} of {review['pictures']:,} pictures{groups}",
        f"{mistakes}: {review['mistakes']:,} of {review['of']:,}",
    ]


def _text(lines: list[str], figures: Figures, tables: list[TextTable], style: str) -> str:
    as_table, as_note = STYLES[style]
    if figures.get("review"):
        lines = [*lines, f"It is calibrated so that {promise_in_words(figures['review'])}."]
        lines += review_lines(figures["review"])
    lines = [*lines, *(f"Warning: {warning}" for warning in figures["warnings"])]
    parts = ["\n".join(as_note(printable(line)) for line in lines)]
    for table in tables:
        if table.rows:
            header, *rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
            parts.append(as_table(TextTable(table.caption, header, rows)))
    return "\n\n".join(parts)


def _classes(figures: Figures) -> TextTable:
    rows = [
        [name, str(row["pictures"]), _share(row, "precision"), _share(row, "recall")]
        for name, row in figures["per_class"].items()
    ]
    return TextTable("Classes", ["class", "pictures", "precision", "recall"], rows)


def _confusion(figures: Figures) -> TextTable:
    names, matrix = figures["classes"], figures["confusion"]
    if len(names) <= MOST_CLASSES_IN_MATRIX:
        rows = [[name, *map(str, counts)] for name, counts in zip(names, matrix, strict=True)]
        return TextTable("Confusion: a row's pictures were taken for the column's class", ["", *names], rows)
    confusions = []
    for name, counts in zip(names, matrix, strict=True):
        for taken_for, count in zip(names, counts, strict=True):
            if count and taken_for != name:
                confusions.append([name, taken_for, str(count)])
    confusions.sort(key=lambda row: -int(row[-1]))
    caption = "Commonest confusions (--json has the whole matrix)"
    return TextTable(caption, ["class", "taken for", "pictures"], confusions[:CONFUSIONS_SHOWN])


def _calibration(calibration: Figures) -> TextTable:
    rows = []
    for tenth in calibration["bins"]:
        low, high = tenth["range"]
        right = _share(tenth, "accuracy", "interval")
        rows.append([f"{low} to {high}%", str(tenth["pictures"]), f"{tenth['confidence']:.1f}%", right])
    caption = f"Calibration: confidence is {calibration['error']:.1f} points from accuracy, on average"
    return TextTable(caption, ["confidence", "pictures", "mean", "right"], rows)


def _share(figures: Figures, key: str, interval_key: str = "", unit: str = "%") -> str:
    """A figure with its interval, which by default stands under `KEY_interval`."""
    if figures[key] is None:
        return "-"
    low, high = figures[interval_key or f"{key}_interval"]
    return f"{figures[key]:.1f}{unit} ({low:.1f} to {high:.1f})"
