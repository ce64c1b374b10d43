"""How a classifier does on labelled pictures that it has not learnt."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fewshot_tf.classifier.accuracy import (
    accuracy_figures,
    accuracy_of,
    accuracy_warnings,
    calibration_figures,
    class_figures,
)
from fewshot_tf.classifier.examples import Labelled, pixel_digest
from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS
from fewshot_tf.classifier.prediction import Answer
from pipelines.errors import some_of
from pipelines.progress import progress_bar

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted

STRANGER = -1


class Scores(NamedTuple):
    """For each readable picture. It counts as its likeliest class, even if it would be called unknown."""

    classes: list[str]
    truth: np.ndarray
    """`STRANGER` for a picture of a class that the classifier lacks."""
    predicted: np.ndarray
    confidences: np.ndarray
    known: np.ndarray
    warnings: list[str]

    def summary(self) -> dict[str, Any] | None:
        """The accuracies, on the pictures of the classifier's classes; None if there is none."""
        if not (own := self.truth != STRANGER).any():
            return None
        return {
            **accuracy_figures(self.truth[own], self.predicted[own], self.classes),
            "pictures": int(own.sum()),
        }

    def details(self) -> dict[str, Any]:
        own = self.truth != STRANGER
        truth, predicted = self.truth[own], self.predicted[own]
        return {
            "classes": self.classes,
            **class_figures(truth, predicted, self.classes),
            "calibration": calibration_figures(self.confidences[own], truth == predicted),
            "called_unknown": {"own": _share(~self.known[own]), "others": _share(~self.known[~own])},
        }


def pictures_to_score(listed: Sequence[Labelled]) -> list[Labelled]:
    """The test part where there is one, and otherwise everything."""
    return [one for one in listed if one.split == "test"] or list(listed)


def score_pictures(
    fitted: "Fitted",
    tests: Sequence[Labelled],
    strictness: float = DEFAULT_STRICTNESS,
    on_mistake: Callable[[str, str, Answer], None] | None = None,
) -> Scores:
    """`on_mistake` is given the right class, the likeliest one, and the answer."""
    digests = {example.digest for example in fitted.examples}
    rows, unreadable, copies = [], [], []
    with progress_bar("Testing", len(tests), "picture") as bar:
        for one, answer in zip(tests, fitted.answers((one.named for one in tests), strictness), strict=True):
            bar.update()
            if answer.pixels is None:
                unreadable.append(f"{one.named.name} ({answer.prediction.error})")
                continue
            truth = fitted.class_numbers.get(one.label, STRANGER)
            rows.append((truth, answer.likeliest, answer.prediction.confidence, answer.prediction.known))
            if on_mistake and truth not in (STRANGER, answer.likeliest):
                on_mistake(fitted.classes[truth], fitted.classes[answer.likeliest], answer)
            if pixel_digest(answer.pixels) in digests:
                copies.append(one.named.name)
    strangers = [one.label for one in tests if one.label not in fitted.class_numbers]
    columns = np.array(rows, "i8,i8,f8,?")
    warnings = _warnings(strangers, unreadable, copies)
    scores = Scores(fitted.classes, columns["f0"], columns["f1"], columns["f2"], columns["f3"], warnings)
    if summary := scores.summary():
        warnings += accuracy_warnings(summary, len(fitted.classes), "test pictures")
    return scores


def _warnings(strangers: list[str], unreadable: list[str], copies: list[str]) -> list[str]:
    warnings = []
    if unseen := sorted({f"'{label}'" for label in strangers}):
        warnings.append(
            f"The accuracy leaves out {len(strangers):,} test pictures, of classes that have no example: "
            f"{some_of(unseen, 5)}."
        )
    if unreadable:
        warnings.append(f"The test leaves out what cannot be read: {some_of(unreadable, 5)}.")
    if copies:
        warnings.append(
            f"{len(copies):,} of the test pictures are copies of examples, which flatters the test "
            f"accuracy: {some_of(copies, 3)}."
        )
    return warnings


def _share(hits: np.ndarray) -> dict[str, Any] | None:
    if not len(hits):
        return None
    figures = accuracy_of(int(hits.sum()), len(hits))
    return {"share": figures["accuracy"], "interval": figures["interval"], "of": len(hits)}
