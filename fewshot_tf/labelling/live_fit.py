"""The classifier of the labels so far, with its guess for every embedded picture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewshot_tf.classifier import AUTO, Classifier, ClassNames, Encoder, ExampleSet, FitOptions, HeadChoice
from fewshot_tf.labelling.guesses import Guess, guess
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.labels import ACCEPTED, LabelState
from fewshot_tf.labelling.lesson import Examples, classes_of, examples_among, named_classes
from pipelines.errors import UserError
from pipelines.progress import log

# It keeps a refit quick once guesses have been accepted in bulk. The saved classifier learns from more.
MOST_LIVE_EXAMPLES = 1_000
# The head's settings are searched for again when the examples have grown by this factor.
SEARCH_GROWTH = 1.25


class Doubt(NamedTuple):
    label: str
    """The one that is doubted."""
    reason: str
    looks_like: str | None


class Search(NamedTuple):
    """The head's settings, as they were found on so many examples."""

    choice: HeadChoice
    examples: int


class LiveFit(NamedTuple):
    examples: Examples
    classifier: Classifier | None
    """None with fewer than two classes."""
    guesses: dict[HeapPicture, Guess]
    doubts: dict[str, Doubt]
    """By the picture's id, the most doubted first."""
    last_step: int = -1
    """The latest of the steps that it was fitted after, and that had not been undone."""
    search: Search | None = None
    names: ClassNames | None = None

    @property
    def has_outgrown_search(self) -> bool:
        return self.search is not None and len(self.examples) >= SEARCH_GROWTH * self.search.examples


NO_FIT = LiveFit({}, None, {}, {})


class LiveFitter:
    """One thread calls `refit` after each step. What is slow, `read_names` and `search_if_due`, is another's.

    A search belongs to the step after which it was made. Undoing that step brings back the settings before
    it, and with them the earlier guesses.
    """

    def __init__(self, encoder: Encoder, names: ClassNames | None) -> None:
        self.fit = NO_FIT
        self.names = names
        """None if the backbone reads no text."""
        self._encoder = encoder
        self._searches: dict[int, Search] = {}

    def refit(self, embedded: Sequence[HeapPicture], labels: LabelState) -> None:
        """With the same examples and settings as before, only the new pictures are guessed."""
        names = self.names
        examples = examples_among(embedded, labels.given, MOST_LIVE_EXAMPLES)
        learnt = classes_of(examples)
        unread = _unread(names, labels)
        named = tuple(name for name in named_classes(labels, learnt, names) if name not in unread)
        classes = sorted({*learnt, *named})
        if len(classes) < 2:
            self.fit = NO_FIT
            return
        steps = [-1, *(change.number for change in labels.done)]
        search = self._search_for(examples, steps) if len(learnt) > 1 else None
        old = self.fit
        is_same_lesson = examples == old.examples and search is old.search and names is old.names
        if old.classifier and old.classifier.labels == classes and is_same_lesson:
            new = [picture for picture in embedded if picture not in old.guesses]
            self.fit = old._replace(guesses=old.guesses | guess(old.classifier, new), last_step=steps[-1])
            return
        options = FitOptions(search.choice if search else AUTO, _with_stand_ins(names, unread), named)
        classifier = fit_embedded(examples, self._encoder, options)
        guesses = guess(classifier, embedded)
        self.fit = LiveFit(examples, classifier, guesses, _doubts(classifier), steps[-1], search, names)

    def has_unread_names(self, labels: LabelState) -> bool:
        return bool(_unread(self.names, labels))

    def read_names(self, labels: LabelState) -> None:
        """If they cannot be read, labelling goes on without names."""
        assert self.names
        try:
            names = self.names.read(labels.classes, self._encoder)
            if _unread(names, labels):
                raise UserError(f"{names.checkpoint.name} has no tokenizer beside its weights.")
            self.names = names
        except UserError as error:
            log.warning("The classes' names are not used. %s", error)
            self.names = None

    def search_if_due(self) -> bool:
        """Whether it searched, so that a refit is due."""
        fit = self.fit
        latest = self._searches.get(fit.last_step, fit.search)
        if not fit.has_outgrown_search or latest is not fit.search:
            return False
        self._search(fit.examples, fit.last_step)
        return True

    def _search_for(self, examples: Examples, steps: list[int]) -> Search:
        for step in reversed(steps):
            if step in self._searches:
                return self._searches[step]
        return self._search(examples, steps[-1])

    def _search(self, examples: Examples, step: int) -> Search:
        choice = fit_embedded(examples, self._encoder, FitOptions()).head.choice
        self._searches[step] = Search(choice, len(examples))
        return self._searches[step]


def fit_embedded(examples: Examples, encoder: Encoder, options: FitOptions) -> Classifier:
    """It reads no picture, and its examples are named by their ids."""
    example_set = ExampleSet.of(
        labels=[label.name for label in examples.values()],
        names=[picture.id for picture in examples],
        digests=[picture.pixel_digest for picture in examples],
        features=np.array([picture.features for picture in examples]).reshape(-1, encoder.dim),
        in_estimate=[label.origin != ACCEPTED for label in examples.values()],
    )
    return Classifier.from_examples(encoder, example_set, options)


def _unread(names: ClassNames | None, labels: LabelState) -> list[str]:
    """The classes whose names have words, which the backbone has yet to read."""
    return [name for name in names.unread(labels.classes) if names.words_of(name)] if names else []


def _with_stand_ins(names: ClassNames | None, unread: list[str]) -> ClassNames | None:
    """Reading a name takes seconds. Until then the others' mean stands in for it, which says nothing."""
    if not names or not names.vectors:
        return None
    mean = np.mean(list(names.vectors.values()), axis=0)
    return names._replace(vectors=names.vectors | {names.words_of(name): mean for name in unread})


def _doubts(classifier: Classifier) -> dict[str, Doubt]:
    spelling = dict(zip(classifier.classes, classifier.labels, strict=True))
    doubts = {}
    for flagged in classifier.report["flagged"]:
        looks_like = flagged["looks_like"] and spelling[flagged["looks_like"]]
        doubts[flagged["path"]] = Doubt(spelling[flagged["label"]], flagged["reason"], looks_like)
    return doubts
