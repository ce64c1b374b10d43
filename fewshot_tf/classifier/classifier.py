"""The public `Classifier`. It refuses what it can before TensorFlow is imported."""

import copy
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewshot_tf.classifier import folder
from fewshot_tf.classifier.examples import (
    Examples,
    Labels,
    check_counts,
    list_examples,
    read_examples,
    warn_if_not_cropped,
)
from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS, strictness_of
from fewshot_tf.classifier.inputs import Pictures, is_one_picture, named_pictures
from fewshot_tf.classifier.prediction import Prediction
from fewshot_tf.classifier.settings import AUTO, HEAD_NAMES
from fewshot_tf.classifier.source import DEFAULT_BACKBONE, choose_source
from fewshot_tf.classifier.splits import learnable, report_on_splits
from pipelines.errors import unknown_name
from pipelines.pictures import UnreadablePicture
from pipelines.sources.spellings import warn_of_doubtful_labels

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted

__all__ = ["Classifier"]

Place = str | os.PathLike[str]


class Classifier:
    """Labels pictures after a few examples of each class. Make one with `fit` or `load`.

    A picture is a path, a Pillow image, an array `[rows, columns, 3]` or a file's bytes. Input that the
    caller can mend raises `UserError`.

    Example:
        >>> from fewshot_tf import Classifier
        >>> classifier = Classifier.fit("photos", backbone="runs/melr")
        >>> classifier.predict("new.jpg").label in ("cats", "dogs", "unknown")
        True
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
        """Learn the classes from a few examples of each.

        Where the source has splits, train and validation are learnt, and the test part is only scored.

        Args:
            examples: a folder of class folders, a table or a zip; a mapping of label to pictures; or
                pictures, with `labels`.
            labels: one for each picture, as text, numbers, bytes, tensors or one-hot rows.
            backbone: "dinov2-small", "resnet18", or a run folder from `train`.
            init: a folder with the pretrained backbone's `model.safetensors`, in place of the model hub.
            size: the side of the backbone's input. By default it follows the examples' size.
            crop: the share of a picture's short side that is kept.
            head: "prototypes", "whitened", "ridge" or "logistic". By default cross-validation chooses.
            skip_unreadable: leave out examples that cannot be read, and do not refuse them.

        Returns:
            The classifier. Its `report` says how good it is.

        Example:
            >>> Classifier.fit("photos", backbone="runs/melr").classes
            ['cats', 'dogs']
            >>> Classifier.fit({"purrs": "photos/cats", "barks": "photos/dogs"}, backbone="runs/melr").classes
            ['barks', 'purrs']
        """
        if head not in HEAD_NAMES:
            raise unknown_name("head", head, HEAD_NAMES)
        listed = list_examples(examples, labels)
        warn_of_doubtful_labels({one.label for one in listed})
        to_learn = learnable(listed)
        check_counts([one.label for one in to_learn])
        source = choose_source(backbone, init, size, crop, [one.named for one in to_learn])
        if crop is not None:
            warn_if_not_cropped(to_learn, source.spec.framing)
        read = read_examples(to_learn, source.spec.framing, skip_unreadable)

        from fewshot_tf.classifier.encoder import Encoder
        from fewshot_tf.classifier.fitted import Fitted

        encoder = Encoder.of(source)
        features, embedded = encoder.embed_examples(read)
        fitted = Fitted.learn(encoder, [example for example, _ in read], features, head, embedded)
        fitted.report.update(report_on_splits(fitted, listed))
        return cls(fitted)

    @classmethod
    def load(cls, path: Place) -> "Classifier":
        """Read a saved classifier. It needs neither the examples nor a network, and runs no stored code.

        Args:
            path: a folder that `save` or the command `fit` wrote.

        Returns:
            The classifier, which answers as the saved one did.

        Example:
            >>> Classifier.fit("photos", backbone="runs/melr").save("pets")
            >>> Classifier.load("pets").classes
            ['cats', 'dogs']
        """
        return cls(load_fitted(Path(path).expanduser()))

    @property
    def classes(self) -> list[str]:
        """The classes' names, as predictions spell them.

        Returns:
            A sorted list. A class that is called "unknown" stands there as "unknown (class)".

        Example:
            >>> Classifier.fit("photos", backbone="runs/melr").classes
            ['cats', 'dogs']
        """
        return list(self._fitted.classes)

    @property
    def report(self) -> dict[str, Any]:
        """How good the classifier is, and which examples to look at.

        Returns:
            Plain data for JSON: `accuracy` and `balanced_accuracy` in per cent with their intervals (None
            with too few examples), `weakest` and `confused` classes, `flagged` examples, `warnings`, and
            the figures of a `test` part.

        Example:
            >>> Classifier.fit("photos", backbone="runs/melr").report["classes"]
            2
        """
        return copy.deepcopy(self._fitted.report)

    def predict(self, pictures: Pictures, *, unknown: float | str = DEFAULT_STRICTNESS) -> Any:
        """Label one picture, or many.

        Args:
            pictures: a picture, or a folder, a list or a stack of them.
            unknown: "off", or the share of the classes' own pictures that may be called unknown.

        Returns:
            A `Prediction` for one picture, and otherwise a list of them. In a list, a picture that cannot
            be read has its `error` set; alone, it raises `UserError`.

        Example:
            >>> classifier = Classifier.fit("photos", backbone="runs/melr")
            >>> answer = classifier.predict("new.jpg", unknown="off")
            >>> answer.label in classifier.classes, 0.5 <= answer.confidence <= 1
            (True, True)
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
        """`predict` as a stream, which holds one batch of pictures at a time.

        Args:
            pictures: as for `predict`, or any iterable of pictures.
            unknown: as for `predict`.

        Returns:
            An iterator with a `Prediction` for each picture, in order. An unreadable one has its `error` set.

        Example:
            >>> classifier = Classifier.fit("photos", backbone="runs/melr")
            >>> [(one.path, one.error is None) for one in classifier.predict_each(["new.jpg", "gone.jpg"])]
            [('new.jpg', True), ('gone.jpg', False)]
        """
        answers = self._fitted.answers(named_pictures(pictures), strictness_of(unknown))
        return (answer.prediction for answer in answers)

    def add(
        self, examples: Examples, labels: Labels = None, *, skip_unreadable: bool = False
    ) -> "Classifier":
        """Learn further examples, of old classes or new. The earlier pictures are not needed.

        Args:
            examples: as for `fit`.
            labels: as for `fit`, or one label for all the pictures.
            skip_unreadable: as for `fit`.

        Returns:
            This classifier, changed.

        Example:
            >>> classifier = Classifier.fit("photos", backbone="runs/melr")
            >>> classifier.add("new.jpg", "rabbits").classes
            ['cats', 'dogs', 'rabbits']
        """
        old = self._fitted
        # A label that was copied from a prediction names the same class as the user's own spelling.
        old_labels = dict.fromkeys(example.label for example in old.examples)
        own = {shown.strip(): label for shown, label in zip(old.classes, old_labels, strict=True)}
        listed = [
            one._replace(label=own.get(one.label, one.label)) for one in list_examples(examples, labels)
        ]
        warn_of_doubtful_labels({*old_labels, *(one.label for one in listed)})
        to_learn = learnable(listed)
        check_counts([one.label for one in old.examples] + [one.label for one in to_learn])
        read = read_examples(to_learn, old.encoder.framing, skip_unreadable, old.examples)
        features, embedded = old.encoder.embed_examples(read)
        everything = [*old.examples, *(example for example, _ in read)]
        fitted = old.learn(old.encoder, everything, np.vstack([old.features, features]), old.head, embedded)
        fitted.report.update(report_on_splits(fitted, listed))
        self._fitted = fitted
        return self

    def save(self, path: Place) -> None:
        """Write a folder that can be moved anywhere, and that `load` and the commands read.

        Args:
            path: a new or empty folder, or that of an earlier classifier, which is replaced.

        Example:
            >>> Classifier.fit("photos", backbone="runs/melr").save("pets")
        """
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
