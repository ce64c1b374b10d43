"""A classifier's report, in words."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewshot_tf.classifier import FitReport
from fewshot_tf.cli.score_text import alarm_lines, label_set_lines, label_set_table
from fewshot_tf.cli.terminal import printable
from fewshot_tf.reports.tables import as_plain_text

HEADS = {
    "prototypes": "prototypes",
    "whitened": "whitened prototypes",
    "ridge": "ridge regression",
    "logistic": "logistic regression",
    "names": "the classes' names",
    "one class": "distance from the examples",
}
REASONS = {
    "duplicate": "the same picture is in {looks_like}",
    "mislabelled": "mislabelled? it looks like {looks_like}",
    "unrepresentative": "unrepresentative: unlike the rest of {label}",
}
WEAKEST_SHOWN = 5
CONFUSIONS_SHOWN = 5
FLAGGED_SHOWN = 100
BLOCKS_SHOWN = 3
WEIGHT_OF_NAMES_THAT_HELP = 0.15


def fit_summary(report: FitReport, out: Path) -> str:
    attention = " with its attention block" if report["attention"] else ""
    tiles = ", whole and in {} × {} tiles".format(*report["tiles"]) if max(report["tiles"]) > 1 else ""
    classes = "1 class" if report["classes"] == 1 else f"{report['classes']:,} classes"
    lines = [
        f"{classes} from {report['examples']:,} examples ({report['embedded']:,} newly "
        f"embedded); {report['backbone']}{attention} at {report['size']} px{tiles}",
        *_splits(report["splits"]),
        *([f"Held out together: {report['found_groups']}"] if report["found_groups"] else []),
        *_choices(report),
        *(_several_labels(report) if "multi_label" in report else _one_label(report)),
        "",
        f"Saved. Label pictures with: fewshot-tf predict {shlex.quote(str(out))} PICTURES",
    ]
    return "\n".join(map(printable, lines))


def _one_label(report: FitReport) -> list[str]:
    return [
        *_estimate(report),
        *_test(report["test"]),
        *(f"Warning: {warning}" for warning in report["warnings"]),
        *_weakest(report, "Weakest classes:"),
        *_weakest(report["test"], "Weakest classes in the test part:"),
        *_confusions(report),
        *_flagged(report),
    ]


def _several_labels(report: FitReport) -> list[str]:
    lines = [f"Warning: {warning}" for warning in report["warnings"]]
    parts = {"examples held out in turn": report["multi_label"], "test pictures": report["test"]}
    for pictures, figures in parts.items():
        if figures:
            table = label_set_table(figures, f"On {figures['pictures']:,} {pictures}, with 95% intervals")
            lines += ["", *as_plain_text(table).splitlines(), *label_set_lines(figures)]
    return lines


def _choices(report: FitReport) -> list[str]:
    """What the examples chose."""
    lines = []
    blocks = [f"{name} ({weight:.0%})" for name, weight in report["blocks"].items()]
    if len(blocks) > 1:
        lines.append("Counting most: " + "; ".join(blocks[:BLOCKS_SHOWN]))
    if report["name_weight"] is not None:
        helps = report["name_weight"] >= WEIGHT_OF_NAMES_THAT_HELP
        lines.append(
            "Class names: " + ("they help" if helps else "the examples give them little or no weight")
        )
    if "finetune" in report:
        tuning = report["finetune"]
        lines.append(
            f"Fine-tuning: {'kept' if tuning['kept'] else 'dropped'} ({tuning['before']:.1f}% before and "
            f"{tuning['after']:.1f}% after, on {tuning['held_out']:,} held-out examples)"
        )
    return lines


def _estimate(report: FitReport) -> list[str]:
    robust = ", with doubted examples counting for less" if report["head"]["robust"] else ""
    head = f"Head: {HEADS[report['head']['name']]}{robust}"
    if report["accuracy"] is None:
        return [head]
    in_groups = f", in {report['groups']:,} groups" if report["groups"] < report["held_out"] else ""
    return [
        head,
        "Estimated accuracy: "
        + _share(report, f"on {report['held_out']:,} examples held out in turn{in_groups}"),
        "Balanced accuracy: " + _share(report, "with each class counting the same", "balanced_"),
    ]


def _splits(splits: dict[str, int] | None) -> list[str]:
    if not splits:
        return []
    names = {"train": "train", "val": "validation"}
    learnt = " and ".join(f"{name} ({splits[split]:,})" for split, name in names.items() if splits[split])
    test = (
        f"test ({splits['test']:,}) is never learnt" if splits["test"] else "there is no labelled test part"
    )
    return [f"Splits: learnt from {learnt}; {test}"]


def _test(test: dict[str, Any] | None) -> list[str]:
    if not test:
        return []
    if "auroc" in test:
        return ["On the test part:", *(f"  {line}" for line in alarm_lines(test))]
    return [
        "Test accuracy: " + _share(test, f"on {test['pictures']:,} test pictures"),
        "Balanced test accuracy: " + _share(test, "with each class counting the same", "balanced_"),
    ]


def _weakest(figures: Mapping[str, Any] | None, title: str) -> list[str]:
    rows = []
    for weak in figures.get("weakest", [])[:WEAKEST_SHOWN] if figures else []:
        share = _share(weak, f"{weak['right']} of {weak['of']} right")
        rows.append(f"  {weak['class']}: {share}, taken for {weak['taken_for']}")
    return ["", title, *rows] if rows else []


def _share(figures: Mapping[str, Any], basis: str, kind: str = "") -> str:
    low, high = figures[f"{kind}interval"]
    return f"{figures[f'{kind}accuracy']:.1f}% (95% interval {low:.1f} to {high:.1f}, {basis})"


def _confusions(report: FitReport) -> list[str]:
    rows = [
        f"  {' and '.join(pair['classes'])}: {pair['mistakes']} of {pair['of']} examples"
        for pair in report["confused"]
    ]
    return ["", "Classes most often confused:", *rows[:CONFUSIONS_SHOWN]] if rows else []


def _flagged(report: FitReport) -> list[str]:
    rows = [
        f"  {example['path']}: {REASONS[example['reason']].format(**example)}"
        for example in report["flagged"]
    ]
    if not rows:
        return [] if report["accuracy"] is None else ["", "No example looks mislabelled or unrepresentative."]
    rest = [f"  and {len(rows) - FLAGGED_SHOWN:,} more, which --json lists"] if rows[FLAGGED_SHOWN:] else []
    return [
        "",
        "Examples to check (move or remove the wrong ones, then fit again):",
        *rows[:FLAGGED_SHOWN],
        *rest,
    ]
