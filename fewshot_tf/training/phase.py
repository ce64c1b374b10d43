"""One phase of training: `fit` from the last checkpoint, validate as it goes, end on the best weights."""

import itertools
import math
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.methods.learner import Learner
from fewshot_tf.training.board import Board
from fewshot_tf.training.checkpoints import Checkpoints, Progress
from fewshot_tf.training.worker_group import WorkerGroup
from pipelines.datasets import plain_input_errors
from pipelines.errors import UserError
from pipelines.progress import log, progress_bar

CHECKPOINT_SECONDS = 30
LOG_EVERY = 20


class Diverged(UserError):
    """The loss or a weight stopped being a number."""


@dataclass(frozen=True)
class Phase:
    title: str
    learner: Learner
    steps: int
    dataset: Callable[[range], tf.data.Dataset]
    validate: Callable[[], dict[str, float]]
    validate_every: int
    checkpoints: Checkpoints
    board: Board
    rate_setting: str
    workers: WorkerGroup
    stage_starts: Collection[int] = ()
    """The steps at which the batches change their shape. `dataset` is asked for one stage at a time."""
    last_candidate: Callable[[], None] | None = None
    """Makes one more candidate of the last weights. No checkpoint holds it, so training can go on."""

    def run(self) -> Progress:
        """Train what is left, and leave the best weights, perhaps the starting ones, in the learner."""
        progress = self._lead() if self.workers.is_chief else self._follow()
        self.workers.copy_from_chief(self.learner.weights)
        return progress

    def _lead(self) -> Progress:
        monitor = _Monitor(self)
        try:
            if not monitor.progress.history:
                monitor.validate()
            left = self._steps_left(monitor.progress.step)
            if left:
                with monitor.watching():
                    self._fit(left, monitor)
            if self.last_candidate:
                self.last_candidate()
                monitor.judge()
        finally:
            self.board.close()
        self.learner.restore(monitor.best)
        return monitor.progress

    def _follow(self) -> Progress:
        left = self._steps_left(0)
        if left:
            self._fit(left)
        return Progress(self.steps)

    def _steps_left(self, done: int) -> range:
        """Bring every worker to the chief's checkpoint."""
        self.workers.copy_from_chief([*self.learner.weights, *self.learner.optimizer_variables])
        return range(int(self.workers.from_chief(np.array(done))), self.steps)

    def _fit(self, steps: range, *callbacks: keras.callbacks.Callback) -> None:
        edges = sorted({steps.start, *(start for start in self.stage_starts if start in steps), steps.stop})
        for first, stop in itertools.pairwise(edges):
            self.learner.train_function = None  # or Keras would trace one graph for pictures of any size
            self._fit_stage(range(first, stop), *callbacks)
            if self.learner.stop_training:
                break

    def _fit_stage(self, steps: range, *callbacks: keras.callbacks.Callback) -> None:
        def restart_means(batch: int, logs: object) -> None:
            if (steps.start + batch + 1) % LOG_EVERY == 0:
                self.learner.reset_metrics()

        # On every worker, since resetting a metric is an exchange between them.
        restarting = keras.callbacks.LambdaCallback(on_train_batch_end=restart_means)
        with plain_input_errors():
            # Keras's own `fit`: a run takes the head's centre from the records, not from its episodes.
            keras.Model.fit(
                self.learner,
                self.dataset(steps),
                callbacks=[*callbacks, restarting],
                shuffle=False,
                verbose=0,
            )


class _Monitor(keras.callbacks.Callback):
    """Everything that happens between two steps."""

    def __init__(self, phase: Phase) -> None:
        super().__init__()
        self.phase = phase
        self.best, self.progress = phase.checkpoints.resume(phase.learner) or ({}, Progress())
        if 0 < self.progress.step < phase.steps:
            log.info("%s resumes at step %d of %d.", phase.title, self.progress.step, phase.steps)
        self._saved_at = time.monotonic()
        self._interrupted = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Show the bar, and let a first Ctrl-C wait for the step to end and be saved."""

        def interrupt(*_: Any) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        in_main = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGINT, interrupt) if in_main else None
        try:
            with progress_bar(self.phase.title, self.phase.steps, "step", self.progress.step) as self._bar:
                yield
        finally:
            if before is not None:
                signal.signal(signal.SIGINT, before)
        if self._interrupted:
            raise KeyboardInterrupt

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        phase, step = self.phase, self.progress.step + 1
        self.progress.step = step
        if not math.isfinite(logs["loss"]):
            raise self._diverged("The loss")
        if step % LOG_EVERY == 0 or step == phase.steps:
            self._log(logs)
        self._bar.update()
        if step % phase.validate_every == 0 or step == phase.steps:
            self.validate()
        elif self._interrupted or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
            self._refuse_broken_weights()
            self._save()
        self.model.stop_training = self._interrupted

    def validate(self) -> None:
        self.judge()
        self._save()

    def judge(self) -> None:
        phase, progress = self.phase, self.progress
        self._refuse_broken_weights()
        figures = phase.validate()
        progress.history.append({"step": progress.step, **figures})
        if progress.best is progress.history[-1]:
            self.best = phase.learner.snapshot()
        phase.board.scalars("validation", figures, progress.step)
        log.info(
            "%s, step %d: validation %.2f ± %.2f%%",
            phase.title,
            progress.step,
            figures["accuracy"],
            figures["ci95"],
        )

    def _log(self, logs: dict[str, float]) -> None:
        values = {**logs, "accuracy": 100 * logs["accuracy"], "learning_rate": self.model.learning_rates[-1]}
        self.phase.board.scalars("train", values, self.progress.step)
        self._bar.set_postfix_str(f"loss {values['loss']:.3f}, {values['accuracy']:.1f}%", refresh=False)

    def _save(self) -> None:
        now = time.monotonic()
        self.progress.seconds += now - self._saved_at
        self._saved_at = now
        self.phase.checkpoints.save(self.phase.learner, self.best, self.progress)

    def _refuse_broken_weights(self) -> None:
        if not all(np.isfinite(value).all() for value in self.phase.learner.snapshot().values()):
            raise self._diverged("A weight")

    def _diverged(self, what: str) -> Diverged:
        return Diverged(
            f"{what} became NaN or infinite at step {self.progress.step} of {self.phase.title.lower()}, with "
            f"a learning rate of {self.phase.learner.learning_rates[-1]:.3g}. The last good checkpoint is in "
            f"{self.phase.checkpoints.folder}. Train into another `out` with a lower "
            f"`{self.phase.rate_setting}`, or resume with `precision=float32`."
        )
