"""What the workers of one run tell each other. For a lone process, all of it does nothing."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.config.cluster import Cluster
from pipelines.errors import UserError

_LOST_CONTACT = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError)


class WorkerGroup:
    """Every worker must make the same calls in the same order."""

    def __init__(self, strategy: tf.distribute.Strategy, cluster: Cluster) -> None:
        self.strategy = strategy
        self.is_chief = cluster.is_chief
        self.alone = cluster.workers == 1

    def from_chief(self, values: np.ndarray) -> np.ndarray:
        return values if self.alone else self._gathered(values)[0]

    def copy_from_chief(self, variables: Sequence[keras.Variable]) -> None:
        """So that workers need not see the chief's disk."""
        if self.alone:
            return
        arrays = [variable.numpy() for variable in variables]
        # As one array, since each exchange traces a graph.
        joined = self.from_chief(np.concatenate(arrays, axis=None, dtype=np.float64))
        ends = np.cumsum([array.size for array in arrays])
        for variable, values in zip(variables, np.split(joined, ends[:-1]), strict=True):
            variable.assign(values.reshape(variable.shape).astype(variable.dtype))

    def must_agree(self, facts: dict[str, object]) -> None:
        """Refuse to go on if any of these named facts differs between the workers."""
        if self.alone:
            return
        digests = [
            int.from_bytes(hashlib.sha256(repr(fact).encode()).digest()[:7]) for fact in facts.values()
        ]
        agreed = (self._gathered(np.array(digests)) == digests).all(axis=0)
        differing = [name for name, same in zip(facts, agreed, strict=True) if not same]
        if differing:
            self._leave()
            raise UserError(
                f"The workers differ in {', '.join(differing)}. Give all the same flags and files."
            )

    def finish(self) -> None:
        """Wait until the chief has written its results. After that, any worker may exit."""
        self._meet()
        self._leave()

    def _leave(self) -> None:
        """Make one more exchange, whose failure does not matter.

        A worker can complete an exchange and exit while another still waits for its reply. None completes
        this exchange before all have begun it, so the one before it has reached them all.
        """
        with suppress(tf.errors.OpError):
            self._meet()

    def _meet(self) -> None:
        self.from_chief(np.zeros(1, np.int64))

    def _gathered(self, values: np.ndarray) -> np.ndarray:
        """Every replica's values, the chief's first."""
        row = tf.constant(values)[None]
        on_each_replica = self.strategy.experimental_distribute_values_from_function(lambda _: row)
        return self.strategy.gather(on_each_replica, axis=0).numpy()


@contextmanager
def plain_cluster_errors(cluster: Cluster) -> Iterator[None]:
    try:
        yield
    except _LOST_CONTACT as error:
        if cluster.workers == 1:
            raise
        raise UserError(
            "Another worker has stopped or cannot be reached; its own messages say why. Start the same "
            "command again on every worker to continue from the last checkpoint."
        ) from error
