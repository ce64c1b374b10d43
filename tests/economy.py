"""Work that most tests of training do not look at, and so are spared."""

import contextlib
from unittest import mock


@contextlib.contextmanager
def small_centre_sample():
    with mock.patch("fewshot_tf.evaluation.features.CENTRE_SAMPLE", 256):
        yield


@contextlib.contextmanager
def empty_exports():
    """A run's SavedModel takes as long to write as a tiny run to train, and tests/serving covers it."""
    with mock.patch("fewshot_tf.training.testing.write_saved_model", lambda model, folder: folder.mkdir()):
        yield
