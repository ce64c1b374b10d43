"""The public `Classifier`. It refuses what it can before TensorFlow is imported."""

import copy
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewshot_tf.classifier import folder
from fewshot_tf.classifier.examples import Examples, Labels, check_counts, list_examples, read_examples
from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS, strictness_of
from fewshot_tf.classifier.inputs import Pictures, is_one_picture, named_pictures
from fewshot_tf.classifier.prediction import Prediction
from fewshot_tf.classifier.settings import AUTO, HEAD_NAMES
from fewshot_tf.classifier.source import DEFAULT_BACKBONE, choose_source
from pipelines.errors import unknown_name
from pipelines.pictures import UnreadablePicture

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted

__all__ = ["Classifier"]

Place = str | os.PathLike[str]


class Classifier:
    """Labels pictures after a few examples of each class. Make one with `fit` or `load`.

    A picture is a path, a Pillow image, an array `[rows, columns, 3]` or a file's bytes. Input that the
    caller can mend raises `UserError`.
    """

    def __init__(self, fitted: "Fitted") -> None:
        self._fitted = fitted

    @classmethod
    def fit(
        cls,
        examples: Examples,
        labels: Labels = None,
        *,
        backbone: Place = DEFAULT_BACKBONE,
        init: Place | None = None,
        size: int | None = None,
        crop: float | None = None,
        head: str = AUTO,
        skip_unreadable: bool = False,
    ) -> "Classifier":
        """Learn from class folders, a CSV, a mapping of label to pictures, or pictures and labels.

        Args:
            backbone: "dinov2-small", "resnet18", or a run folder from `train`.
            init: a folder with the pretrained backbone's `model.safetensors`, in place of the model hub.
            size: the side of the backbone's input. By default it follows the examples' size.
            crop: the share of a picture's short side that is kept.
            head: "prototypes", "whitened", "ridge" or "logistic". By default cross-validation chooses.
            skip_unreadable: leave out examples that cannot be read, and do not refuse them.
        """
        if head not in HEAD_NAMES:
            raise unknown_name("head", head, HEAD_NAMES)
        listed = list_examples(examples, labels)
        check_counts([one.label for one in listed])
        source = choose_source(backbone, init, size, crop, [one.named for one in listed])
        read = read_examples(listed, source.spec.framing, skip_unreadable)

        from fewshot_tf.classifier.encoder import Encoder
        from fewshot_tf.classifier.fitted import Fitted

        encoder = Encoder.of(source)
        features, embedded = encoder.embed_examples(read)
        return cls(Fitted.learn(encoder, [example for example, _ in read], features, head, embedded))

    @classmethod
    def load(cls, path: Place) -> "Classifier":
        """Read what `save` wrote. It needs neither the examples nor a network, and runs no stored code."""
        return cls(load_fitted(Path(path).expanduser()))

    @property
    def classes(self) -> list[str]:
        return list(self._fitted.classes)

    @property
    def report(self) -> dict[str, Any]:
        """What `fit --json` prints: the estimate, confused classes, flagged examples and warnings."""
        return copy.deepcopy(self._fitted.report)

    def predict(self, pictures: Pictures, *, unknown: float | str = DEFAULT_STRICTNESS) -> Any:
        """A `Prediction` for one picture; a list of them for a folder, a list or a stack of pictures.

        Args:
            unknown: "off", or the share of the classes' own pictures that may be called unknown.
        """
        predictions = list(self.predict_each(pictures, unknown=unknown))
        if not is_one_picture(pictures):
            return predictions
        if predictions[0].error:
            raise UnreadablePicture(predictions[0].path, predictions[0].error)
        return predictions[0]

    def predict_each(
        self, pictures: Pictures, *, unknown: float | str = DEFAULT_STRICTNESS
    ) -> Iterator[Prediction]:
        """`predict` as a stream, for any number of pictures. An unreadable one has its `error` set."""
        answers = self._fitted.answers(named_pictures(pictures), strictness_of(unknown))
        return (answer.prediction for answer in answers)

    def add(
        self, examples: Examples, labels: Labels = None, *, skip_unreadable: bool = False
    ) -> "Classifier":
        """Learn further examples, of old classes or new, given as to `fit`. Returns this classifier.

        One label may stand for all the pictures: `add("limes/", "lime")`.
        """
        old = self._fitted
        # A label that was copied from a prediction names the same class as the user's own spelling.
        own = dict(zip(old.classes, dict.fromkeys(example.label for example in old.examples), strict=True))
        listed = [
            one._replace(label=own.get(one.label, one.label)) for one in list_examples(examples, labels)
        ]
        check_counts([one.label for one in old.examples] + [one.label for one in listed])
        read = read_examples(listed, old.encoder.framing, skip_unreadable, old.examples)
        features, embedded = old.encoder.embed_examples(read)
        everything = [*old.examples, *(example for example, _ in read)]
        self._fitted = old.learn(
            old.encoder, everything, np.vstack([old.features, features]), old.head, embedded
        )
        return self

    def save(self, path: Place) -> None:
        """Write a folder that can be moved anywhere. An earlier classifier there is replaced."""
        folder.write_classifier(Path(path).expanduser(), *self._fitted.stored())

    def __repr__(self) -> str:
        return "<Classifier: {classes} classes, {examples} examples, {backbone}>".format(
            **self._fitted.report
        )


def load_fitted(path: Path) -> "Fitted":
    description = folder.read_description(path)
    with folder.damage_as_user_error(path):
        arrays = folder.read_arrays(path, description)

        from fewshot_tf.classifier.fitted import Fitted

        return Fitted.from_stored(description, arrays)
