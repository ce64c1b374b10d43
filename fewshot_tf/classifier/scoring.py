"""How a classifier does on labelled pictures that it has not learnt. All shares are in per cent."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.data.groups import SortedTests, sort_out_tests
from fewshot_tf.classifier.data.label_sets import classes_in, label_of, marks_of
from fewshot_tf.classifier.data.labels import LabelledPicture
from fewshot_tf.classifier.data.pictures import PictureInput, pixel_digest
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.head.accuracy import (
    STRANGER,
    accuracy_figures,
    accuracy_warnings,
    per_cent,
    share_of,
    wilson_interval,
)
from fewshot_tf.classifier.head.alarms import inspection_figures
from fewshot_tf.classifier.head.heads import DEFAULT_STRICTNESS, Decision, Head, MultiLabelHead
from fewshot_tf.classifier.head.inspection import OneClassHead
from fewshot_tf.classifier.head.label_set_figures import (
    LabelSetFigures,
    label_set_figures,
    label_set_warnings,
)
from fewshot_tf.classifier.head.review import Sample
from fewshot_tf.classifier.prediction import Answer
from pipelines.errors import some_of
from pipelines.pictures import UnreadablePicture
from pipelines.progress import progress_bar
from pipelines.sources.listing import NO_CLASS

CONFIDENCE_BINS = 10


class Scorable(Protocol):
    """What scoring needs of a `Classifier`."""

    encoder: Encoder
    head: Head
    example_set: ExampleSet

    @property
    def classes(self) -> list[str]: ...

    @property
    def class_numbers(self) -> dict[str, int]: ...

    def answers(self, pictures: Iterable[PictureInput], unknown: float | str) -> Iterator[Answer]: ...


class Scores(NamedTuple):
    """An entry for each new picture. It counts as its likeliest class, even if it is called unknown."""

    classes: list[str]
    pictures: list[LabelledPicture]
    groups: np.ndarray
    """A number that the pictures share which show the same thing."""
    truth: np.ndarray
    """`STRANGER` for a picture of a class that the classifier lacks."""
    predicted: np.ndarray
    confidences: np.ndarray
    familiarities: np.ndarray
    known: np.ndarray
    learnt: list[str]
    """The names of the pictures that are left out because they are examples."""
    repeats: list[str]
    """The names of those that are left out because they are near copies of an example, or of its group."""
    left_out: list[str]
    """Sentences on the pictures that have no entry."""
    good_class: int | None = None
    """It is set for an inspection that has learnt kinds of defect."""
    good_odds: np.ndarray | None = None
    """For such an inspection, how many times as likely good is as the likeliest kind of defect."""
    is_multi_label: bool = False
    """If so, each of `classes` joins some of the classifier's, and an answer is right only as a whole."""
    label_set_figures: LabelSetFigures | None = None

    @property
    def is_one_class(self) -> bool:
        return len(self.classes) == 1 and not self.is_multi_label

    def summary(self) -> dict[str, Any] | None:
        """The accuracies, or for one class the defects caught. It is None if no picture counts."""
        if self.is_multi_label:
            return dict(self.label_set_figures) if self.label_set_figures else None
        belongs = self.truth != STRANGER
        kinds = np.array([labelled.label for labelled in self.pictures], object)
        if self.is_one_class and self.pictures:
            return inspection_figures(kinds, belongs, self.familiarities, self.known, self.groups)
        if not belongs.any():
            return None
        figures = accuracy_figures(
            self.truth[belongs], self.predicted[belongs], self.classes, self.groups[belongs]
        )
        alarms = {}
        if self.good_odds is not None:
            passed = self.known & (self.predicted == self.good_class)
            alarms = inspection_figures(
                kinds, self.truth == self.good_class, self.good_odds, passed, self.groups
            )
        return {**alarms, **figures, "pictures": int(belongs.sum())}

    def details(self) -> dict[str, Any]:
        """The figures of each class, the confusion matrix, the calibration, and the shares called unknown."""
        belongs = self.truth != STRANGER
        truth, predicted = self.truth[belongs], self.predicted[belongs]
        return {
            "classes": self.classes,
            **_class_figures(truth, predicted, self.classes),
            "calibration": _calibration(self.confidences[belongs], truth == predicted),
            "called_unknown": {"own": _rate(~self.known[belongs]), "others": _rate(~self.known[~belongs])},
        }

    def warnings(self) -> list[str]:
        """What must be said beside the summary."""
        if self.is_one_class:
            return self.left_out
        if self.is_multi_label:
            return self.left_out + label_set_warnings(self.label_set_figures, "test pictures")
        messages = []
        strangers = [self.pictures[row].label for row in np.flatnonzero(self.truth == STRANGER)]
        if strangers:
            unseen = sorted({f"'{label}'" for label in strangers})
            messages.append(
                f"The accuracy leaves out {len(strangers):,} test pictures, of classes that have no example: "
                f"{some_of(unseen, 5)}."
            )
        messages += self.left_out
        summary: Any = self.summary()
        if summary:
            messages += accuracy_warnings(summary, len(self.classes), "test pictures")
        return messages

    def sample(self) -> Sample:
        """What review thresholds are set on, and tried on."""
        decision = Decision(
            probabilities=None,
            likeliest=self.predicted,
            confidences=self.confidences,
            familiarities=self.familiarities,
            known=self.known,
        )
        return Sample(decision, self.truth, self.groups, self.is_one_class)


