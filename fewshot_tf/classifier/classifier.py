"""The public `Classifier`."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewshot_tf.classifier import migrations, storage
from fewshot_tf.classifier.data.examples import ExampleSet, check_counts, read_examples
from fewshot_tf.classifier.data.label_sets import (
    check_label_sets,
    classes_in,
    label_of,
    marks_of,
    with_class_renamed,
)
from fewshot_tf.classifier.data.labels import (
    Examples,
    Groups,
    LabelledPicture,
    Labels,
    label_set_text,
    label_text,
    list_examples,
    pictures_to_learn,
    pictures_to_score,
    shown_labels,
)
from fewshot_tf.classifier.data.pictures import (
    ArrayRanges,
    ExamplePicture,
    PictureInput,
    Pictures,
    is_one_picture,
    picture_inputs,
)
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.names import ClassNames, Names, given_words
from fewshot_tf.classifier.features.source import DEFAULT_BACKBONE, BackboneSource, choose_source
from fewshot_tf.classifier.fitting import (
    ClassifierParts,
    check_still_enough,
    fit_examples,
    fit_pictures,
    fit_read_pictures,
    labels_to_count,
)
from fewshot_tf.classifier.head.accuracy import STRANGER
from fewshot_tf.classifier.head.heads import (
    AUTO,
    DEFAULT_STRICTNESS,
    HEAD_NAMES,
    Decision,
    MultiLabelHead,
    strictness_of,
)
from fewshot_tf.classifier.head.inspection import OneClassHead
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.review import MAX_MISS, ReviewFigures, review_figures
from fewshot_tf.classifier.maps import evidence
from fewshot_tf.classifier.prediction import Answer, Prediction, Predictor
from fewshot_tf.classifier.scoring import Scores, score_pictures
from pipelines.errors import UserError, some_of, unknown_name
from pipelines.pictures import UnreadablePicture
from pipelines.progress import log
from pipelines.sources.spellings import warn_of_doubtful_labels
from pipelines.storage import check_format

__all__ = ["Classifier"]

Place = str | os.PathLike[str]
# So many numbers are decided on at once, so that they stay in the processor's cache.
NUMBERS_AT_ONCE = 2**21
THRESHOLDS_DROPPED = "The classifier has changed, so its review thresholds are dropped. Calibrate it again."


class Classifier:
    """Labels pictures after a few examples of each class. Make one with `fit` or `load`.

    A picture is a path, a Pillow image, an array `[rows, columns, 3]` or a file's bytes. Input that the
    caller can mend raises `UserError`. It can be pickled, and holds none of the examples' pixels.

    Attributes:
        report: how good the classifier is, as plain data for JSON. It has `accuracy` and `balanced_accuracy`
            in per cent with their intervals (None with too few examples), `weakest` and `confused` classes,
            `flagged` examples, `warnings`, and the figures of a `test` part.
        encoder: turns pictures into features.
        example_set: the examples' labels, names, digests, groups and features.
        head: turns features into answers.
        options: how the head was asked to be fitted.
        review_rule: the thresholds that `calibrate` has set, or None.

    Examples:
        >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
        >>> classifier.predict("new.jpg").label in ("cats", "dogs", "unknown")
        True
        >>> classifier.report["classes"]
        2
    """

    _has_dropped_thresholds = False

    def __init__(self, parts: ClassifierParts) -> None:
        self._become(parts)
        self._edited_digests: set[str] = set()
        """Those of its examples before any change. Saving over a classifier of them loses nothing."""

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
        group: Groups = None,
        multi_label: bool = False,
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
            group: the table's column that says which pictures show the same part, site or patient; or, with
                `labels`, such a name for each picture. The estimate holds a group's pictures out together.
            multi_label: a picture may have several classes, or none. Each of `labels` is then a list of
                classes, text such as "miner;rust", or a row of 0 and 1.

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
        if examples is None and (finetune or labels is not None):
            raise UserError("There are no examples. Give some, or drop `finetune` and `labels`.")
        if multi_label and (examples is None or names or finetune or head != AUTO):
            raise UserError(
                "`multi_label` learns from examples, with a head of its own. Give examples, and drop "
                "`names`, `finetune` and `head`."
            )
        listed = []
        if examples is not None:
            listed = list_examples(examples, labels, group=group, to_learn=True, multi_label=multi_label)
        _warn_of_doubtful([labelled.label for labelled in listed], multi_label)
        to_learn = pictures_to_learn(listed)
        given_labels = [labelled.label for labelled in to_learn]
        if multi_label:
            check_label_sets(given_labels)
        if examples is not None:
            check_counts(given_labels)
        pictures = [labelled.picture for labelled in to_learn]
        source = choose_source(backbone, init, size, crop, pictures, tiles, precision)

        words = given_words(names, None if examples is None else sorted(set(given_labels)))
        class_names = None if names is False or multi_label else ClassNames.of(source, words)
        options = FitOptions(head, class_names, multi_label=multi_label)
        if examples is None:
            if not words:
                raise UserError("There is nothing to learn from. Give examples, `names`, or both.")
            check_counts(list(words), least_classes=2)
            options = options._replace(named_classes=tuple(sorted(words)))
            source = source.for_names() if backbone == DEFAULT_BACKBONE else source
        parts = fit_pictures(
            source,
            to_learn,
            options,
            skip_unreadable=skip_unreadable,
            try_tiles=tiles is None,
            finetune=finetune,
        )
        return cls(parts)._with_test_of(listed)

    @classmethod
    def from_pictures(
        cls,
        source: BackboneSource,
        pictures: Sequence[LabelledPicture],
        options: FitOptions,
        encoder: Encoder | None = None,
        skip_unreadable: bool = False,
        try_tiles: bool = True,
    ) -> "Classifier":
        """`fit`, for pictures that are listed already. An `encoder` of this source is not loaded again."""
        parts = fit_pictures(
            source, pictures, options, encoder=encoder, skip_unreadable=skip_unreadable, try_tiles=try_tiles
        )
        return cls(parts)

    @classmethod
    def from_examples(cls, encoder: Encoder, example_set: ExampleSet, options: FitOptions) -> "Classifier":
        """Fit a head to examples that this encoder has embedded already. No picture is read."""
        return cls(fit_examples(encoder, example_set, options))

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
        return cls(storage.read_classifier(Path(path).expanduser()))

    @property
    def classes(self) -> list[str]:
        """The classes' names, as predictions spell them.

        Returns:
            A sorted list. A class that is called "unknown" stands there as "unknown (class)".

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").classes
            ['cats', 'dogs']
        """
        return list(self._shown.values())

    @property
    def examples(self) -> list[tuple[str, str]]:
        """What it has learnt from.

        Returns:
            Each example's name (its path, or `<picture N>`) and class, class by class.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").examples[0][1]
            'cats'
        """
        examples = self.example_set
        return [
            (name, self._shown.get(label, label))
            for name, label in zip(examples.names, examples.labels, strict=True)
        ]

    @property
    def multi_label(self) -> bool:
        """Whether a picture may have several classes, or none."""
        return self.options.multi_label

    @property
    def labels(self) -> list[str]:
        """`classes` as the user spelt them."""
        return list(self._shown)

    @property
    def class_numbers(self) -> dict[str, int]:
        """Each class's place in `classes`, by either spelling."""
        numbers = {shown: number for number, shown in enumerate(self.classes)}
        return numbers | {label: number for number, label in enumerate(self.labels)}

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
            >>> answers = classifier.predict_each(["new.jpg", "gone.jpg"])
            >>> [(answer.path, answer.error is None) for answer in answers]
            [('new.jpg', True), ('gone.jpg', False)]
        """
        return (answer.prediction for answer in self.answers(self._inputs(pictures), unknown))

    def answers(
        self, pictures: Iterable[PictureInput], unknown: float | str = DEFAULT_STRICTNESS, maps: bool = False
    ) -> Iterator[Answer]:
        """`predict_each`, with each picture's framed pixels and nearest example, and perhaps its map."""
        if self.multi_label and strictness_of(unknown) not in (0, DEFAULT_STRICTNESS):
            raise UserError("A classifier of several labels calls nothing unknown. Drop `unknown`.")
        return self._predictor.answers(pictures, self.strictness_for(unknown), maps)

    def strictness_for(self, unknown: float | str) -> float:
        """The share that `unknown` stands for. One that would void the review thresholds is refused."""
        strictness = strictness_of(unknown)
        # Such an inspection's confidences move with its strictness.
        has_learnt_defects = isinstance(self.head, OneClassHead) and self.head.class_count > 1
        if self.review_rule and has_learnt_defects and strictness not in (0, 1, DEFAULT_STRICTNESS):
            raise UserError("This inspection is calibrated, which settles what passes. Drop `unknown`.")
        return strictness

    def decide(
        self, features: np.ndarray | Sequence[np.ndarray], unknown: float | str = DEFAULT_STRICTNESS
    ) -> Decision:
        """The head's answers as arrays, for any number of the rows that `embed` gives."""
        strictness = self.strictness_for(unknown)
        step = max(1, NUMBERS_AT_ONCE // self.encoder.dim)
        decisions = []
        for start in range(0, len(features) or 1, step):
            rows = np.asarray(features[start : start + step], np.float32).reshape(-1, self.encoder.dim)
            decisions.append(self.head.decide(rows, strictness))
        return Decision(*map(np.concatenate, zip(*decisions, strict=True)))

    def predict_proba(self, pictures: Pictures) -> np.ndarray:
        """Each class's probability, given that the picture shows one of the classes.

        With `multi_label`, each class has a probability of its own, and they need not sum to 1.

        Args:
            pictures: as for `predict`. One that cannot be read raises `UserError`.

        Returns:
            float32 `[pictures, classes]`, with the columns in the order of `classes`.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").predict_proba(["new.jpg"]).shape
            (1, 2)
        """
        return self.decide(self.embed(pictures)).probabilities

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
        return self.encoder.embed_all(list(self._inputs(pictures)))

    def score(self, examples: Examples, labels: Labels = None) -> float:
        """The share of labelled pictures whose likeliest class is theirs. `evaluate` says much more.

        With `multi_label`, it is the share of pictures that get exactly their classes.

        Args:
            examples: as for `fit`. Where the source has a test part, only that is scored.
            labels: as for `add`. A picture of a class that the classifier lacks counts as wrong.

        Returns:
            The accuracy, from 0 to 1, as in scikit-learn.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").score("photos") > 0.5
            True
        """
        tests = pictures_to_score(self._list_examples(examples, labels))
        if isinstance(self.head, MultiLabelHead):
            features = self.encoder.embed_all([test.picture for test in tests])
            present = self.head.present(self.decide(features).probabilities)
            marks = marks_of([test.label for test in tests], self.classes)
            return float((present == marks).all(axis=1).mean())
        class_numbers = self.class_numbers
        strangers = sorted({test.label for test in tests} - set(class_numbers))
        if strangers:
            log.warning("These are no classes of the classifier, and count as wrong: %s.", some_of(strangers))
        truth = [class_numbers.get(test.label, STRANGER) for test in tests]
        features = self.encoder.embed_all([test.picture for test in tests])
        return float(np.mean(self.decide(features).likeliest == truth))

    def add(
        self,
        examples: Examples,
        labels: Labels = None,
        *,
        skip_unreadable: bool = False,
        group: Groups = None,
    ) -> "Classifier":
        """Learn further examples, of old classes or new. The earlier pictures are not needed.

        A picture that is an example already gets its new label in place of the old one.

        Args:
            examples: as for `fit`.
            labels: as for `fit`, or one label for all the pictures.
            skip_unreadable: as for `fit`.
            group: as for `fit`.

        Returns:
            This classifier, changed.

        Examples:
            >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
            >>> classifier.add("new.jpg", "rabbits").classes
            ['cats', 'dogs', 'rabbits']
        """
        listed = self._list_examples(examples, labels, group)
        listed = [labelled._replace(label=self._as_spelt(labelled.label)) for labelled in listed]
        _warn_of_doubtful(self.labels + [labelled.label for labelled in listed], self.multi_label)
        to_learn = pictures_to_learn(listed)
        known_labels = labels_to_count(self.example_set, self.options)
        check_counts([*known_labels, *(labelled.label for labelled in to_learn)])
        read = read_examples(to_learn, self.encoder.framing, skip_unreadable, known_labels)
        self._change_to(fit_read_pictures(self.encoder, read, self.options, self.example_set))
        return self._with_test_of(listed)

    def calibrate(
        self,
        examples: Examples,
        labels: Labels = None,
        *,
        max_error: float | None = None,
        max_miss: float | None = None,
        good: str | None = None,
        group: Groups = None,
    ) -> ReviewFigures:
        """Find thresholds that meet a bound with 95% confidence. Predictions then have `review` set.

        If the pictures cannot prove the bound, `UserError` says about how many more would.

        Args:
            examples: labelled pictures that it has not learnt, as for `score`.
            labels: as for `add`. A picture of a class that the classifier lacks counts as wrong.
            max_error: the share of the accepted answers that may be wrong.
            max_miss: or else the share of the defects that may be accepted as good.
            good: for `max_miss`, the class that is no defect. By default an inspection's own, or "good".
            group: as for `fit`.

        Returns:
            The shares of these pictures that are `accepted` and left for `review`, in per cent, and more.

        Examples:
            >>> classifier = fs.Classifier.fit("photos", backbone="runs/melr")
            >>> try:
            ...     classifier.calibrate("new.jpg", "cats", max_miss=0.05, good="dogs")
            ... except fs.UserError as error:
            ...     print(error)
            1 defects cannot prove that at most 5% pass. Label 58 more defects, ...
        """
        from fewshot_tf.classifier.head import calibration  # it imports SciPy, which predicting does not need

        promise, bound = calibration.promise_of(max_error, max_miss)
        if good is not None and promise != MAX_MISS:
            raise UserError("`good` goes with `max_miss`. Drop it.")
        if self.multi_label and promise == MAX_MISS:
            raise UserError("A classifier of several labels has no good class to pass. Use `max_error`.")
        if good is None and isinstance(self.head, OneClassHead):
            good = self.labels[self.head.good_class[0]]
        good_class = calibration.good_class_of(self.labels, good) if promise == MAX_MISS else None
        tests = pictures_to_score(self._list_examples(examples, labels, group))
        scores = score_pictures(self, tests)
        _check_can_calibrate(scores)
        for message in scores.left_out:
            log.warning("%s", message)

        sample = scores.sample()
        least_familiarity = self.head.threshold(DEFAULT_STRICTNESS)
        if good_class is None:
            rule = calibration.rule_for_max_error(sample, bound, least_familiarity)
        else:
            rule = calibration.rule_for_max_miss(sample, bound, least_familiarity, good_class)
        self._become(self._parts._replace(review_rule=rule))
        return review_figures(rule, sample)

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
        old = self._existing(old)
        new = self._as_spelt(label_text(new, "The new name"))
        if self.multi_label:
            return self._rename_in_label_sets(old, new)
        labels = self.example_set.labels.copy()
        labels[labels == old] = new
        return self._refit(self.example_set.with_columns(labels=labels), self.options.renamed(old, new))

    def remove(self, label: Any) -> "Classifier":
        """Forget a class and its examples. With `multi_label`, they stay as examples of their other classes.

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
        if self.multi_label:
            return self._rename_in_label_sets(label, None)
        others = self.example_set.take(self.example_set.labels != label)
        return self._refit(others, self.options.renamed(label, None))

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
        examples = self.example_set
        is_chosen = np.isin(np.arange(len(examples)), examples.rows_of(example))
        if label is None:
            return self._refit(examples.take(~is_chosen), self.options)
        labels = examples.labels.copy()
        as_text = label_set_text if self.multi_label else label_text
        labels[is_chosen] = self._as_spelt(as_text(label, "The label"))
        return self._refit(examples.with_columns(labels=labels), self.options)

    def save(self, path: Place, overwrite: bool = False) -> None:
        """Write a folder that can be moved anywhere, and that `load` and the commands read.

        Args:
            path: a new or empty folder, or that of an earlier classifier. That one is replaced if this one
                has all its examples, was made from the same source, or was made from it by editing.
            overwrite: save there whatever the folder holds.

        Examples:
            >>> fs.Classifier.fit("photos", backbone="runs/melr").save("pets")
        """
        folder = Path(path).expanduser()
        was_calibrated = storage.is_calibrated(folder)
        storage.write_classifier(self._parts, folder, overwrite=overwrite, edited=self._edited_digests)
        if was_calibrated and not self.review_rule and not self._has_dropped_thresholds:
            log.warning(THRESHOLDS_DROPPED)

    def __repr__(self) -> str:
        return (
            f"<Classifier: {len(self.labels)} classes, {len(self.example_set)} examples, {self.encoder.name}>"
        )

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """What `save` writes, so that a pickle has a format's version too."""
        return storage.to_stored(self._parts)

    def __setstate__(self, state: Any) -> None:
        description, files = migrations.unpickled(state) if isinstance(state, dict) else state
        check_format(Path("The pickled classifier"), description["format"], storage.CLASSIFIER_FORMAT)
        self._become(storage.from_stored(description, files))
        self._edited_digests = set()

    @property
    def _parts(self) -> ClassifierParts:
        return ClassifierParts(
            self.encoder, self.example_set, self.head, self.options, self.report, self.review_rule
        )

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.encoder, self.head, self.example_set, self._shown, self.review_rule)

    def _become(self, parts: ClassifierParts) -> None:
        self.encoder = parts.encoder
        self.example_set = parts.example_set
        self.head = parts.head
        self.options = parts.options
        self.report = parts.report
        self.review_rule = parts.review_rule
        labels = parts.options.classes_of(parts.example_set)
        shown = labels if self.multi_label else shown_labels(labels)
        self._shown = dict(zip(labels, shown, strict=True))
        vars(self).pop("_predictor", None)

    def _change_to(self, parts: ClassifierParts) -> None:
        """Review thresholds are proven for one head, so they stay only if the new head is the same."""
        self._edited_digests |= set(self.example_set.digests)
        if self.review_rule and parts.head.equals(self.head):
            parts = parts._replace(review_rule=self.review_rule)
        elif self.review_rule:
            log.warning(THRESHOLDS_DROPPED)
            self._has_dropped_thresholds = True
        self._become(parts)

    def _refit(self, examples: ExampleSet, options: FitOptions) -> "Classifier":
        """Become the classifier of these examples. If that is refused, nothing has changed."""
        examples = examples.in_order()
        check_still_enough(examples, options, len(self.labels))
        parts = fit_examples(self.encoder, examples, options, may_download=False)
        self._change_to(parts)
        return self

    def _with_test_of(self, listed: Sequence[LabelledPicture]) -> "Classifier":
        """Put a source's splits in the report, with the figures of its test part."""
        if any(labelled.split for labelled in listed):
            counts = Counter(labelled.split or "train" for labelled in listed)
            scores = score_pictures(self, [labelled for labelled in listed if labelled.split == "test"])
            self.report["splits"] = {split: counts[split] for split in ("train", "val", "test")}
            self.report["test"] = scores.summary()
            self.report["warnings"] += scores.warnings()
        return self

    def _rename_in_label_sets(self, old: str, new: str | None) -> "Classifier":
        labels = np.array([with_class_renamed(label, old, new) for label in self.example_set.labels], object)
        return self._refit(self.example_set.with_columns(labels=labels), self.options)

    def _list_examples(
        self, examples: Examples, labels: Labels, group: Groups = None
    ) -> list[LabelledPicture]:
        return list_examples(
            examples, labels, self.encoder.framing.tones, group, multi_label=self.multi_label
        )

    def _inputs(self, pictures: Pictures) -> Iterator[PictureInput]:
        return picture_inputs(pictures, ArrayRanges(self.encoder.framing.tones))

    def _as_spelt(self, label: str) -> str:
        """The user's spelling of a class. A label that was copied from a prediction may not have it."""
        if label in self._shown:
            return label
        return next((spelt for spelt, shown in self._shown.items() if shown == label), label)

    def _existing(self, label: Any) -> str:
        text = self._as_spelt(label_text(label, "The class"))
        if text not in self._shown:
            raise unknown_name("class", text, self.classes)
        return text


