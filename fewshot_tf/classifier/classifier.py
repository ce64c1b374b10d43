"""The public `Classifier`. It refuses what it can before TensorFlow is imported."""

import copy
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewshot_tf.classifier.examples import (
    Example,
    Examples,
    Labelled,
    Labels,
    check_counts,
    list_examples,
    list_to_learn,
    places_of,
    read_examples,
    warn_if_not_cropped,
)
from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS, strictness_of
from fewshot_tf.classifier.fitting import fit_to_examples, fit_to_names
from fewshot_tf.classifier.folder import load_fitted, save_fitted
from fewshot_tf.classifier.inputs import Pictures, is_one_picture, named_pictures
from fewshot_tf.classifier.labels import label_text
from fewshot_tf.classifier.names import Names
from fewshot_tf.classifier.prediction import Prediction
from fewshot_tf.classifier.scoring import STRANGER, pictures_to_score
from fewshot_tf.classifier.settings import AUTO, HEAD_NAMES
from fewshot_tf.classifier.source import DEFAULT_BACKBONE, choose_source
from fewshot_tf.classifier.splits import learnable, report_on_splits
from pipelines.errors import UserError, some_of, unknown_name
from pipelines.pictures import UnreadablePicture
from pipelines.progress import log
from pipelines.sources.spellings import warn_of_doubtful_labels

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted

__all__ = ["Classifier"]

Place = str | os.PathLike[str]


