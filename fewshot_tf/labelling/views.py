"""What the page shows of a session, as plain data."""

import heapq
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.labelling.guesses import Guess, suggestions
from fewshot_tf.labelling.heap import HeapPicture, shuffled
from fewshot_tf.labelling.labels import CONFIRMED, NONE_OF_THEM, Change
from fewshot_tf.labelling.live_fit import Doubt
from fewshot_tf.labelling.session import Session
from pipelines.walk import portable

LIKELIEST_SHOWN = 4
NEAREST_SHOWN = 6
LISTS = ("suggested", "all", "lens", "guessed", "given", "doubtful", "unfamiliar", "none", "unreadable")


class PictureList(NamedTuple):
    """The pictures of one view."""

    kind: str
    label: str | None = None
    """The class of a "guessed" or "given" list."""
    among: Sequence[str] = ()
    """The ids of a "lens" list."""


class Snapshot:
    """The session at one moment. A guess or a doubt that the labels have overtaken is left out."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.version = session.version
        self.labels = session.journal.state()
        self.is_fitting = session.is_fitting  # before the fit, so that an old one never passes for finished
        self.fit = session.fit
        self.pictures = session.heap.pictures

    def summary(self) -> dict[str, Any]:
        session = self.session
        heap = session.heap
        classifier = self.fit.classifier
        counts = Counter(self._list_of(picture) for picture in self.pictures.values())
        waiting = heap.unread + sum(picture.is_waiting for picture in self.pictures.values())
        absent = self.labels.given.keys() - {picture.content for picture in self.pictures.values()}
        return {
            "version": self.version,
            "heap": portable(heap.folder.resolve().name),
            "backbone": session.source.name,
            "reads_names": session.names is not None,
            "reading_names": bool(session.fitter and session.fitter.has_unread_names(self.labels)),
            "named_only": self._named_only(),
            "pictures": len(self.pictures) + heap.unread,
            "labelled": sum(count for (kind, _), count in counts.items() if kind in ("given", "none")),
            "absent": 0 if heap.unread else len(absent),
            "loading": session.fitter is None,
            "waiting": waiting,
            "seconds": heap.seconds_for(waiting),
            "fitting": self.is_fitting,
            "searching": self.fit.has_outgrown_search,
            "guessing": classifier is not None,
            "accuracy": classifier and classifier.report["accuracy"],
            "interval": classifier and classifier.report["interval"],
            "classes": [
                {
                    "name": name,
                    "number": marks.number,
                    "key": marks.key,
                    "given": counts["given", name],
                    "guessed": counts["guessed", name],
                }
                for name, marks in self.labels.classes.items()
            ],
            "counts": {
                "all": len(self.pictures),
                "doubtful": len(self._doubtful()),
                "unfamiliar": counts["unfamiliar", None],
                "none": counts["none", None],
                "unreadable": counts["unreadable", None],
            },
            "undo": _last_of(self.labels.done),
            "redo": _last_of(self.labels.undone),
            "finishing": self._finishing(),
        }

    def unseen(self, wanted: PictureList, seen: Collection[str]) -> list[HeapPicture]:
        """The list's pictures without the `seen` ids. Where there are guesses, the least sure come first."""
        return [picture for picture in self._listed(wanted) if picture.id not in seen]

    def suggested(self, count: int, skipped: Collection[str]) -> list[HeapPicture]:
        """Until enough are embedded, a fair sample fills up. What was skipped counts as covered."""
        candidates = dict.fromkeys(self.unseen(PictureList("suggested"), skipped))
        embedded = [picture for picture in self.pictures.values() if picture.features is not None]
        covered = [picture.direction for picture in embedded if picture not in candidates]
        unlabelled = [picture for picture in embedded if picture in candidates]
        # Names are sure even of photos of no class. Until each class has an example, all count alike.
        guesses = {} if self._named_only() else self.fit.guesses
        picks = suggestions(unlabelled, covered, guesses, count)
        rest = (picture for picture in candidates if picture not in picks)
        return picks + heapq.nsmallest(count - len(picks), rest, key=shuffled)

    def card(self, picture: HeapPicture) -> dict[str, Any]:
        guess = self._guess(picture)
        doubt = self._doubt(picture)
        return {
            "id": picture.id,
            "name": portable(picture.name),
            "label": self._label(picture),
            "guess": guess and {"label": guess.label, "confidence": guess.confidence, "known": guess.known},
            "doubt": doubt and {"reason": doubt.reason, "looks_like": doubt.looks_like},
            "fault": picture.fault and portable(picture.fault),
        }

    def details(self, picture: HeapPicture) -> dict[str, Any]:
        """The likeliest classes, and the labelled pictures that it most resembles."""
        if picture.features is None:
            return {"likeliest": [], "nearest": []}
        examples = [
            other for other in self.session.heap.embedded if self._label(other) and other is not picture
        ]
        nearest = heapq.nlargest(
            NEAREST_SHOWN, examples, key=lambda other: other.direction @ picture.direction
        )
        return {
            "likeliest": self._likeliest(picture.features),
            "nearest": [self.card(other) for other in nearest],
        }

    def mark(self, picture: HeapPicture) -> tuple[int, bool]:
        """For the map: the picture's class by its number (-1 for none), and whether that was given."""
        kind, label = self._list_of(picture)
        return self.labels.classes[label].number if label else -1, kind in ("given", "none")

    def _named_only(self) -> list[str]:
        """The classes that are guessed by their names alone."""
        return list(self.fit.classifier.options.named_classes) if self.fit.classifier else []

    def _likeliest(self, features: np.ndarray) -> list[dict[str, Any]]:
        classifier = self.fit.classifier
        if not classifier:
            return []
        probabilities = classifier.decide([features]).probabilities[0].tolist()
        ranked = sorted(zip(probabilities, classifier.labels, strict=True), reverse=True)
        return [
            {"label": name, "probability": probability}
            for probability, name in ranked[:LIKELIEST_SHOWN]
            if name in self.labels.classes
        ]

    def _listed(self, wanted: PictureList) -> list[HeapPicture]:
        pictures = list(self.pictures.values())
        if wanted.kind == "all":
            return pictures
        if wanted.kind == "doubtful":
            return self._doubtful()
        if wanted.kind == "lens":
            return [self.pictures[id] for id in wanted.among if id in self.pictures]
        if wanted.kind == "suggested":
            return [picture for picture in pictures if self._label(picture) is None and not picture.fault]

        def sureness(picture: HeapPicture) -> float:
            guess = self._guess(picture)
            if not guess or (wanted.label and guess.label != wanted.label):
                return 0.0
            return guess.confidence if wanted.kind == "guessed" else guess.familiarity

        members = [picture for picture in pictures if self._list_of(picture) == (wanted.kind, wanted.label)]
        return sorted(members, key=sureness)

    def _list_of(self, picture: HeapPicture) -> tuple[str, str | None]:
        """The kind of list that its label or guess puts it in, with that list's class."""
        label = self._label(picture)
        if label is not None:
            return ("none", None) if label == NONE_OF_THEM else ("given", label)
        guess = self._guess(picture)
        if guess:
            return ("guessed", guess.label) if guess.known else ("unfamiliar", None)
        return "unreadable" if picture.fault else "unguessed", None

    def _label(self, picture: HeapPicture) -> str | None:
        label = self.labels.given.get(picture.content)
        return label.name if label else None

    def _guess(self, picture: HeapPicture) -> Guess | None:
        guess = self.fit.guesses.get(picture)
        return guess if guess and guess.label in self.labels.classes else None

    def _doubt(self, picture: HeapPicture) -> Doubt | None:
        doubt = self.fit.doubts.get(picture.id)
        label = self.labels.given.get(picture.content)
        if not doubt or not label or label.name != doubt.label or label.origin == CONFIRMED:
            return None
        return doubt if doubt.looks_like in self.labels.classes else doubt._replace(looks_like=None)

    def _doubtful(self) -> list[HeapPicture]:
        pictures = [self.pictures[id] for id in self.fit.doubts if id in self.pictures]
        return [picture for picture in pictures if self._doubt(picture)]

    def _finishing(self) -> dict[str, Any]:
        finishing = self.session.finishing
        stage = finishing.stage  # before the outcome, which is set first
        result = finishing.result
        return {
            "out": portable(str(finishing.out)),
            "command": portable(f"fewshot-tf predict {shlex.quote(str(finishing.out))} PICTURES"),
            "copies": portable(str(finishing.copies)),
            "with_copies": finishing.with_copies,
            "stage": stage,
            "error": finishing.error,
            "result": result if result and result["steps"] == self.labels.steps else None,
        }


def _last_of(changes: Sequence[Change]) -> dict[str, Any] | None:
    return {"title": changes[-1].title, "number": changes[-1].number} if changes else None