def score_pictures(
    classifier: Scorable,
    tests: Sequence[LabelledPicture],
    strictness: float = DEFAULT_STRICTNESS,
) -> Scores:
    """Score the pictures that repeat no example."""
    classes, class_numbers = classifier.classes, classifier.class_numbers
    sorted_tests = sort_out_tests(tests, classifier.example_set, classifier.encoder.framing)
    if isinstance(classifier.head, MultiLabelHead):
        return _score_label_sets(classifier, classifier.head.thresholds, sorted_tests, strictness)
    pictures = sorted_tests.new
    truths = [class_numbers.get(test.label, STRANGER) for test in pictures]
    likeliest, predictions, probabilities = [], [], []
    for answer in _answers(classifier, pictures, strictness):
        likeliest.append(answer.likeliest)
        predictions.append(answer.prediction)
        probabilities.append(answer.probabilities)
    scores = Scores(
        classes,
        pictures,
        groups=sorted_tests.groups,
        truth=np.array(truths, int),
        predicted=np.array(likeliest, int),
        confidences=np.array([prediction.confidence for prediction in predictions], float),
        familiarities=np.array([prediction.familiarity for prediction in predictions], float),
        known=np.array([prediction.known for prediction in predictions], bool),
        learnt=sorted_tests.learnt,
        repeats=sorted_tests.repeats,
        left_out=_left_out(sorted_tests.unreadable, sorted_tests.learnt + sorted_tests.repeats),
    )
    if isinstance(classifier.head, OneClassHead) and len(classes) > 1 and pictures:
        good_class = int(classifier.head.good_class[0])
        chances = np.array(probabilities, float)
        good_odds = chances[:, good_class] / np.delete(chances, good_class, axis=1).max(axis=1).clip(1e-30)
        return scores._replace(good_class=good_class, good_odds=good_odds)
    return scores


