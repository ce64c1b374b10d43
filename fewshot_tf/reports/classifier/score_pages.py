"""A classifier's test as one self-contained page: its figures, and the pictures that are worth a look."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.classifier import STRANGER, Classifier, PairedScores, PictureInput, Scores
from fewshot_tf.reports.classifier.picture_pages import Card, write_page

TEST_PAGE = "page of a test"
# They bound the page and the memory.
MOST_PER_CONFUSION, MOST_PER_SECTION, MOST_CARDS, MOST_CLASSES_IN_MATRIX = 24, 200, 2_000, 40


class Section(NamedTuple):
    subject: Any
    total: int
    """How many pictures it has. Only the first get a card."""
    cards: list[Card]


class ScorePage(NamedTuple):
    """The page of one test. The pictures that it shows are read again; their features are in the cache."""

    path: Path
    classifier: Classifier
    strictness: float

    def write_mistakes(self, scores: Scores, figures: dict[str, Any]) -> None:
        """The surest mistakes come first, since they are the likeliest wrong labels."""
        is_mistake = (scores.truth != STRANGER) & (scores.truth != scores.predicted)
        pictures = _by_subject(
            scores,
            is_mistake,
            -scores.confidences,
            lambda row: (scores.classes[scores.truth[row]], scores.classes[scores.predicted[row]]),
        )
        commonest = sorted(pictures, key=lambda pair: (-len(pictures[pair]), pair))
        write_page(
            self.path,
            TEST_PAGE,
            "label_sets.html" if scores.is_multi_label else "mistakes.html",
            figures=figures,
            sections=self._sections({pair: pictures[pair] for pair in commonest}, MOST_PER_CONFUSION),
            anchors={pair: number for number, pair in enumerate(commonest, 1)},
            has_matrix=len(scores.classes) <= MOST_CLASSES_IN_MATRIX,
        )

    def write_inspection(self, scores: Scores, figures: dict[str, Any]) -> None:
        """The defects that look most like good parts come first, and then the strangest good parts."""
        is_defect = scores.truth == STRANGER
        missed = _by_subject(
            scores, is_defect & scores.known, -scores.familiarities, lambda row: scores.pictures[row].label
        )
        false_alarms = _by_subject(scores, ~is_defect & ~scores.known, scores.familiarities, lambda _: None)
        sections = self._sections(dict(sorted(missed.items())) | false_alarms, MOST_PER_SECTION)
        write_page(self.path, TEST_PAGE, "inspection.html", figures=figures, sections=sections)

    def write_comparison(self, paired: PairedScores, verdict: str) -> None:
        pictures = defaultdict(list)
        for change in paired.changed:
            pictures[change.outcome].append(change.labelled.picture)
        write_page(
            self.path,
            TEST_PAGE,
            "comparison.html",
            figures=paired.figures,
            verdict=verdict,
            sections=self._sections(pictures, MOST_PER_SECTION),
            changes={change["path"]: change for change in paired.figures["changed"]},
        )

    def _sections(self, pictures_by_subject: dict[Any, list[PictureInput]], most: int) -> list[Section]:
        sections = []
        room = MOST_CARDS
        for subject, pictures in pictures_by_subject.items():
            answers = self.classifier.answers(pictures[: min(most, room)], self.strictness)
            cards = [Card.of(answer) for answer in answers if answer.pixels is not None]
            sections.append(Section(subject, len(pictures), cards))
            room -= len(cards)
        return sections


def _by_subject(
    scores: Scores, is_shown: np.ndarray, order: np.ndarray, subject_of: Callable[[int], Any]
) -> dict[Any, list[PictureInput]]:
    """The pictures to show under each subject, with the lowest `order` first."""
    pictures = defaultdict(list)
    for row in np.argsort(order, kind="stable"):
        if is_shown[row]:
            pictures[subject_of(row)].append(scores.pictures[row].picture)
    return pictures
