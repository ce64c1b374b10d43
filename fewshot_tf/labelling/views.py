"""What the page shows of a session, as plain data."""

import heapq
import shlex
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from fewshot_tf.labelling.guesses import Guess, reason_for, suggestions
from fewshot_tf.labelling.heap import HeapPicture, shuffled
from fewshot_tf.labelling.labels import NONE_OF_THEM
from fewshot_tf.labelling.session import Session
from pipelines.walk import portable

LIKELIEST_SHOWN, NEAREST_SHOWN = 4, 6
LISTS = ("all", "guessed", "given", "doubtful", "unfamiliar", "none", "unreadable")


class Snapshot:
    """The session at one moment. A guess or a doubt that the labels have overtaken is left out."""

    def __init__(self, session: Session) -> None:
        self.session, self.version = session, session.version
        with session.writing:
            labels = session.journal.labels
            self.given, self.classes, self.steps = labels.given, labels.classes, labels.steps
            self.last = {"undo": labels.done[-1:], "redo": labels.undone[-1:]}
        # Before the fit itself, so that an old fit is never taken for a finished one.
        self.fitted_steps, self.fitted_pictures = session.fitted_steps, session.fitted_pictures
        self.fit, self.pictures = session.fit, session.heap.pictures

    def summary(self) -> dict[str, Any]:
        session, report = self.session, self.fit.fitted.report if self.fit.fitted else {}
        counts = Counter(self._place_of(picture) for picture in self.pictures.values())
        labelled = sum(count for (kind, _), count in counts.items() if kind in ("given", "none"))
        waiting = sum(picture.is_waiting for picture in self.pictures.values())
        # While pictures are being embedded, the fit is always a batch behind, and nothing should wait for it.
        lacks_pictures = not waiting and self.fitted_pictures != len(session.heap.embedded)
        return {
            "version": self.version,
            "heap": portable(session.heap.folder.resolve().name),
            "backbone": session.backbone,
            "pictures": len(self.pictures),
            "labelled": labelled,
            "absent": len(self.given) - labelled,
            "loading": session.encoder is None,
            "waiting": waiting,
            "seconds": session.heap.seconds_for(waiting),
            "fitting": session.encoder is not None and (self.fitted_steps != self.steps or lacks_pictures),
            "guessing": bool(report),
            "accuracy": report.get("accuracy"),
            "interval": report.get("interval"),
            "classes": [
                {
                    "name": name,
                    "number": number,
                    **{kind: counts[kind, name] for kind in ("given", "guessed")},
                }
                for name, number in self.classes.items()
            ],
            "counts": {
                **{kind: counts[kind, None] for kind in ("unfamiliar", "none", "unreadable")},
                "doubtful": len(self._doubtful()),
                "all": len(self.pictures),
            },
            **{
                way: {"title": last[0].title, "number": last[0].number} if last else None
                for way, last in self.last.items()
            },
            "finishing": self._finishing(),
        }

    def listed(self, kind: str, label: str | None) -> list[HeapPicture]:
        """The least sure first, where there are guesses."""
        if kind in ("all", "doubtful"):
            return list(self.pictures.values()) if kind == "all" else self._doubtful()

        def sureness(picture: HeapPicture) -> float:
            if not (own := self._guess(picture)) or (label and own.label != label):
                return 0.0
            return own.confidence if kind == "guessed" else own.familiarity

        return sorted(
            (one for one in self.pictures.values() if self._place_of(one) == (kind, label)), key=sureness
        )

    def suggested(self, count: int, skipped: Collection[str]) -> list[HeapPicture]:
        """Until enough are embedded, a fair sample fills up. What was skipped counts as covered."""
        pictures = [picture for picture in self.pictures.values() if not picture.fault]
        is_open = {one: one.name not in self.given and one.id not in skipped for one in pictures}
        embedded = [picture for picture in pictures if picture.features is not None]
        covered = [picture.direction for picture in embedded if not is_open[picture]]
        picks = suggestions([one for one in embedded if is_open[one]], covered, self.fit.guesses, count)
        rest = (picture for picture in pictures if is_open[picture] and picture not in picks)
        return picks + heapq.nsmallest(count - len(picks), rest, key=shuffled)

    def card(self, picture: HeapPicture) -> dict[str, Any]:
        own, doubt = self._guess(picture), self._doubt(picture)
        return {
            "id": picture.id,
            "name": portable(picture.name),
            "label": self.given.get(picture.name),
            "guess": own and {"label": own.label, "confidence": own.confidence, "known": own.known},
            "reason": reason_for(own),
            "doubt": doubt and {"reason": doubt["reason"], "looks_like": self._own(doubt["looks_like"])},
            "fault": picture.fault,
        }

    def details(self, picture: HeapPicture) -> dict[str, Any]:
        """The likeliest classes, and the labelled pictures that it most resembles."""
        if picture.features is None:
            return {"likeliest": [], "nearest": []}
        likeliest = []
        if fitted := self.fit.fitted:
            shares = np.asarray(fitted.decide(picture.features[None], 0.0).probabilities)[0].tolist()
            pairs = [pair for pair in zip(shares, fitted.own_classes, strict=True) if pair[1] in self.classes]
            likeliest = [
                {"label": name, "probability": p} for p, name in heapq.nlargest(LIKELIEST_SHOWN, pairs)
            ]
        others = [
            one for one in self.session.heap.embedded if self.given.get(one.name) and one is not picture
        ]
        nearest = heapq.nlargest(NEAREST_SHOWN, others, key=lambda one: one.direction @ picture.direction)
        return {"likeliest": likeliest, "nearest": [self.card(one) for one in nearest]}

    def marks(self, pictures: list[HeapPicture]) -> list[tuple[int, bool]]:
        """For the map: each picture's class by its number (-1 for none), and whether that was given."""
        return [
            (self.classes.get(label or "", -1), kind in ("given", "none"))
            for kind, label in map(self._place_of, pictures)
        ]

    def _place_of(self, picture: HeapPicture) -> tuple[str, str | None]:
        """The one list that it stands in besides "all" and "doubtful", with that list's class."""
        if (label := self.given.get(picture.name)) is not None:
            return ("none", None) if label == NONE_OF_THEM else ("given", label)
        if own := self._guess(picture):
            return ("guessed", own.label) if own.known else ("unfamiliar", None)
        return "unreadable" if picture.fault else "unguessed", None

    def _guess(self, picture: HeapPicture) -> Guess | None:
        own = self.fit.guesses.get(picture)
        return own if own and own.label in self.classes else None

    def _doubt(self, picture: HeapPicture) -> dict[str, Any] | None:
        is_current = self.fit.examples.get(picture) == self.given.get(picture.name)
        return self.fit.doubted.get(picture.id) if is_current else None

    def _doubtful(self) -> list[HeapPicture]:
        return [one for id in self.fit.doubted if (one := self.pictures.get(id)) and self._doubt(one)]

    def _own(self, shown: str | None) -> str | None:
        """The user's spelling of a class that the report names."""
        fitted = self.fit.fitted
        name = fitted.own_classes[fitted.classes.index(shown)] if fitted and shown else None
        return name if name in self.classes else None

    def _finishing(self) -> dict[str, Any]:
        finishing = self.session.finishing
        return {
            "out": portable(str(finishing.out)),
            "command": portable(f"fewshot-tf predict {shlex.quote(str(finishing.out))} PICTURES"),
            "copies": portable(str(finishing.copies)),
            "with_copies": finishing.with_copies,
            "stage": finishing.stage,
            "error": finishing.error,
            "result": finishing.result
            if finishing.result and finishing.result["steps"] == self.steps
            else None,
        }
