"""Exports, run by TensorFlow's C++ loader in a process that has none of this package."""

import base64
import json
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from fewshot_tf import Classifier, load_model
from fewshot_tf.exporting.warmup import WARMUP_FILE
from tests.processes import finished, starting_in_private_network
from tests.serving.batching import batched
from tests.serving.c_session import CSession, RequestFailed, server_library, server_version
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
def served(version):
    with CSession(version) as session:
        yield session


@pytest.mark.skipif(not server_library(), reason="needs the server's TensorFlow: run .ci/server-loader")
def test_the_loader_is_the_servers(served):
    assert served.tensorflow == server_version()


def test_a_runs_saved_model_equals_the_trained_model(tiny_run, demo_records):
    support_labels = np.array([0, 1, 0, 2, 0])
    starts = demo_records.class_starts
    support, queries = (
        demo_records.read(starts[support_labels] + np.arange(5)),
        demo_records.read(starts[:3] + 9),
    )
    episode = episode_of(support[None, None], support_labels[None, None], queries[None, None], 3)
    support, queries = (
        [[encoded(Image.fromarray(pixels)) for pixels in part]] for part in (support, queries)
    )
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
    assert (
        found["labels"].tolist() == [answer.label for answer in expected] and len(set(found["labels"])) >= 3
    )
    np.testing.assert_allclose(found["confidences"], [answer.confidence for answer in expected], atol=0.01)
    np.testing.assert_allclose(found["familiarities"], [answer.familiarity for answer in expected], atol=0.01)
    assert {len(output) for output in found.values()} == {len(pictures)}
    assert served("embed", pictures=pictures)["embeddings"].shape == (len(pictures), 64)


@pytest.mark.parametrize("pad", [None, ""], ids=["by the server", "by the client"])
def test_batched_tasks_never_mix(served, pad):
    other = {"support": [GREEN[3], BLUE[3]], "support_labels": ["c", "d"], "queries": [GREEN[2]]}
    requests = [{name: [SMALL[name], other[name]] for name in SMALL}, {n: [row] for n, row in LARGE.items()}]
    together = served("episode", **batched(requests, pad))
    assert together["classes"].tolist() == [["a", "b", ""], ["c", "d", ""], ["b", "é", "a"]]
    assert together["labels"][:, 0].tolist() == ["b", "c", "a"]
    for row, task in zip(together["probabilities"], (SMALL, other, LARGE), strict=True):
        alone = served("episode", **{name: [items] for name, items in task.items()})["probabilities"][0]
        np.testing.assert_allclose(row[: len(alone), : alone.shape[1]], alone, atol=1e-5)


def test_every_form_of_a_photo_gets_an_answer_or_an_error_that_names_it(served, photo_forms):
    for file in [*photo_forms.glob("forms/*"), *photo_forms.glob("broken/*"), *photo_forms.glob("litter/*")]:
        pictures = [RED[0], file.read_bytes()]
        if file.parent.name != "forms" or file.suffix in (".heic", ".avif", ".tif", ".tiff"):
            with pytest.raises(RequestFailed, match=r"pictures\[1] (is|cannot)"):
                served("embed", pictures=pictures)
        else:
            assert np.isfinite(served("embed", pictures=pictures)["embeddings"]).all()


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("kind", ["WEBP", "GIF", "PNG"])
def test_an_animation_is_its_first_frame_or_is_refused(served, kind, mode):
    first, second = (blotches(colour, 0).convert(mode) for colour in ("red", "blue"))
    if mode == "RGBA":
        first.putpixel((0, 0), (0, 0, 0, 0))
    pictures = [encoded(first, kind), encoded(first, kind, save_all=True, append_images=[second])]
    if kind == "WEBP":
        with pytest.raises(RequestFailed, match=r"pictures\[1] is an animated WebP"):
            served("embed", pictures=pictures)
    else:
        np.testing.assert_allclose(*served("embed", pictures=pictures)["embeddings"], atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "start", "claim"),
    [
        ("PNG", 16, struct.pack(">II", 20_000, 20_000)),
        ("PNG", 16, struct.pack(">II", 2**32 - 1, 2**32 - 1)),
        ("JPEG", 163, struct.pack(">HH", 20_000, 20_000)),
        ("GIF", 6, struct.pack("<HH", 8_000, 8_000)),
        ("BMP", 18, struct.pack("<ii", 8_000, -8_000)),
        ("WEBP", 26, struct.pack("<HH", 8_000, 8_000)),
    ],
)
def test_a_huge_picture_is_refused_from_its_header(served, kind, start, claim):
    small = encoded(photo(32, 24), kind)
    with pytest.raises(RequestFailed, match=r"pictures\[0] is too large.*250 megapixels for JPEG, 50 for"):
        served("embed", pictures=[small[:start] + claim + small[start + len(claim) :]])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_a_file_that_is_cut_short_is_named(served, kind):
    whole = encoded(photo(32, 24), kind)
    for length in (5, 20, 40, len(whole) // 2, len(whole) - 9):
        with pytest.raises(RequestFailed, match=r"pictures\[0] is "):
            served("embed", pictures=[whole[:length]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"queries": [RED[1], b"text"]}, r"queries\[0]\[1] is not a picture"),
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
    signatures = set()
    for log in tf.data.TFRecordDataset(version / WARMUP_FILE).as_numpy_iterator():
        request = PredictionLog.FromString(log).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        assert served(request.model_spec.signature_name, **inputs)
        signatures.add(request.model_spec.signature_name)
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
