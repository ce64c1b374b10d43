"""A heap, its labels and its classifier, kept in step.

Requests take steps. One thread runs `work`, which embeds and does what else is slow, and a second one
refits, so that a label never waits behind a batch of pictures.
"""

import itertools
import threading
import time
from collections.abc import Callable

from fewshot_tf.classifier import BackboneSource, ClassNames, Encoder
from fewshot_tf.labelling.finishing import Backbone, Finishing, Plan
from fewshot_tf.labelling.heap import BATCH, Heap, HeapPicture, quicker_way
from fewshot_tf.labelling.journal import Journal
from fewshot_tf.labelling.labels import Change, Step
from fewshot_tf.labelling.live_fit import NO_FIT, LiveFit, LiveFitter
from pipelines.errors import UserError
from pipelines.progress import log

SECONDS_BETWEEN_SCANS = 2.0
MOST_SECONDS_BETWEEN_SCANS = 30.0
MOST_SHARE_SCANNING = 0.03  # of the time, which matters in a large heap
IDLE_SECONDS = 0.25


class Session:
    def __init__(self, heap: Heap, journal: Journal, finishing: Finishing, source: BackboneSource) -> None:
        self.heap = heap
        self.journal = journal
        self.finishing = finishing
        self.source = source
        self.fitter: LiveFitter | None = None
        """None while the backbone is loading."""
        self.advice: str | None = None
        self.notices: list[str] = []
        """What has happened to the heap's folder or to the journal."""
        self.version = 0
        """It changes with everything that a page shows."""
        self._versions = itertools.count(time.time_ns() // 1000)  # so a restart repeats none
        self._heap_fault: str | None = None
        self._next_scan = 0.0
        self._refit_wanted = threading.Event()
        self._work_wanted = threading.Event()
        self._stopped = threading.Event()
        self._latest_request = 0
        self._answered_request = 0
        self._failure: BaseException | None = None
        self.announce()

    @property
    def fit(self) -> LiveFit:
        return self.fitter.fit if self.fitter else NO_FIT

    @property
    def names(self) -> ClassNames | None:
        return self.fitter.names if self.fitter else ClassNames.of(self.source)

    @property
    def is_fitting(self) -> bool:
        return self.fitter is not None and self._answered_request != self._latest_request

    @property
    def is_stopping(self) -> bool:
        return self._stopped.is_set()

    def announce(self) -> None:
        self.version = next(self._versions)

    def take(self, make_step: Callable[[], Step]) -> Change:
        """`make_step` may check the labels as they are, since no other step comes between."""
        with self.journal.writing:
            change = self.journal.take(make_step())
        self._ask_for_refit()
        self._work_wanted.set()
        return change

    def plan(self) -> Plan:
        plan = self.finishing.plan(self.heap, self.journal.state(), self.journal.saved, self.names)
        return plan._replace(refusal=self._heap_fault or plan.refusal)

    def finish(self, with_copies: bool, agreed_losses: list[str]) -> None:
        self.plan().check(agreed_losses)
        self.finishing.request(with_copies, agreed_losses)
        self._work_wanted.set()
        self.announce()

    def stop(self) -> None:
        for event in (self._stopped, self._refit_wanted, self._work_wanted):
            event.set()

    def work(self, make_encoder: Callable[[], Encoder]) -> None:
        """Until `stop`."""
        refitting = None
        try:
            encoder = make_encoder()
            self.heap.recall(encoder)
            self._ask_for_refit()
            fitter = self.fitter = LiveFitter(encoder, self.names)
            refitting = threading.Thread(target=self._keep_fitting, args=[fitter], daemon=True)
            refitting.start()
            while not self.is_stopping:
                if not self._work_once(encoder, fitter):
                    self._work_wanted.wait(IDLE_SECONDS)
                    self._work_wanted.clear()
        finally:
            self.stop()
            if refitting:
                refitting.join()
        if self._failure:
            raise self._failure

    def _work_once(self, encoder: Encoder, fitter: LiveFitter) -> bool:
        """Whether there may be more to do."""
        # Finishing follows a scan, so that it saves the heap as it is now.
        is_last_look = self.finishing.is_requested and not self.heap.is_embedding
        if is_last_look or self.heap.unread or time.monotonic() > self._next_scan:
            self._scan()
        if self._heap_fault:
            if self.finishing.is_requested:
                self.finishing.fail(self._heap_fault)
                self.announce()
            return False
        labels = self.journal.state()
        if fitter.has_unread_names(labels):
            fitter.read_names(labels)
            self._ask_for_refit()
        if fitter.search_if_due():
            self._ask_for_refit()
        if self.heap.is_embedding:
            self._embed(encoder, self.heap.waiting)
            return True
        if is_last_look:
            self.finishing.run(
                self.heap, self.journal, Backbone(self.source, encoder, self.names), self.announce
            )
        return self.finishing.is_requested

    def _embed(self, encoder: Encoder, waiting: list[HeapPicture]) -> None:
        given = self.journal.state().given
        batch = sorted(waiting, key=lambda picture: picture.content not in given)[:BATCH]
        self.heap.embed(encoder, batch)
        if any(picture.is_waiting for picture in batch):  # its file has changed
            self._next_scan = 0
        advice = quicker_way(self.heap.seconds_for(len(waiting) - len(batch)), self.source.name)
        if advice and not self.advice:
            log.info("%s You can label meanwhile, and the labels hold for any backbone.", advice)
        self.advice = advice or self.advice
        self._ask_for_refit(is_waited_for=not self.heap.is_embedding)

    def _scan(self) -> None:
        started = time.monotonic()
        try:
            if self.heap.scan():
                self._ask_for_refit()
            self._heap_fault = None
        except UserError as error:
            self._heap_fault = str(error) if self.heap.folder.is_dir() else _heap_has_gone(self.heap)
        notices = [notice for notice in (self._heap_fault, self.journal.notice()) if notice]
        if notices != self.notices:
            for notice in notices:
                log.warning("%s", notice)
            self.notices = notices
            self.announce()
        pause = max(SECONDS_BETWEEN_SCANS, (time.monotonic() - started) / MOST_SHARE_SCANNING)
        self._next_scan = time.monotonic() + min(pause, MOST_SECONDS_BETWEEN_SCANS)

    def _ask_for_refit(self, is_waited_for: bool = True) -> None:
        """While pictures are being embedded the fit is always a batch behind, and no page waits for that."""
        if is_waited_for:
            self._latest_request = next(self._versions)
        self._refit_wanted.set()
        self.announce()

    def _keep_fitting(self, fitter: LiveFitter) -> None:
        try:
            while self._refit_wanted.wait() and not self.is_stopping:
                self._refit_wanted.clear()
                request = self._latest_request
                fitter.refit(self.heap.embedded, self.journal.state())
                self._answered_request = request
                self.announce()
        except Exception as error:
            self._failure = error
            self.stop()


def _heap_has_gone(heap: Heap) -> str:
    return (
        f"The folder {heap.folder} has been moved, renamed or unplugged. Your labels are safe. Put it back, "
        "or stop `label` and start it again on the new place."
    )
