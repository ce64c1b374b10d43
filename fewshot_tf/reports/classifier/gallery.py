"""Predictions as one self-contained page of pictures, grouped by label."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fewshot_tf.classifier import UNKNOWN, Answer, Prediction
from fewshot_tf.reports.classifier.picture_pages import Card, write_page
from pipelines.sources.listing import NO_CLASS

GALLERY = "gallery"
# It bounds the page and the memory. The least sure pictures are kept, since they are the ones to check.
MOST_PER_LABEL = 200


@contextmanager
def gallery_file(path: Path) -> Iterator[Callable[[Answer], None]]:
    """Yield a function that takes one answer. The page appears when the block ends."""
    heaps: dict[str, list[tuple[float, int, Card]]] = defaultdict(list)
    counts = Counter[str]()
    unreadable = []

    def add(answer: Answer) -> None:
        if answer.pixels is None:
            unreadable.append(answer.prediction)
            return
        label = answer.prediction.label or NO_CLASS
        counts[label] += 1
        # Of equally doubtful pictures, the first are kept.
        heapq.heappush(heaps[label], (_doubt(answer.prediction), -counts[label], Card.of(answer)))
        if len(heaps[label]) > MOST_PER_LABEL:
            heapq.heappop(heaps[label])

    yield add
    groups = []
    for label in sorted(heaps, key=lambda label: (label != UNKNOWN, label)):
        cards = [card for _, _, card in sorted(heaps[label], reverse=True)]
        groups.append((label, counts[label], cards))
    write_page(path, GALLERY, "gallery.html", groups=groups, total=counts.total(), unreadable=unreadable)


def _doubt(prediction: Prediction) -> float:
    """It is the higher, the likelier the label is wrong."""
    familiarity = prediction.familiarity or 0
    if not prediction.known:
        return familiarity
    has_other_classes = bool(prediction.runners_up)
    return -(prediction.confidence or 0) if has_other_classes else -familiarity
