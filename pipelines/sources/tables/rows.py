"""A table's content, whatever file it came from."""

from typing import NamedTuple

from pipelines.errors import UserError


class NoLabels(UserError):
    """The file does not say which pictures have which labels, so it may be about something else."""


class Row(NamedTuple):
    number: int
    cells: tuple[str, ...]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    title: str
    """How messages name it."""
    rows: list[Row]
    row_word: str = "line"
    split: str | None = None

    def mistake(self, row: Row, problem: str) -> UserError:
        return UserError(f"{self.title}, {self.row_word} {row.number} {problem}, or remove the row.")


def tidy_row(number: int, cells: list[str]) -> Row:
    return Row(number, tuple(cell.strip().strip("\ufeff\u200b") for cell in cells))
