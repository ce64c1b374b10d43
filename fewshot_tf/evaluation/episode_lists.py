"""Episodes as a file of paths and labels, so that two libraries can be scored on the same ones."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.episode import Draw
from pipelines.errors import UserError
from pipelines.outputs import output_file
from pipelines.records import Records
from pipelines.storage import check_format

EPISODE_LIST = "list of episodes"
LIST_FORMAT = 1
LINE_FORM = '{"support": [["path", "label"], ...], "query": [["path", "label"], ...]}'


def save_episodes(path: Path, draws: Iterable[Draw], records: Records) -> None:
    """JSON Lines: a header, then an episode a line."""

    def items(numbers: np.ndarray, labels: np.ndarray) -> list[list[str | None]]:
        return [
            [records.names[number], records.class_names[records.labels[number]] if label >= 0 else None]
            for number, label in zip(numbers.tolist(), labels.tolist(), strict=True)
        ]

    with output_file(path, EPISODE_LIST) as file:
        file.write(json.dumps({"format": LIST_FORMAT, "data": records.benchmark}) + "\n")
        for draw in draws:
            for task in range(len(draw.classes)):
                support = items(draw.support[task, 0], draw.support_labels[task, 0])
                query = items(draw.query[task, 0], draw.query_labels[task, 0])
                file.write(json.dumps({"support": support, "query": query}) + "\n")


class EpisodeList:
    """A file of episodes, checked against the records when opened and read again at each pass."""

    def __init__(self, path: Path, records: Records) -> None:
        self.path = path
        self.records = records
        self._by_file_name: dict[str, list[int]] = defaultdict(list)
        for number, name in enumerate(records.names):
            self._by_file_name[name.rpartition("/")[2]].append(number)
        self._found: dict[tuple[str, str | None], int] = {}
        self.count = 0
        used = np.zeros(len(records), bool)
        label_orders: set[bytes] = set()
        for draw in self._episodes():
            self.count += 1
            used[draw.support] = used[draw.query] = True
            if len(label_orders) < 2:
                label_orders.add(draw.query_labels.tobytes())
        if self.count < 2:
            raise UserError(f"{path} holds {self.count} episodes; an interval needs at least 2.")
        self.pictures = np.flatnonzero(used)
        self.position_tells_label = len(label_orders) == 1

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        episodes = itertools.islice(self._episodes(), tasks)
        for _, alike in itertools.groupby(episodes, lambda draw: [part.shape for part in draw]):
            while group := list(itertools.islice(alike, batch)):  # episodes of one shape
                yield Draw(*(np.concatenate(parts) for parts in zip(*group, strict=True)))

    def _episodes(self) -> Iterator[Draw]:
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                for number, line in enumerate(file, 1):
                    draw = self._parse(line, f"{self.path}, line {number}") if line.strip() else None
                    if draw:
                        yield draw
        except UnicodeDecodeError as error:
            raise UserError(f"{self.path} is not UTF-8 text. Save it again as UTF-8.") from error

    def _parse(self, line: str, place: str) -> Draw | None:
        """The line's episode, or None for the header. `place` names the line in messages."""
        try:
            content = json.loads(line)
            if "format" in content and "support" not in content:
                check_format(self.path, float(content["format"]), LIST_FORMAT)
                return None
            support = self._items(content["support"], place)
            query = self._items(content["query"], place)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{place} is no episode ({error!r}). Write each on one line as {LINE_FORM}."
            ) from error
        first_shots: dict[str, int] = {}
        for number, label in support:
            if label is not None:
                first_shots.setdefault(label, number)
        if len(first_shots) < 2 or not query:
            raise UserError(f"{place} needs support of at least two classes, and a query.")
        strangers = {label for _, label in query}.difference(first_shots)
        if strangers:
            raise UserError(f"{place} has a query labelled {strangers.pop()!r}, which no support picture is.")
        in_both = {number for number, _ in support} & {number for number, _ in query}
        if in_both:
            name = self.records.names[in_both.pop()]
            raise UserError(f"{place} has {name} as support and as query. Remove one.")
        label_numbers = {None: -1} | {label: number for number, label in enumerate(first_shots)}
        return Draw(
            classes=self.records.labels[[list(first_shots.values())]],
            support=np.array([[[number for number, _ in support]]]),
            support_labels=np.array([[[label_numbers[label] for _, label in support]]]),
            query=np.array([[[number for number, _ in query]]]),
            query_labels=np.array([[[label_numbers[label] for _, label in query]]]),
        )

    def _items(self, pairs: list[Any], place: str) -> list[tuple[int, str | None]]:
        """Each `[path, label]` as its picture's number and its label as text."""
        items = []
        for path, given_label in pairs:
            label = None if given_label is None else str(given_label)
            if (path, label) not in self._found:
                self._found[path, label] = self._find(path, label, place)
            items.append((self._found[path, label], label))
        return items

    def _find(self, path: str, label: str | None, place: str) -> int:
        """Other libraries' paths start higher or lower than ours, so one need only end with the other."""
        records = self.records
        theirs = "/" + path.replace("\\", "/").removeprefix("./")
        file_name = theirs.rpartition("/")[2]
        candidates = {number: "/" + records.names[number] for number in self._by_file_name.get(file_name, [])}
        matches = [number for number, ours in candidates.items() if ours == theirs]
        if not matches:
            matches = [
                number
                for number, ours in candidates.items()
                if theirs.endswith(ours) or ours.endswith(theirs)
            ]
        if len(matches) > 1:
            with_label = [
                number for number in matches if records.class_names[records.labels[number]] == label
            ]
            matches = with_label or matches
        if len(matches) != 1:
            problem = f"fits {len(matches)} pictures" if matches else "is not in the data"
            raise UserError(
                f"{place}: {path} {problem}. Check `data`, and write paths like {records.names[0]} with "
                f"labels like {records.class_names[0]}."
            )
        return matches[0]