class Classifier:
    """Labels pictures after a few examples of each class. Make one with `fit` or `load`.

    A picture is a path, a Pillow image, an array `[rows, columns, 3]` or a file's bytes. Input that the
    caller can mend raises `UserError`. It can be pickled.

    Examples:
        >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
        >>> classifier.predict("new.jpg").label in ("cats", "dogs", "unknown")
        True
    """

    def __init__(self, fitted: "Fitted") -> None:
        self._fitted = fitted

    @classmethod
    def fit(
        cls,
        examples: Examples | None = None,
        labels: Labels = None,
        *,
        backbone: Place = DEFAULT_BACKBONE,
        init: Place | None = None,
        size: int | None = None,
        crop: float | None = None,
        head: str = AUTO,
        skip_unreadable: bool = False,
        names: Names = None,
        tiles: int | None = None,
        finetune: bool = False,
        precision: str = "auto",
    ) -> "Classifier":
        """Learn the classes from a few examples of each, from their names, or from both.

        Examples of one class alone give a classifier to which everything else is unknown.

        Where the source has splits, train and validation are learnt, and the test part is only scored.

        Args:
            examples: a folder of class folders, a table or a zip; a mapping of label to pictures; or
                pictures, with `labels`.
            labels: one for each picture, as text, numbers, bytes, tensors or one-hot rows.
            backbone: one or several, with commas between: "siglip2-base", "siglip2-large", "dinov2-small",
                "dinov2-base", "resnet18", the hub id or the folder of a DINOv2, SigLIP or ViT, a run folder
                from `train`, or "pkg.module:function" for a function of yours that returns a Keras model.
            init: a folder with the pretrained backbone's files, in place of the model hub. With several
                backbones, it holds a folder of each one's name.
            size: the side of the backbones' input. By default it is each one's own.
            crop: read only the central square, whose side is this share of a picture's short side.
            head: "ridge", which is the default, "prototypes", "whitened" or "logistic".
            skip_unreadable: leave out examples that cannot be read, and do not refuse them.
            names: without examples, the classes, as a list or as text with commas. A mapping, or
                "NG=a scratched part", words a class differently. False leaves the classes' names unread.
            tiles: also read each picture in tiles, so many along its short side. By default long pictures
                are tiled, and large ones if the examples show that it helps.
            finetune: train a few of the backbones' weights too, and keep them if held-out examples gain.
            precision: "float32", or "auto" for bfloat16 where that is faster. Exports are float32.

        Returns:
            The classifier. Its `report` says how good it is.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").classes
            ['cats', 'dogs']
            >>> folders = {"purrs": "photos/cats", "barks": "photos/dogs"}
            >>> fs.Classifier.fit(folders, backbone="runs/melr").classes
            ['barks', 'purrs']
        """
        if head not in HEAD_NAMES:
            raise unknown_name("head", head, HEAD_NAMES)
        listed = [] if examples is None else list_to_learn(examples, labels)
        warn_of_doubtful_labels({one.label for one in listed})
        to_learn = learnable(listed)
        if examples is not None:
            check_counts([one.label for one in to_learn])
        elif finetune or labels is not None:
            raise UserError("There are no examples. Give some, or drop `finetune` and `labels`.")
        source = choose_source(backbone, init, size, crop, [one.named for one in to_learn], tiles, precision)
        if crop is not None:
            warn_if_not_cropped(to_learn, source.framing)
        if examples is None:
            fitted = fit_to_names(source.for_names() if backbone == DEFAULT_BACKBONE else source, names, head)
        else:
            fitted = fit_to_examples(source, to_learn, head, names, skip_unreadable, tiles is None, finetune)
        fitted.report.update(report_on_splits(fitted, listed))
        return cls(fitted)

    @classmethod
    def load(cls, path: Place) -> "Classifier":
        """Read a saved classifier. It needs neither the examples nor a network, and runs no stored code.

        Args:
            path: a folder that `save` or the command `fit` wrote.

        Returns:
            The classifier, which answers as the saved one did.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").save("pets")
            >>> fs.Classifier.load("pets").classes
            ['cats', 'dogs']
        """
        return cls(load_fitted(Path(path).expanduser()))

    @property
    def classes(self) -> list[str]:
        """The classes' names, as predictions spell them.

        Returns:
            A sorted list. A class that is called "unknown" stands there as "unknown (class)".

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").classes
            ['cats', 'dogs']
        """
        return list(self._fitted.classes)

    @property
    def examples(self) -> list[tuple[str, str]]:
        """What it has learnt from.

        Returns:
            Each example's name (its path, or `<picture N>`) and class, class by class.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").examples[0][1]
            'cats'
        """
        shown = dict(zip(self._fitted.own_classes, self.classes, strict=True))
        return [(example.name, shown[example.label]) for example in self._fitted.examples]

    @property
    def report(self) -> dict[str, Any]:
        """How good the classifier is, and which examples to look at.

        Returns:
            Plain data for JSON: `accuracy` and `balanced_accuracy` in per cent with their intervals (None
            with too few examples), `weakest` and `confused` classes, `flagged` examples, `warnings`, and
            the figures of a `test` part.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").report["classes"]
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

        Examples:
            >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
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

        Examples:
            >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
            >>> [(one.path, one.error is None) for one in classifier.predict_each(["new.jpg", "gone.jpg"])]
            [('new.jpg', True), ('gone.jpg', False)]
        """
        answers = self._fitted.answers(named_pictures(pictures), strictness_of(unknown))
        return (answer.prediction for answer in answers)

    def predict_proba(self, pictures: Pictures) -> np.ndarray:
        """Each class's probability, given that the picture shows one of the classes.

        Args:
            pictures: as for `predict`. One that cannot be read raises `UserError`.

        Returns:
            float32 `[pictures, classes]`, with the columns in the order of `classes`.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").predict_proba(["new.jpg"]).shape
            (1, 2)
        """
        return self._fitted.decide_many(self.embed(pictures))[0]

    def embed(self, pictures: Pictures) -> np.ndarray:
        """The backbone's features, as the command `embed` writes them.

        Args:
            pictures: as for `predict`. One that cannot be read raises `UserError`.

        Returns:
            float32 `[pictures, dim]`.

        Examples:
            >>> len(fs.Classifier.fit("photos", backbone="runs/melr").embed(["new.jpg"]))
            1
        """
        return self._fitted.encoder.embed_all(list(named_pictures(pictures)))

    def score(self, examples: Examples, labels: Labels = None) -> float:
        """The share of labelled pictures whose likeliest class is theirs. `evaluate` says much more.

        Args:
            examples: as for `fit`. Where the source has a test part, only that is scored.
            labels: as for `add`. A picture of a class that the classifier lacks counts as wrong.

        Returns:
            The accuracy, from 0 to 1, as in scikit-learn.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").score("photos") > 0.5
            True
        """
        tests = pictures_to_score(list_examples(examples, labels))
        truth = [self._fitted.class_numbers.get(one.label, STRANGER) for one in tests]
        if strangers := sorted({one.label for one in tests} - set(self._fitted.class_numbers)):
            log.warning("These are no classes of the classifier, and count as wrong: %s.", some_of(strangers))
        features = self._fitted.encoder.embed_all([one.named for one in tests])
        return float(np.mean(self._fitted.decide_many(features)[0].argmax(axis=1) == truth))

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

        Examples:
            >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
            >>> classifier.add("new.jpg", "rabbits").classes
            ['cats', 'dogs', 'rabbits']
        """
        old = self._fitted
        listed = [one._replace(label=self._own(one.label)) for one in list_examples(examples, labels)]
        warn_of_doubtful_labels({*old.own_classes, *(one.label for one in listed)})
        to_learn = learnable(listed)
        bare = sorted(set(old.own_classes) - {one.label for one in old.examples})
        check_counts([*bare, *(one.label for one in old.examples), *(one.label for one in to_learn)])
        read = read_examples(to_learn, old.encoder.framing, skip_unreadable, old.examples, bare)
        features, embedded = old.encoder.embed_examples(read)
        everything = [*old.examples, *(example for example, _ in read)]
        return self._relearn(everything, np.vstack([old.features, features]), embedded, listed)

    def rename(self, old: Any, new: Any) -> "Classifier":
        """Give a class another name. If that is a class's already, the two are merged.

        Args:
            old: the class.
            new: its new name.

        Returns:
            This classifier, changed.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").rename("cats", "kittens").classes
            ['dogs', 'kittens']
        """
        old, new = self._existing(old), self._own(label_text(new, "The new name"))
        return self._relabel(
            [new if one.label == old else one.label for one in self._fitted.examples], (old, new)
        )

    def remove(self, label: Any) -> "Classifier":
        """Forget a class and its examples.

        Args:
            label: the class. At least two must remain.

        Returns:
            This classifier, changed.

        Examples:
            >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
            >>> classifier.add("new.jpg", "owls").remove("cats").classes
            ['dogs', 'owls']
        """
        label = self._existing(label)
        return self._relabel(
            [None if one.label == label else one.label for one in self._fitted.examples], (label, None)
        )

    def relabel(self, example: Place | int, label: Any) -> "Classifier":
        """Move one example to another class, old or new. Its picture is not needed.

        Args:
            example: its name, as `report` and `nearest_example` give it, or its place in `examples`.
            label: its class, or None to forget it.

        Returns:
            This classifier, changed.

        Examples:
            >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
            >>> classifier.relabel(classifier.examples[0][0], "owls").classes
            ['cats', 'dogs', 'owls']
        """
        labels: list[str | None] = [one.label for one in self._fitted.examples]
        for place in places_of(example, self._fitted.examples):
            labels[place] = None if label is None else self._own(label_text(label, "The label"))
        return self._relabel(labels)

    def save(self, path: Place) -> None:
        """Write a folder that can be moved anywhere, and that `load` and the commands read.

        Args:
            path: a new or empty folder, or that of an earlier classifier, which is replaced.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").save("pets")
        """
        save_fitted(self._fitted, Path(path).expanduser())

    def __repr__(self) -> str:
        return "<Classifier: {classes} classes, {examples} examples, {backbone}>".format(
            **self._fitted.report
        )

    def __getstate__(self) -> dict[str, bytes]:
        """The files that `save` writes, so that a pickle has their version."""
        with tempfile.TemporaryDirectory() as scratch:
            self.save(scratch)
            return {file.name: file.read_bytes() for file in Path(scratch).glob("[!.]*")}

    def __setstate__(self, files: dict[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in files.items():
                Path(scratch, name).write_bytes(content)
            self._fitted = load_fitted(Path(scratch))

    def _own(self, label: str) -> str:
        """The user's spelling of a class, which a label that was copied from a prediction may not have."""
        number = self._fitted.class_numbers.get(label)
        return label if number is None else self._fitted.own_classes[number]

    def _existing(self, label: Any) -> str:
        if (text := label_text(label, "The class")) not in self._fitted.class_numbers:
            raise unknown_name("class", text, self.classes)
        return self._own(text)

    def _relabel(
        self, labels: Sequence[str | None], renamed: tuple[str, str | None] | None = None
    ) -> "Classifier":
        """None drops an example. So does becoming a copy of another in its class, which would count twice."""
        old = self._fitted.examples
        kept = list({(label, old[n].digest): n for n, label in enumerate(labels) if label}.values())
        examples = [old[n]._replace(label=str(labels[n])) for n in kept]
        names = self._fitted.names
        if names and renamed:
            names = names.renamed(*renamed)
        for emptied in {one.label for one in old} - {one.label for one in examples}:
            names = names and names.renamed(emptied, None)
        bare = {*(names.words if names else ())} - {one.label for one in examples}
        check_counts([*bare, *(one.label for one in examples)], min(2, len(self.classes)))
        return self._relearn(
            examples, self._fitted.features[kept], like=dataclasses.replace(self._fitted, names=names)
        )

    def _relearn(
        self,
        examples: Sequence[Example],
        features: np.ndarray,
        embedded: int = 0,
        listed: Sequence[Labelled] = (),
        like: "Fitted | None" = None,
    ) -> "Classifier":
        fitted = (like or self._fitted).relearn(examples, features, embedded)
        fitted.report.update(report_on_splits(fitted, listed))
        self._fitted = fitted
        return self
