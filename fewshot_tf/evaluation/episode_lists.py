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
        self.path, self.records = path, records
        self._by_file_name: dict[str, list[int]] = defaultdict(list)
        for number, name in enumerate(records.names):
            self._by_file_name[name.rpartition("/")[2]].append(number)
        self._found: dict[tuple[str, str | None], int] = {}
        self.count, used = 0, np.zeros(len(records), bool)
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
            while group := list(itertools.islice(alike, batch)):
                yield Draw(*(np.concatenate(parts) for parts in zip(*group, strict=True)))

    def _episodes(self) -> Iterator[Draw]:
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                for number, line in enumerate(file, 1):
                    if line.strip() and (draw := self._parse(line, f"{self.path}, line {number}")):
                        yield draw
        except UnicodeDecodeError as error:
            raise UserError(f"{self.path} is not UTF-8 text. Save it again as UTF-8.") from error

    def _parse(self, line: str, place: str) -> Draw | None:
        try:
            content = json.loads(line)
            if "format" in content and "support" not in content:
                check_format(self.path, float(content["format"]), LIST_FORMAT)
                return None
            support, query = (self._items(content[part], place) for part in ("support", "query"))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{place} is no episode ({error!r}). Write each on one line as {LINE_FORM}."
            ) from error
        first_shots = {label: number for number, label in reversed(support) if label is not None}
        labels = list(dict.fromkeys(label for _, label in support if label is not None))
        if len(labels) < 2 or not query:
            raise UserError(f"{place} needs support of at least two classes, and a query.")
        if strangers := {label for _, label in query}.difference(labels):
            raise UserError(f"{place} has a query labelled {strangers.pop()!r}, which no support picture is.")
        if shared := {number for number, _ in support} & {number for number, _ in query}:
            raise UserError(
                f"{place} has {self.records.names[shared.pop()]} as support and as query. Remove one."
            )
        places = {None: -1} | {label: n for n, label in enumerate(labels)}
        columns = ([(number, places[label]) for number, label in items] for items in (support, query))
        return Draw(
            self.records.labels[[[first_shots[label] for label in labels]]],
            *(column[None, None] for items in columns for column in np.array(items).T),
        )

    def _items(self, pairs: list[Any], place: str) -> list[tuple[int, str | None]]:
        items = [(path, None if label is None else str(label)) for path, label in pairs]
        for item in items:
            if item not in self._found:
                self._found[item] = self._find(*item, place)
        return [(self._found[item], item[1]) for item in items]

    def _find(self, path: str, label: str | None, place: str) -> int:
        """Other libraries' paths start higher or lower than ours, so one need only end with the other."""
        records, tail = self.records, "/" + path.replace("\\", "/").removeprefix("./")
        candidates = self._by_file_name.get(tail.rpartition("/")[2], [])
        matches = [
            n for n in candidates if tail.endswith(ours := "/" + records.names[n]) or ours.endswith(tail)
        ]
        matches = [n for n in matches if "/" + records.names[n] == tail] or matches
        if len(matches) > 1:
            matches = [n for n in matches if records.class_names[records.labels[n]] == label] or matches
        if len(matches) != 1:
            problem = f"fits {len(matches)} pictures" if matches else "is not in the data"
            raise UserError(
                f"{place}: {path} {problem}. Check `data`, and write paths like {records.names[0]} with "
                f"labels like {records.class_names[0]}."
            )
        return matches[0]
