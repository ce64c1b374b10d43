"""A comparison's summary as tables: plain text, Markdown or LaTeX."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fewshot_tf.runs.wording import budget_in_words, counts_in_words

ALL_PAIRS_UP_TO = 4


class TextTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


def comparison_text(summary: dict[str, Any], style: str) -> str:
    render, note = STYLES[style]
    return "\n\n".join([*map(render, comparison_tables(summary)), *map(note, summary["warnings"])])


def comparison_tables(summary: dict[str, Any]) -> list[TextTable]:
    """A table for each setting, so that inductive and transductive results never share a column."""
    tables = [_accuracies(summary, *setting) for setting in by_setting(summary["results"]).items()]
    names = list(dict.fromkeys(result["name"] for result in summary["results"]))
    shown = summary["differences"]
    if len(names) > ALL_PAIRS_UP_TO:
        shown = [difference for difference in shown if difference["minus"] == names[0]]
    for caption, same in (("Paired differences", True), ("Paired differences across settings", False)):
        differences = [difference for difference in shown if difference["same_setting"] == same]
        if differences:
            tables.append(_differences(summary, f"{caption}, in points, with 95% intervals", differences))
    return tables


def by_setting(results: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    inductive = [result for result in results if not result["transductive"]]
    transductive = [result for result in results if result["transductive"]]
    settings = {"Inductive": inductive, "Transductive": transductive}
    return {setting: members for setting, members in settings.items() if members}


def episodes_in_words(summary: dict[str, Any]) -> str:
    data = "each source" if _has_several_sources(summary) else summary["results"][0]["source"]
    if summary["protocol"] == "listed":
        return f"{data}, {summary['episodes']:,} listed episodes"
    return (
        f"{data}, {counts_in_words(summary)}, {summary['episodes']:,} "
        f"{summary['protocol']} {summary['split']} episodes"
    )


def shown_name(result: dict[str, Any]) -> str:
    return result["name"] + (" [LEAKING]" if result["leaking"] else "")


def _accuracies(summary: dict[str, Any], setting: str, results: list[dict[str, Any]]) -> TextTable:
    several = _has_several_sources(summary)
    columns = {
        "source": lambda result: result["source"] if several else "",
        "classes": lambda result: str(result["classes"]) if several else "",
        "run": shown_name,
        "method": _method,
        "poor shots": _poor_shots,
        "accuracy": lambda result: f"{result['accuracy']:.2f} ± {result['ci95']:.2f}",
        "SD of seeds": lambda result: "" if result["seed_sd"] is None else f"{result['seed_sd']:.2f}",
        "worst tenth": lambda result: f"{result['worst_tenth']:.1f}",
        "agreement": _agreement,
        "training": _training,
    }
    return filled_table(
        f"{setting}: {episodes_in_words(summary)}; per cent, with 95% intervals", columns, results
    )


def _has_several_sources(summary: dict[str, Any]) -> bool:
    return len({result["source"] for result in summary["results"]}) > 1


def _differences(summary: dict[str, Any], caption: str, differences: list[dict[str, Any]]) -> TextTable:
    columns = {
        "source": lambda pair: pair["source"] if _has_several_sources(summary) else "",
        "run": lambda pair: pair["name"],
        "minus": lambda pair: pair["minus"],
        "poor shots": _poor_shots,
        "across episodes": lambda pair: f"{pair['points']:+.2f} ± {pair['ci95']:.2f}",
        "across seeds": lambda pair: "" if pair["seed_ci95"] is None else f"± {pair['seed_ci95']:.2f}",
        "verdict": lambda pair: (
            ("better" if pair["points"] > 0 else "worse") if pair["clear"] else "cannot be told apart"
        ),
    }
    return filled_table(caption, columns, differences)


def _method(result: dict[str, Any]) -> str:
    if not result["method"]:
        return f"{result['head']} on {result['backbone']}"
    if result["head"]:
        return f"{result['head']} on {result['method']}'s {result['backbone']}"
    return f"{result['method']} on {result['backbone']}"


def _agreement(result: dict[str, Any]) -> str:
    return "{mean:.2f} ± {ci95:.2f}".format(**result["agreement"]) if "agreement" in result else ""


def _training(result: dict[str, Any]) -> str:
    if result.get("poor_share") or not result["budget"]:
        return ""
    return budget_in_words(result["budget"], result["kept_steps"])


def _poor_shots(entry: dict[str, Any]) -> str:
    if entry.get("poor_kind", "") in ("", "clean"):
        return entry.get("poor_kind", "")
    return f"{entry['poor_share']:.0%} {entry['poor_kind']}"


def filled_table(caption: str, columns: dict[str, Callable[[Any], str]], entries: Sequence[Any]) -> TextTable:
    """A line for each entry, without the columns that stay empty."""
    cells_by_title = {title: [cell(entry) for entry in entries] for title, cell in columns.items()}
    filled = {title: cells for title, cells in cells_by_title.items() if any(cells)}
    return TextTable(caption, list(filled), [list(row) for row in zip(*filled.values(), strict=True)])


def as_plain_text(table: TextTable) -> str:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (table.header, *table.rows)]
    return "\n  ".join([table.caption, *lines])


def _markdown_escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.splitlines()))


def _as_markdown(table: TextTable) -> str:
    rows = [[*map(_markdown_escaped, row)] for row in (table.header, *table.rows)]
    rows.insert(1, ["---"] * len(table.header))
    return "\n".join([_markdown_escaped(table.caption), "", *(f"| {' | '.join(row)} |" for row in rows)])


_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # after \\ they would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def _as_latex(table: TextTable) -> str:
    header, *rows = (
        " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in (table.header, *table.rows)
    )
    opening = [
        rf"\caption{{{table.caption.translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
    ]
    body = [r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([r"\begin{table}", *opening, *body, r"\end{tabular}", r"\end{table}"])


# How each style writes a table, and a note under it.
STYLES: dict[str, tuple[Callable[[TextTable], str], Callable[[str], str]]] = {
    "table": (as_plain_text, str),
    "markdown": (_as_markdown, _markdown_escaped),
    "latex": (_as_latex, lambda text: text.translate(_LATEX)),
}
