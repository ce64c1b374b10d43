"""Arrays and labels as callers give them."""

import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf import UserError
from fewshot_tf.classifier import list_examples, picture_inputs, read_in_batches
from fewshot_tf.classifier.fitting import warn_if_not_cropped
from pipelines.framing import Framing

PIXELS = np.random.default_rng(0).integers(256, size=(8, 8, 3)).astype(np.uint8)
PIXELS[0, :2] = [[0], [255]]
DARK = PIXELS // 128


def read(given):
    (batch,) = read_in_batches(picture_inputs(given), Framing(8))
    return np.stack([picture.pixels for picture in batch])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (PIXELS / 255, PIXELS),
        (np.float32(PIXELS / 255) * np.float32(1.0000002) - np.float32(1e-7), PIXELS),
        (np.float32(PIXELS) * np.float32(1.0000002), PIXELS),
        (tf.constant(PIXELS / 255, tf.float16), PIXELS),
        (np.float32(PIXELS // 50), PIXELS // 50),
        (np.uint16(PIXELS), PIXELS),
        (np.uint16(PIXELS) * 257, PIXELS),
        (np.int64(DARK), DARK),
        (DARK == 1, DARK * 255),
        (np.zeros((8, 8, 3)), 0),
        (np.ones((8, 8, 3)), 255),
        (np.float32([DARK, PIXELS]), [DARK, PIXELS]),
        ([PIXELS, PIXELS / 255, np.uint16(PIXELS)], PIXELS),
    ],
)
def test_an_arrays_range(given, expected):
    pixels = read(given)
    assert pixels.dtype == np.uint8 and np.all(pixels == expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (PIXELS / 200, "white could be 1 or 255"),
        (np.float32(DARK), "only 0.0 and 1.0"),
        ([np.float32(PIXELS), PIXELS / 300], "<picture 0> seems to run to 255"),
        (np.uint16(PIXELS) + 9, "white could be 255 or 65,535"),
        (PIXELS / 127.5 - 1, "normalising"),
        (np.int32(PIXELS) * 2, "needs values from 0 to 255"),
        (np.where(DARK, np.nan, 0.5), "from nan to nan"),
    ],
)
def test_an_unclear_range_is_refused(given, message):
    with pytest.raises(UserError, match=message):
        read(given)


def test_the_classes_of_a_mapping_must_agree_on_their_range():
    with pytest.raises(UserError, match="white could be 1 or 255"):
        list_examples({"day": np.float32(PIXELS), "night": PIXELS / 300}, None)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (0, "00"),
        (np.int64(1), "11"),
        (tf.constant(b"a"), "aa"),
        (b"a", "aa"),
        ([" a", "a "], "aa"),
        ([b"a", np.bytes_(b"b")], "ab"),
        (tf.constant([1, 0]), "10"),
        (list(tf.constant(["a", "b"])), "ab"),
        (np.array([[1], [0]]), "10"),
        (tf.one_hot([2, 0], 3), "20"),
        ([[0, 1], (True, False)], "10"),
        (np.float32([0.1, 1]), ["0.1", "1.0"]),
    ],
)
def test_labels_become_names(labels, expected):
    assert [labelled.label for labelled in list_examples([PIXELS] * 2, labels)] == list(expected)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (None, "is missing"),
        (float("nan"), "is missing"),
        (tf.constant(np.nan), "is missing"),
        (" ", "is empty"),
        (b"\xff", "is not UTF-8"),
        ([1, 1, 0], "a picture has one class"),
        (np.array([0.3, 0.7]), "a picture has one class"),
        (["cat", "dog"], "a picture has one class"),
    ],
)
def test_what_is_no_label_is_refused(label, message):
    with pytest.raises(UserError, match=f"Label 1 .*{message}"):
        list_examples([PIXELS] * 2, ["a", label])


def test_none_is_no_key_of_a_mapping():
    with pytest.raises(UserError, match="is missing"):
        list_examples({"a": PIXELS, None: PIXELS}, None)


def test_a_crop_that_has_no_effect_is_warned_of(caplog):
    listed = list_examples([PIXELS, PIXELS[:7]], "a")
    warn_if_not_cropped(listed, Framing(6, 0.5))
    warn_if_not_cropped(listed, Framing(8, 1.0))
    assert not caplog.text
    warn_if_not_cropped(listed, Framing(8, 0.5))
    assert "`crop` has no effect on 1 of the 2 examples" in caplog.text