def example_pictures(classifier: Classifier) -> list[ExamplePicture]:
    """Where each example's picture may be found."""
    examples = classifier.example_set
    pairs = zip(examples.names, examples.digests, strict=True)
    return [ExamplePicture(name, digest, classifier.encoder.framing) for name, digest in pairs]


def evidence_map(classifier: Classifier, pixels: np.ndarray, class_number: int) -> np.ndarray:
    """For each place of a framed picture, `[rows, columns]`, how far it speaks for a class."""
    return evidence(classifier.encoder, classifier.head, pixels, class_number)


def _check_can_calibrate(scores: Scores) -> None:
    if scores.learnt:
        raise UserError(
            f"The classifier has learnt {len(scores.learnt):,} of these pictures, so they say nothing about "
            f"new ones: {some_of(scores.learnt, 3)}. Take them out, or give other pictures."
        )
    if not scores.pictures:
        raise UserError(f"No picture is left to calibrate on. {' '.join(scores.left_out)}")
    if np.all(scores.truth == STRANGER) or (scores.is_multi_label and not scores.summary()):
        labels = sorted({labelled.label for labelled in scores.pictures})
        raise UserError(
            f"These pictures have the classes {some_of(labels, 5)}, and the classifier has "
            f"{some_of(scores.classes, 5)}. Give them the classifier's names."
        )


def _warn_of_doubtful(labels: Sequence[str], multi_label: bool) -> None:
    warn_of_doubtful_labels(set(classes_in(label_of(labels)) if multi_label else labels))
