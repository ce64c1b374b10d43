"""The answer for one picture."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.data.label_sets import JOINER
from fewshot_tf.classifier.data.labels import UNKNOWN
from fewshot_tf.classifier.data.pictures import DecodedPicture, ExamplePicture, PictureInput, read_in_batches
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.head.heads import Head, MultiLabelHead
from fewshot_tf.classifier.head.review import ReviewRule
from fewshot_tf.classifier.maps import PlaceMap, place_map
from pipelines.sources.listing import NO_CLASS

RUNNERS_UP = 3


@dataclass(frozen=True)
class Prediction:
    """What `Classifier.predict` says of one picture. Printed, it reads like `apple (93%)`.

    Args:
        path: the file, or `<picture N>` for the Nth picture of a list.
        label: a class, or "unknown". With `multi_label`, its classes joined by ";", or "" for none.
        confidence: the probability of the likeliest class, given that the picture shows one of the classes.
            For a lone class, it is above a half if the picture is of it, and falls as the picture strays.
        known: whether it seems to show one of them.
        familiarity: how much it resembles that class. Pictures of something else score near 0.
        runners_up: the likeliest classes other than `label`, with their probabilities.
        nearest_example: the name of the example that it most resembles.
        nearest_label: that example's class.
        error: why it could not be read. It then has only `path` besides.
        review: whether a person should check it. It is None unless the classifier is calibrated.
        x: where the answer comes from most, as a share of the picture's width. Only the command `predict`
            sets it, when it draws maps.
        y: the same, as a share of its height.
        map: the file of that map.
        probabilities: with `multi_label`, each class's own probability.

    Examples:
        >>> from fewshot_tf import Prediction
        >>> print(Prediction("new.jpg", "apple", confidence=0.93, known=True))
        apple (93%)
    """

    path: str
    label: str | None = None
    confidence: float | None = None
    known: bool = False
    familiarity: float | None = None
    runners_up: tuple[tuple[str, float], ...] = ()
    nearest_example: str | None = None
    nearest_label: str | None = None
    error: str | None = None
    review: bool | None = None
    x: float | None = None
    y: float | None = None
    map: str | None = None
    probabilities: dict[str, float] | None = field(default=None, hash=False)

    def __str__(self) -> str:
        if self.error:
            return f"unreadable ({self.error})"
        return f"{self.label or NO_CLASS} ({self.confidence:.0%})" if self.known else UNKNOWN


class Answer(NamedTuple):
    """A prediction with what a gallery shows beside it."""

    prediction: Prediction
    pixels: np.ndarray | None = None
    nearest: ExamplePicture | None = None
    likeliest: int = -1
    """The number of the likeliest class, even for a picture that is called unknown."""
    probabilities: np.ndarray | None = None
    place_map: PlaceMap | None = None


class Predictor:
    """Words a head's decisions as answers. `shown` has each label's shown spelling, in the head's order."""

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        examples: ExampleSet,
        shown: dict[str, str],
        review_rule: ReviewRule | None,
    ) -> None:
        self._review_rule = review_rule
        self._encoder = encoder
        self._head = head
        self._examples = examples
        self._shown = shown
        self._classes = list(shown.values())
        self._threads = ThreadpoolController()

    def answers(self, pictures: Iterable[PictureInput], strictness: float, maps: bool) -> Iterator[Answer]:
        """In the pictures' order, holding one batch at a time."""
        for batch in read_in_batches(pictures, self._encoder.framing):
            answers = self._answer([picture for picture in batch if not picture.fault], strictness, maps)
            for picture in batch:
                if picture.fault:
                    review = True if self._review_rule else None
                    yield Answer(Prediction(picture.name, error=picture.fault, review=review))
                else:
                    yield next(answers)

    def _answer(self, pictures: list[DecodedPicture], strictness: float, maps: bool) -> Iterator[Answer]:
        features = self._encoder.embed_batch(pictures)
        # NumPy's other threads would go on spinning on the cores that the next batch needs.
        with self._threads.limit(limits=1, user_api="blas"):
            decision = self._head.decide(features, strictness)
            nearest_rows = self._nearest_rows(features)
        reviews = self._review_rule.needed(decision).tolist() if self._review_rule else [None] * len(pictures)
        for place, (picture, row) in enumerate(zip(pictures, nearest_rows, strict=True)):
            probabilities = decision.probabilities[place]
            likeliest = int(decision.likeliest[place])
            known = bool(decision.known[place])
            given = [likeliest] if known else []
            by_class = None
            if isinstance(self._head, MultiLabelHead):
                given = np.flatnonzero(self._head.present(probabilities)).tolist()
                by_class = dict(zip(self._classes, probabilities.tolist(), strict=True))
            ranking = np.argsort(-probabilities, kind="stable")
            others = ranking[~np.isin(ranking, given)] if len(ranking) > 1 else ranking[:0]
            nearest, nearest_label = None, ""
            if row is not None:
                nearest_label = self._examples.labels[row]
                nearest = ExamplePicture(
                    self._examples.names[row], self._examples.digests[row], self._encoder.framing
                )
            prediction = Prediction(
                path=picture.name,
                label=JOINER.join(self._classes[number] for number in given) if known else UNKNOWN,
                confidence=float(decision.confidences[place]),
                known=known,
                familiarity=float(decision.familiarities[place]),
                runners_up=tuple(
                    (self._classes[other], float(probabilities[other])) for other in others[:RUNNERS_UP]
                ),
                nearest_example=nearest.name if nearest else None,
                nearest_label=self._shown.get(nearest_label, nearest_label) if nearest else None,
                review=reviews[place],
                probabilities=by_class,
            )
            found_map = None
            if maps:
                found_map = place_map(
                    self._encoder, self._head, picture.pixels_or_error(), features[place], likeliest
                )
            yield Answer(prediction, picture.pixels, nearest, likeliest, probabilities, found_map)

    @functools.cached_property
    def _example_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The examples' rows, and their squared lengths."""
        rows = self._head.rows(self._examples.features)
        return rows, np.vecdot(rows, rows)

    def _nearest_rows(self, features: np.ndarray) -> list[int | None]:
        if not len(self._examples):
            return [None] * len(features)
        example_rows, squares = self._example_rows
        return np.argmin(squares - 2 * self._head.rows(features) @ example_rows.T, axis=1).tolist()
