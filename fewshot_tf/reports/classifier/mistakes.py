"""A classifier's test as one self-contained page: its figures, and the pictures that it got wrong."""

import heapq
from collections import defaultdict
from pathlib import Path
from typing import Any

from fewshot_tf.classifier import Answer
from fewshot_tf.reports.classifier.picture_pages import Card, write_page

TEST_PAGE = "page of a test"
# They bound the page and the memory. The surest mistakes are kept, since they are the likeliest wrong labels.
MOST_PER_CONFUSION, MOST_CARDS, MOST_CLASSES_IN_MATRIX = 24, 2_000, 40


class MistakesPage:
    def __init__(self) -> None:
        self._cards: dict[tuple[str, str], list[tuple[float, int, Card]]] = defaultdict(list)
        self._counts: dict[tuple[str, str], int] = defaultdict(int)
        self._kept = 0

    def add(self, truth: str, taken_for: str, answer: Answer) -> None:
        self._counts[truth, taken_for] += 1
        cards, place = self._cards[truth, taken_for], self._counts[truth, taken_for]
        if answer.pixels is None:
            return
        card = (answer.prediction.confidence or 0, -place, Card.of(answer))
        if len(cards) < MOST_PER_CONFUSION and self._kept < MOST_CARDS:
            heapq.heappush(cards, card)
            self._kept += 1
        else:
            heapq.heappushpop(cards, card)

    def write(self, path: Path, figures: dict[str, Any]) -> None:
        pairs = sorted(self._counts, key=lambda pair: (-self._counts[pair], pair))
        confusions = []
        for pair in pairs:
            cards = [card for _, _, card in sorted(self._cards[pair], reverse=True)]
            confusions.append((*pair, self._counts[pair], cards))
        write_page(
            path,
            TEST_PAGE,
            "mistakes.html",
            figures=figures,
            confusions=confusions,
            anchors={pair: number for number, pair in enumerate(pairs, 1)},
            has_matrix=len(figures["classes"]) <= MOST_CLASSES_IN_MATRIX,
        )
