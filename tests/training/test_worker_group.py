"""Workers leave at different moments, which must not change what any of them reports."""

import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf import UserError
from fewshot_tf.config.cluster import Cluster
from fewshot_tf.training.worker_group import WorkerGroup, plain_cluster_errors

CLUSTER = Cluster(workers=2, is_chief=False)


class OtherWorker:
    """A strategy whose other worker disagrees about everything, and is gone after so many replies."""

    def __init__(self, replies=np.inf):
        self.replies = replies
        self.exchanges = 0

    def experimental_distribute_values_from_function(self, make_row):
        return make_row(None)

    def gather(self, row, axis):
        self.exchanges += 1
        if self.exchanges > self.replies:
            raise tf.errors.UnavailableError(None, None, "Socket closed")
        return tf.concat([row + 1, row], axis)


def finish(workers):
    workers.finish()


def compare_seeds(workers):
    workers.must_agree({"the seed": 0})


def outcome(ending, other):
    try:
        with plain_cluster_errors(CLUSTER):
            ending(WorkerGroup(other, CLUSTER))
    except UserError as error:
        return str(error)
    return "finished"


@pytest.mark.parametrize(
    ("ending", "expected"), [(finish, "finished"), (compare_seeds, "differ in the seed")]
)
def test_a_worker_that_exits_before_its_last_reply_arrives_changes_nothing(ending, expected):
    patient = OtherWorker()
    assert expected in outcome(ending, patient)
    assert expected in outcome(ending, OtherWorker(replies=patient.exchanges - 1))


@pytest.mark.parametrize("ending", [finish, compare_seeds])
def test_a_worker_that_is_lost_before_the_end_is_reported(ending):
    assert "Another worker has stopped" in outcome(ending, OtherWorker(replies=0))
