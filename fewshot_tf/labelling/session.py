"""A heap, its labels and its classifier, kept in step.

Requests take steps. One thread runs `work`, which embeds and does what else is slow, and a second one
refits, so that a label never waits behind a batch of pictures.
"""

import itertools
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fewshot_tf.classifier.settings import AUTO
from fewshot_tf.labelling.finishing import Finishing
from fewshot_tf.labelling.heap import BATCH, Heap, HeapPicture, quicker_way
from fewshot_tf.labelling.journal import Journal
from fewshot_tf.labelling.labels import Change, Step
from fewshot_tf.labelling.live_fit import NO_FIT, chosen_head, fit_to, refit
from pipelines.errors import UserError
from pipelines.progress import log

if TYPE_CHECKING:
    from fewshot_tf.classifier.encoder import Encoder

SCAN_SECONDS, SCAN_SHARE = 2.0, 0.03
# The head is searched for again when the examples have grown by this factor.
SEARCH_GROWTH = 1.25


class Session:
    def __init__(self, heap: Heap, journal: Journal, finishing: Finishing, backbone: str) -> None:
        self.heap, self.journal, self.finishing, self.backbone = heap, journal, finishing, backbone
        self.encoder: Encoder | None = None
        self.fit, self.fitted_steps, self.fitted_pictures = NO_FIT, -1, 0
        """The fit, with the labels' `steps` and the number of embedded pictures that it has seen."""
        self.advice: str | None = None
        self.version = 0
        """It changes with everything that a page shows."""
        self.writing = threading.Lock()
        self._versions = itertools.count(time.time_ns() // 1000)  # so a restart repeats none
        self._head: Any = AUTO
        self._searched_with, self._next_scan = 0, 0.0
        self._stale, self._wanted, self._stopped = threading.Event(), threading.Event(), threading.Event()
        self._failure: BaseException | None = None
        self.announce()

    @property
    def is_stopping(self) -> bool:
        return self._stopped.is_set()

    def announce(self) -> None:
        self.version = next(self._versions)

    def take(self, make_step: Callable[[], Step]) -> Change:
        """`make_step` may check the labels as they are, since no other step comes between."""
        with self.writing:
            change = self.journal.take(make_step())
        self._changed()
        return change

    def finish(self, with_copies: bool) -> None:
        self.finishing.request(with_copies)
        self._wanted.set()
        self.announce()

    def stop(self) -> None:
        for event in (self._stopped, self._stale, self._wanted):
            event.set()

    def work(self, make_encoder: Callable[[], "Encoder"]) -> None:
        """Until `stop`."""
        refitting = threading.Thread(target=self._keep_fitting, daemon=True)
        try:
            self.heap.recall(encoder := make_encoder())
            self.encoder = encoder
            refitting.start()
            self._changed()
            while not self.is_stopping:
                if not self._work_once(encoder):
                    self._wanted.wait(0.25)
                    self._wanted.clear()
        finally:
            self.stop()
            if refitting.is_alive():
                refitting.join()
        if self._failure:
            raise self._failure

    def _work_once(self, encoder: "Encoder") -> bool:
        """Whether there may be more to do."""
        if time.monotonic() > self._next_scan:
            self._scan()
        if self.fit.fitted and len(self.fit.examples) >= SEARCH_GROWTH * self._searched_with:
            self._searched_with = len(examples := self.fit.examples)
            self._head = chosen_head(fit_to(examples, encoder, AUTO))
            self._stale.set()
        given = self.journal.labels.given
        if waiting := sorted(self.heap.waiting, key=lambda picture: picture.name not in given):
            self._embed(encoder, waiting)
        elif self.finishing.is_requested:
            self.finishing.run(self.heap, encoder, self.journal, self.writing, self.announce)
        return bool(waiting)

    def _embed(self, encoder: "Encoder", waiting: list[HeapPicture]) -> None:
        self.heap.embed(encoder, waiting[:BATCH])
        advice = quicker_way(self.heap.seconds_for(len(waiting[BATCH:])), self.backbone)
        if advice and not self.advice:
            log.info("%s You can label meanwhile, and the labels hold for any backbone.", advice)
        self.advice = advice or self.advice
        self._changed()

    def _scan(self) -> None:
        started = time.monotonic()
        try:
            if self.heap.scan():
                self._changed()
        except UserError as error:  # a drive may have gone for a while, and the labels are safe
            log.warning("%s", error)
            started -= 1
        self._next_scan = time.monotonic() + max(SCAN_SECONDS, (time.monotonic() - started) / SCAN_SHARE)

    def _keep_fitting(self) -> None:
        try:
            while self._stale.wait() and not self.is_stopping and self.encoder:
                self._stale.clear()
                with self.writing:
                    steps, given = self.journal.labels.steps, self.journal.labels.given
                self.fit = refit(self.fit, self.encoder, embedded := self.heap.embedded, given, self._head)
                self.fitted_steps, self.fitted_pictures = steps, len(embedded)
                self.announce()
        except Exception as error:
            self._failure = error
            self.stop()

    def _changed(self) -> None:
        self._stale.set()
        self.announce()
