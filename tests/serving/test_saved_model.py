"""Exports, run by TensorFlow's C++ loader in a process that has none of this package."""

import base64
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import empty_pb2, unknown_fields
from PIL import Image

from fewshot_tf import Classifier, export, load_model
from fewshot_tf.serving.warmup import WARMUP_FILE
from tests.processes import finished, starting_in_private_network
from tests.serving.c_session import CSession, RequestFailed
from tests.synthetic import blotches, encoded, episode_of, photo, softmax

ROOT = Path(__file__).parents[2]
RED, GREEN, BLUE = ([encoded(blotches(name, n)) for n in range(4)] for name in ("red", "green", "blue"))
SMALL = {"support": [RED[0], BLUE[0]], "support_labels": ["a", "b"], "queries": [BLUE[1]]}
LARGE = {
    "support": [GREEN[0], BLUE[0], GREEN[1], RED[0]],
    "support_labels": ["b", "é", "b", "a"],
    "queries": [RED[2], GREEN[2], BLUE[2]],
}


@pytest.fixture(scope="module")
def version(fitted, tmp_path_factory):
    base = tmp_path_factory.mktemp("saved_models") / "my-classifier"
    assert export.main([str(fitted), "--out", str(base)]) == 0
    return base / "1"


@pytest.fixture(scope="module")
def served(version):
    with CSession(version) as session:
        yield session


def test_a_runs_saved_model_equals_the_trained_model(tiny_run, demo_records):
    support_labels = np.array([0, 1, 0, 2, 0])
    starts = demo_records.class_starts
    support, queries = (
        demo_records.read(starts[support_labels] + np.arange(5)),
        demo_records.read(starts[:3] + 9),
    )
    episode = episode_of(support[None, None], support_labels[None, None], queries[None, None], 3)
    support, queries = ([[encoded(Image.fromarray(one)) for one in part]] for part in (support, queries))
    with CSession(tiny_run / "saved_model") as session:
        found = session("episode", support=support, support_labels=[list("xyxzx")], queries=queries)
    expected = softmax(np.asarray(load_model(tiny_run)(episode).logits))[:, 0]
    np.testing.assert_allclose(found["probabilities"], expected, atol=1e-5)
    assert found["labels"].tolist() == [["xyz"[place] for place in expected[0].argmax(-1)]]


def test_it_agrees_with_predict_on_every_format(served, fitted):
    turned = Image.Exif()
    turned[0x0112] = 6
    pictures = [RED[0], GREEN[0], BLUE[0], *(encoded(photo(), kind) for kind in ("GIF", "BMP"))]
    pictures += [encoded(photo(), kind, exif=turned.tobytes()) for kind in ("JPEG", "PNG", "WEBP")]
    found, expected = served("serving_default", pictures=pictures), Classifier.load(fitted).predict(pictures)
    assert found["labels"].tolist() == [one.label for one in expected] and len(set(found["labels"])) >= 3
    np.testing.assert_allclose(found["confidences"], [one.confidence for one in expected], atol=0.01)
    np.testing.assert_allclose(found["familiarities"], [one.familiarity for one in expected], atol=0.01)
    assert {len(output) for output in found.values()} == {len(pictures)}
    assert served("embed", pictures=pictures)["embeddings"].shape == (len(pictures), 64)


@pytest.mark.parametrize("padded_by", ["client", "server"])
def test_two_clients_episodes_never_mix(served, padded_by):
    alone = [served("episode", **{name: [row] for name, row in one.items()}) for one in (SMALL, LARGE)]
    batch = {
        name: [row + [row[0] if padded_by == "server" else ""] * (len(LARGE[name]) - len(row)), LARGE[name]]
        for name, row in SMALL.items()
    }
    together = served("episode", **batch)
    assert together["classes"].tolist() == [["a", "b", ""], ["b", "é", "a"]]
    assert together["labels"][0, 0] == "b" and together["labels"][1].tolist() == ["a", "b", "é"]
    np.testing.assert_allclose(together["probabilities"][0, :1, :2], alone[0]["probabilities"][0], atol=1e-5)
    np.testing.assert_allclose(together["probabilities"][1], alone[1]["probabilities"][0], atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"queries": [b"text"]}, "not a picture"),
        ({"support_labels": ["a"]}, "one label for each support picture"),
        ({"support": [RED[0], ""]}, "label has no picture"),
        ({"support_labels": ["", ""]}, "at least one labelled"),
        ({"queries": [""]}, "at least one query"),
    ],
)
def test_bad_requests_get_a_clear_error(served, change, message):
    with pytest.raises(RequestFailed, match=message):
        served("episode", **{name: [row] for name, row in (SMALL | change).items()})


def test_the_graph_needs_neither_python_nor_xla_nor_bfloat16(served):
    text = str(served.graph.graph_def.library)
    assert "Conv2D" in text and not re.search(
        'PyFunc|DT_BFLOAT16|_XlaMustCompile"\\s+value {\\s+b: true', text
    )


def test_each_warm_up_request_runs(served, version):
    def fields(message):
        return unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))

    signatures = set()
    for log in tf.data.TFRecordDataset(version / WARMUP_FILE).as_numpy_iterator():
        spec, *entries = fields(fields(fields(log)[0].data)[0].data)
        pairs = [[field.data for field in fields(entry.data)] for entry in entries]
        signatures.add(signature := fields(spec.data)[0].data.decode())
        assert served(
            signature, **{name.decode(): tf.io.parse_tensor(t, tf.string).numpy() for name, t in pairs}
        )
    assert signatures == {"serving_default", "embed", "episode"}


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs tensorflow_model_server")
def test_a_real_server(version, tmp_path):
    """Its REST port listens on every interface, so it gets a network with loopback alone."""
    body = {"inputs": {"pictures": [{"b64": base64.b64encode(RED[0]).decode()}]}}
    (tmp_path / "body.json").write_text(json.dumps(body))
    flags = [f"--model_base_path={version.parent}", "--rest_api_port=8501", "--enable_batching"]
    flags += [f"--batching_parameters_file={ROOT / 'saved_models/batching.config'}"]
    with starting_in_private_network() as start:
        start("tensorflow_model_server", *flags, is_module=False)
        patiently = ["--silent", "--fail", "--retry", "60", "--retry-delay", "1", "--retry-all-errors"]
        url = "http://127.0.0.1:8501/v1/models/default:predict"
        client = start("curl", *patiently, "--data", f"@{tmp_path / 'body.json'}", url, is_module=False)
        assert json.loads(finished(client)[0])["outputs"]["labels"] == ["=best"]
