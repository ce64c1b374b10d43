"""The `episode` signature for heads of every kind, and under the server's padding."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import fewshot_tf as fs
from fewshot_tf.exporting.episode_signature import EPISODE_INPUTS, classify_episodes
from fewshot_tf.exporting.saved_model import _calling, write_saved_model
from fewshot_tf.exporting.tracing import traced
from fewshot_tf.heads import HEADS, head_class
from tests.serving.batching import batched
from tests.serving.c_session import CSession
from tests.synthetic import blotches, encoded, episode_of, randomised, softmax


def small_model(head):
    backbone = keras.Sequential(
        [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(4, 3, 4, activation="softplus")]
    )
    return fs.FewShotModel(backbone=backbone, head=head, size=16)


@pytest.fixture(scope="module")
def transductive():
    """Its pictures are numbers, as text."""
    model = small_model(fs.heads.SoftKMeans())

    def embed(files, _names):
        return tf.sin(tf.strings.to_number(files)[:, None] * [1.0, 2.3, 3.7, 5.1])

    graph = tf.function(
        lambda *parts: classify_episodes(model, *parts, embed), EPISODE_INPUTS, autograph=False
    )
    return lambda request: {name: part.numpy() for name, part in graph(*request.values()).items()}


def request_of(support, labels, queries):
    """From text whose rows are set apart by spaces, with a character an item and a dot for none."""
    parts = {"support": support, "support_labels": labels, "queries": queries}
    return {name: [[c.strip(".") for c in row] for row in text.split()] for name, text in parts.items()}


WIDE = ("56789", "vwxyy", "2345")


@pytest.mark.parametrize(
    "requests",
    [
        [("12 34 56", "ab cd ef", "7 8 9"), WIDE],
        [WIDE, ("12 34", "ab cd", "78 96"), ("43 21", "ab cd", "5 6")],
        [("12 13", "ab ac", "78 79"), WIDE],  # the tasks start alike
        [("12 31", "ab ca", "78 97"), WIDE],  # a task really ends in the request's first picture
        [("12 34", "ab cd", "78 96"), ("56781", "vwxya", "2347")],  # so does the next client's
        [("12. 345", "ab. cdd", "7. 89"), WIDE],  # the client padded too
        [(".12 345", ".ab cdd", ".7 89"), ("5671", "wxya", "234")],  # the server pads with empty strings
    ],
)
def test_a_batch_changes_no_answer(transductive, requests):
    requests = [request_of(*request) for request in requests]
    together = transductive(batched(requests))
    tasks = [
        {name: [rows[n]] for name, rows in request.items()}
        for request in requests
        for n in range(len(request["queries"]))
    ]
    for task, classes, found in zip(tasks, together["classes"], together["probabilities"], strict=True):
        alone = transductive(task)
        queries, way = alone["probabilities"].shape[1:]
        assert list(filter(None, classes)) == list(alone["classes"][0])
        np.testing.assert_allclose(found[:queries, :way], alone["probabilities"][0], atol=1e-5)


def encode_raw(model, files, _names):
    return model.encode(tf.reshape(tf.io.decode_raw(files, tf.uint8), [-1, 16, 16, 3]))


def test_every_head_is_saved_reloaded_and_served(tmp_path):
    """As the signatures of one SavedModel, and on raw pixels, to spare a loader and a decoder for each."""
    pictures = [blotches(colour, n, (16, 16)) for n in range(3) for colour in ("red", "blue", "green")]
    files, pixels = [picture.tobytes() for picture in pictures], np.float32(pictures)[None, None]
    episode = episode_of(pixels[:, :, :6], np.array([[[0, 1, 2] * 2]]), pixels[:, :, 6:], 3)
    archive, expected = keras.export.ExportArchive(), {}
    for name in HEADS:
        model = randomised(small_model(head_class(name)()))
        model.head.centre.assign(np.linspace(-0.2, 0.1, model.dim))
        expected[name] = softmax(tf.function(model, autograph=False)(episode).logits.numpy())[:, 0]
        model.save(tmp_path / "model.keras")
        loaded = fs.load_model(tmp_path / "model.keras")
        archive.track(loaded)
        embed = functools.partial(encode_raw, loaded)
        graph = traced(functools.partial(classify_episodes, loaded, embed=embed), EPISODE_INPUTS)
        archive.add_endpoint(name, _calling(graph, EPISODE_INPUTS))
    archive.write_out(str(tmp_path / "all"), verbose=False)
    with CSession(tmp_path / "all") as session:
        for name in HEADS:
            found = session(name, support=[files[:6]], support_labels=[list("rbgrbg")], queries=[files[6:]])
            np.testing.assert_allclose(found["probabilities"], expected[name], atol=2e-3, err_msg=name)


class PlaceByPlace(fs.heads.Head):
    def __init__(self, reads):
        super().__init__()
        self.reads = reads

    def scores(self, episode):
        support, query = (
            tf.reshape(part, [tf.shape(part)[0], 1, -1, part.shape[3:].num_elements()])
            for part in (episode.support, episode.query)
        )
        return fs.layers.geometry.cosines(
            query, fs.layers.geometry.prototypes(episode._replace(support=support))
        )


@pytest.mark.parametrize("reads", ["maps", "pictures"])
def test_a_head_gets_what_it_reads_and_embed_still_gives_vectors(reads, tmp_path):
    model = small_model(PlaceByPlace(reads))
    write_saved_model(model, tmp_path)
    pictures = [blotches(colour, 0, (16, 16)) for colour in ("red", "blue", "green")]
    files, pixels = list(map(encoded, pictures)), np.float32(pictures)
    with CSession(tmp_path) as session:
        found = session("episode", support=[files[:2]], support_labels=[["r", "b"]], queries=[files])
        vectors = session("embed", pictures=files)["embeddings"]
    logits = model(episode_of(pixels[None, None, :2], np.array([[[0, 1]]]), pixels[None, None], 2)).logits
    np.testing.assert_allclose(found["probabilities"], softmax(logits.numpy())[:, 0], atol=1e-5)
    np.testing.assert_allclose(vectors, model.embed(pixels), atol=1e-5)
