"""Predictions as one self-contained page of pictures, grouped by label."""

import base64
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fewshot_tf.classifier import UNKNOWN, Answer, Prediction, thumbnail
from pipelines.outputs import output_file

if TYPE_CHECKING:
    import jinja2

GALLERY = "gallery"
# It bounds the page and the memory. The least sure pictures are kept, since they are the ones to check.
MOST_PER_LABEL = 200


class Card(NamedTuple):
    doubt: float
    place: int
    prediction: Prediction
    picture: bytes
    nearest: bytes


def picture_page(template: str) -> "jinja2.Template":
    import jinja2  # here, since most predictions want no page

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters["jpeg"] = lambda content: f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
    return pages.get_template(template)


@contextmanager
def gallery_file(path: Path) -> Iterator[Callable[[Answer], None]]:
    """Yield a function that takes one answer. The page appears when the block ends."""
    cards: dict[str, list[Card]] = defaultdict(list)
    counts, unreadable = Counter[str](), []

    def add(answer: Answer) -> None:
        prediction, label = answer.prediction, str(answer.prediction.label)
        if answer.pixels is None:
            unreadable.append(prediction)
            return
        counts[label] += 1
        sureness = prediction.confidence if prediction.runners_up else prediction.familiarity  # or one class
        doubt = -(sureness or 0) if prediction.known else prediction.familiarity or 0
        nearest = answer.nearest.thumbnail if answer.nearest else b""
        card = Card(doubt, -counts[label], prediction, thumbnail(answer.pixels), nearest)
        (heapq.heappush if counts[label] <= MOST_PER_LABEL else heapq.heappushpop)(cards[label], card)

    with output_file(path, GALLERY) as file:
        yield add
        labels = sorted(cards, key=lambda label: (label != UNKNOWN, label))
        groups = [(label, counts[label], sorted(cards[label], reverse=True)) for label in labels]
        page = picture_page("gallery.html")
        file.writelines(page.generate(groups=groups, total=counts.total(), unreadable=unreadable))