def _score_label_sets(
    classifier: Scorable, thresholds: np.ndarray, sorted_tests: SortedTests, strictness: float
) -> Scores:
    # A picture that lies in two class folders is one picture, with both classes.
    first_rows: dict[str, int] = {}
    labels: dict[str, str] = {}
    answers = []
    for row, answer in enumerate(_answers(classifier, sorted_tests.new, strictness)):
        assert answer.pixels is not None
        digest = pixel_digest(answer.pixels)
        labels[digest] = label_of([labels.get(digest, ""), sorted_tests.new[row].label])
        if first_rows.setdefault(digest, row) == row:
            answers.append(answer._replace(pixels=None))

    classes = classifier.classes
    rows = list(first_rows.values())
    pictures = [sorted_tests.new[row]._replace(label=labels[digest]) for digest, row in first_rows.items()]
    marks = marks_of(labels.values(), classes)
    right = [label_of(itertools.compress(classes, row)) or NO_CLASS for row in marks]
    given = [answer.prediction.label or NO_CLASS for answer in answers]
    label_sets, numbers = np.unique(np.array(right + given, object), return_inverse=True)
    probabilities = np.array([answer.probabilities for answer in answers], np.float32)
    left_out = _left_out(sorted_tests.unreadable, sorted_tests.learnt + sorted_tests.repeats)
    strangers = [name for name in classes_in(label_of(labels.values())) if name not in classes]
    if strangers:
        left_out.append(f"The test leaves out the classes that have no example: {some_of(strangers, 5)}.")
    return Scores(
        label_sets.tolist(),
        pictures,
        groups=sorted_tests.groups[rows],
        truth=numbers[: len(right)],
        predicted=numbers[len(right) :],
        confidences=np.array([answer.prediction.confidence for answer in answers], float),
        familiarities=np.ones(len(rows)),
        known=np.ones(len(rows), bool),
        learnt=sorted_tests.learnt,
        repeats=sorted_tests.repeats,
        left_out=left_out,
        is_multi_label=True,
        label_set_figures=label_set_figures(
            marks, probabilities, thresholds, classes, sorted_tests.groups[rows]
        ),
    )


def _answers(classifier: Scorable, tests: Sequence[LabelledPicture], strictness: float) -> Iterator[Answer]:
    with progress_bar("Testing", len(tests), "picture") as bar:
        for answer in classifier.answers((test.picture for test in tests), strictness):
            if answer.prediction.error:  # it has changed since it was read
                raise UnreadablePicture(answer.prediction.path, answer.prediction.error)
            yield answer
            bar.update()


def _left_out(unreadable: list[str], copies: list[str]) -> list[str]:
    messages = []
    if unreadable:
        messages.append(f"The test leaves out what cannot be read: {some_of(unreadable, 5)}.")
    if copies:
        pictures = "1 picture that repeats" if len(copies) == 1 else f"{len(copies):,} pictures that repeat"
        messages.append(
            f"The test leaves out {pictures} an example, which would flatter it: {some_of(copies, 3)}."
        )
    return messages


def _class_figures(truth: np.ndarray, predicted: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """Each class's precision and recall, which are None without a picture, and the confusion matrix."""
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support  # slow to import

    numbers = np.arange(len(classes))
    # scikit-learn takes few pictures of many classes, or of one, for a mistake.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        confusion = confusion_matrix(truth, predicted, labels=numbers)
        precisions, recalls, _, supports = precision_recall_fscore_support(truth, predicted, labels=numbers)
    per_class = {}
    for number, name in enumerate(classes):
        taken = int(confusion[:, number].sum())
        per_class[name] = {
            "pictures": int(supports[number]),
            "predicted": taken,
            **_with_interval("precision", precisions[number], taken),
            **_with_interval("recall", recalls[number], int(supports[number])),
        }
    return {"per_class": per_class, "confusion": confusion.tolist()}


def _with_interval(name: str, share: float, count: int) -> dict[str, Any]:
    if not count:
        return {name: None, f"{name}_interval": None}
    interval = [per_cent(limit) for limit in wilson_interval(share * count, count)]
    return {name: per_cent(share), f"{name}_interval": interval}


def _calibration(confidences: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """The accuracy in each tenth of confidence, and its mean gap from the confidence (Guo et al., 2017)."""
    bins = np.minimum((confidences * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
    return {
        "error": per_cent(np.abs(np.bincount(bins, confidences - right)).sum() / len(right)),
        "bins": [
            {
                "range": [100 * edge // CONFIDENCE_BINS for edge in (number, number + 1)],
                "pictures": int(np.sum(bins == number)),
                "confidence": per_cent(confidences[bins == number].mean()),
                **share_of(right[bins == number]),
            }
            for number in np.unique(bins).tolist()
        ],
    }


def _rate(hits: np.ndarray) -> dict[str, Any] | None:
    if not len(hits):
        return None
    share = share_of(hits)
    return {"share": share["accuracy"], "interval": share["interval"], "of": len(hits)}
