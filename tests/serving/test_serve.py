"""`serve`, on loopback."""

import base64
import functools
import gzip
import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pillow_heif
import pytest

from fewshot_tf import Classifier, UserError, serve
from fewshot_tf.server import request_queue, served_model
from fewshot_tf.server.app import model_server
from fewshot_tf.server.loaded_export import UNFRAMED
from fewshot_tf.server.served_model import ServedModel, models_in, watching
from fewshot_tf.web.listening import listen, running
from pipelines.pictures import picture_size
from tests.processes import wait_until
from tests.serving.browser import choose, drop, tab_at, text_when_done
from tests.serving.hard_pictures import hard_pictures
from tests.synthetic import blotches, encoded

MANUAL = Path(__file__).parents[2] / "docs/serving.md"
MODEL = "/v1/models/my-classifier"
RED, GREEN, BLUE = (encoded(blotches(colour, 9), "JPEG") for colour in ("red", "green", "blue"))
LABELS = {RED: "=best", GREEN: "<b>007", BLUE: "unknown (class)"}


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


def ask(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)
    content = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, content, headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def upload(url, path, *contents, field="picture"):
    head = f'--edge\r\nContent-Disposition: form-data; name="{field}"; filename="p"\r\n\r\n'.encode()
    body = b"".join(head + content + b"\r\n" for content in contents) + b"--edge--\r\n"
    return ask(url, path, body, **{"Content-Type": "multipart/form-data; boundary=edge"})


@pytest.fixture(scope="module")
def models(version):
    (model,) = models_in(version.parent)
    model.refresh()
    return [model]


@pytest.fixture(scope="module")
def url(models):
    with running(model_server(models), listen(0)) as url:
        yield url


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_manuals_examples_give_predicts_answers(url, fitted, tmp_path):
    for name, content in {"new": BLUE, "cat": RED, "dog": encoded(blotches("blue", 1), "JPEG")}.items():
        (tmp_path / f"{name}.jpg").write_bytes(content)
    blocks = [block for block in re.findall(r"(?s)```sh\n(.*?)```", MANUAL.read_text()) if "curl" in block]
    script = 'curl() { command curl --silent --fail --noproxy "*" "$@"; echo; }\n' + "".join(blocks)
    script = script.replace("http://localhost:8501", url)
    replies = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path).splitlines()
    form, rows, columns, embedded, episode, status, metadata = map(json.loads, replies)
    classifier = Classifier.load(fitted)
    (row,), expected = rows["predictions"], classifier.predict(BLUE)
    assert form == rows and columns == {"outputs": {name: [value] for name, value in row.items()}}
    assert (row["labels"], row["known"], row["classes"]) == (expected.label, True, classifier.classes)
    np.testing.assert_allclose([row["probabilities"]], classifier.predict_proba(BLUE), atol=0.01)
    np.testing.assert_allclose(embedded["predictions"], classifier.embed(BLUE), atol=0.01)
    assert episode["outputs"]["labels"] == [["dog"]]
    fine = {"error_code": "OK", "error_message": ""}
    assert status == {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": fine}]}
    assert metadata["model_spec"] == {"name": "my-classifier", "signature_name": "", "version": "1"}
    pictures = metadata["metadata"]["signature_def"]["signature_def"]["embed"]["inputs"]["pictures"]
    assert pictures["dtype"] == "DT_STRING" and pictures["tensor_shape"]["dim"] == [
        {"size": "-1", "name": ""}
    ]


def test_the_protocols_other_spellings(url):
    wrapped = {"b64": base64.encodebytes(RED).decode().rstrip("=\n")}
    assert ask(url, f"{MODEL}:predict", {"inputs": [wrapped]})[1]["outputs"]["labels"] == ["=best"]
    named = {"signature_name": "", "instances": [{"pictures": b64(RED)}, {"pictures": b64(GREEN)}]}
    assert [row["labels"] for row in ask(url, f"{MODEL}:predict", named)[1]["predictions"]] == [
        "=best",
        "<b>007",
    ]
    task = {"support": [b64(RED), b64(BLUE), ""], "support_labels": ["é", "b", ""], "queries": [b64(RED)]}
    _, reply = ask(url, f"{MODEL}:predict", {"signature_name": "episode", "instances": [task, task]})
    assert [row["labels"] for row in reply["predictions"]] == [["é"], ["é"]]


@pytest.mark.parametrize(
    ("path", "body", "code", "message"),
    [
        ("/v1/models/other", None, 404, "Could not find any versions of model other"),
        (f"{MODEL}/versions/7", None, 404, "Could not find version 7 of model my-classifier"),
        ("/v1/models/other/metadata", None, 404, "Servable not found for request: Latest(other)"),
        (
            f"{MODEL}/versions/7:predict",
            {},
            404,
            "Servable not found for request: Specific(my-classifier, 7)",
        ),
        (f"{MODEL}/labels/stable:predict", {}, 400, "Unrecognized servable version label: stable"),
        (f"{MODEL}:predict", None, 400, "Malformed request: GET"),
        ("/elsewhere", None, 404, "where NAME is my-classifier"),
        *(
            (f"{MODEL}:predict", body, 400, message)
            for body, message in [
                (b"", "JSON Parse error"),
                (RED, "JSON Parse error"),
                (b"[" * 9000, "JSON Parse error"),
                ([], "not an object"),
                ({}, "Missing 'inputs' or 'instances' key"),
                ({"inputs": [], "instances": []}, "only one of"),
                ({"instances": []}, "at least one value"),
                ({"signature_name": "x\ud800", "inputs": []}, '"x?" not found in signature def'),
                ({"signature_name": 1}, "must be a string"),
                ({"inputs": {"images": []}}, "Missing named input: pictures"),
                ({"instances": [{"images": ""}]}, "keys must be equal to: pictures"),
                ({"inputs": b64(RED)}, "'pictures' must be a list"),
                ({"instances": [[[1, 2, 3]]]}, "not of expected type"),
                ({"instances": [{"b64": "a?"}]}, "Unable to base64 decode"),
                ({"instances": [""] * 1025}, "at most 1,024"),
                ({"instances": [b64(RED), b64(b"text")]}, "pictures[1] cannot be read as a picture"),
                ({"instances": [""]}, "pictures[0] cannot be read as a picture"),
                ({"instances": ["text"]}, 'wrap each as {"b64": "..."}.'),
                ({"signature_name": "episode", "instances": [""]}, "Missing named input: queries"),
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_are_tf_servings(url, path, body, code, message):
    status, reply = ask(url, path, body)
    assert (status, list(reply)) == (code, ["error"])
    assert message in reply["error"] and "\n" not in reply["error"]


def test_an_upload_may_be_several_pictures_or_a_phones_heic(url):
    pillow_heif.register_heif_opener()
    _, reply = upload(url, "/", RED, encoded(blotches("green", 9), "HEIF"))
    assert [row["labels"] for row in reply["predictions"]] == ["=best", "<b>007"]
    assert "-F picture=@" in upload(url, "/", RED, field="photo")[1]["error"]
    assert "pictures[1] cannot be read" in upload(url, "/", RED, RED[:-9])[1]["error"]


def test_a_gzip_body_is_inflated_up_to_the_limit(url):
    def packed(body, encoding="gzip"):
        return ask(url, f"{MODEL}:predict", body, **{"Content-Encoding": encoding})

    body = json.dumps({"instances": [b64(RED)]}).encode()
    assert packed(gzip.compress(body)) == ask(url, f"{MODEL}:predict", body)
    status, reply = packed(gzip.compress(body + b" " * 32 * 10**6, 1))
    assert status == 413 and "Inflated" in reply["error"]
    assert packed(body)[0] == packed(gzip.compress(body)[:-20])[0] == 400
    assert packed(body, "br")[0] == 415


def test_an_episodes_repeated_support_picture_counts_each_time(url):
    def probabilities(support, labels):
        task = {"support": list(map(b64, support)), "support_labels": list(labels), "queries": [b64(GREEN)]}
        _, reply = ask(url, f"{MODEL}:predict", {"signature_name": "episode", "instances": [task]})
        return reply["predictions"][0]["probabilities"]

    at_the_end = probabilities([RED, GREEN, BLUE, RED, RED], "aabaa")
    np.testing.assert_allclose(at_the_end, probabilities([RED, RED, RED, GREEN, BLUE], "aaaab"), atol=1e-5)
    assert not np.allclose(at_the_end, probabilities([RED, GREEN, BLUE], "aab"), atol=1e-3)


def test_pictures_are_read_as_predict_reads_them_and_reach_the_graph_small(models, fitted):
    classifier, version = Classifier.load(fitted), models[0].current
    files = [file for name, file in hard_pictures((0, 65535)).items() if "float" not in name]
    files.append(encoded(blotches("red", 9).resize((2100, 2100))))
    found = version.run("embed", {"pictures": np.array(files, object)})["embeddings"]
    np.testing.assert_allclose(found, classifier.embed(files), atol=1e-4)
    for small in version._graph_pictures("pictures", np.array(files, object)):
        assert picture_size(small) == version._framing.shape


def test_an_export_that_states_no_framing_is_served(models, monkeypatch):
    version = models[0].current
    inputs = {"pictures": np.array([RED, encoded(blotches("blue", 9), "TIFF")], object)}
    expected = version.run("embed", inputs)["embeddings"]
    monkeypatch.setattr(version, "_framing", UNFRAMED)
    np.testing.assert_allclose(version.run("embed", inputs)["embeddings"], expected, atol=0.01)


def test_size_and_queue_are_refused_before_the_body_is_sent(models):
    with running(model_server(models, megabytes=1, most_waiting=1), listen(0)) as url:
        request = functools.partial(ask, url, f"{MODEL}:predict")
        assert request(b"", **{"Content-Length": "1000001"})[0] == 413
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as slow:
            head = "Host: localhost\r\nContent-Length: 9\r\nExpect: 100-continue"
            slow.sendall(f"POST {MODEL}:predict HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert b"100 Continue" in slow.recv(99)
            assert request(b"", **{"Content-Length": "9"})[0] == 503 and ask(url, MODEL)[0] == 200
        wait_until(lambda: request({"instances": [b64(RED)]})[0] == 200)


def test_a_bad_picture_in_a_batch_fails_only_its_own_request(models, monkeypatch):
    monkeypatch.setattr(request_queue, "WORKERS", 1)
    all_wait, sizes = threading.Event(), []

    def run(signature, inputs):
        all_wait.wait()
        sizes.append(len(inputs["pictures"]))
        return models[0].current.run(signature, inputs)

    whole = encoded(blotches("red", 0))
    damaged = whole[:60] + bytes(40) + whole[100:]
    requests = [[RED], [GREEN, BLUE], [RED, b"text"], [BLUE], [damaged], [GREEN], [RED]]
    queue, version = request_queue.RequestQueue(), SimpleNamespace(run=run)
    answers = [
        queue.submit(version, "serving_default", {"pictures": np.array(files, object)}) for files in requests
    ]
    all_wait.set()
    for pictures, answer in zip(requests, answers, strict=True):
        if set(pictures) <= set(LABELS):
            assert [label.decode() for label in answer.result()["labels"]] == [
                LABELS[picture] for picture in pictures
            ]
        else:
            with pytest.raises(UserError, match=rf"^pictures\[{len(pictures) - 1}] cannot be read"):
                answer.result()
    assert max(sizes) >= 8


def test_versions_change_without_dropping_a_request(version, tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(served_model, "POLL_SECONDS", 0.05)
    base = tmp_path / "my-classifier"
    shutil.copytree(tiny_run / "saved_model", base / "1")
    shutil.copytree(version, tmp_path / "next")
    (base / "3").mkdir()
    (base / "3/saved_model.pb").write_text("half")
    models, stop = models_in(tmp_path), threading.Event()

    def states():
        return {row["version"]: row["state"] for row in ask(url, MODEL)[1]["model_version_status"]}

    def client():
        kinds = []
        while not stop.wait(0.05) or len(set(kinds)) < 2:
            status, reply = upload(url, f"{MODEL}:predict", RED)
            assert status == 200, reply
            kinds.append(type(reply["predictions"][0]))
        return kinds[0], kinds[-1]

    with watching(models), running(model_server(models), listen(0)) as url, ThreadPoolExecutor() as pool:
        assert states() == {"3": "END", "1": "AVAILABLE"}
        clients = [pool.submit(client) for _ in range(2)]
        (tmp_path / "next").rename(base / "2")
        try:
            wait_until(lambda: states() == {"3": "END", "2": "AVAILABLE", "1": "END"}, seconds=60)
        finally:
            stop.set()
        assert [future.result() for future in clients] == [(list, dict)] * 2  # a run's embedding, then labels
        assert (
            "damaged"
            in ask(url, f"{MODEL}/versions/3")[1]["model_version_status"][0]["status"]["error_message"]
        )


def test_a_rollback_and_a_refit_are_new_versions(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(ServedModel, "_load", lambda self, number, folder: SimpleNamespace(number=number))
    for number in (4, 5):
        (tmp_path / f"m/{number}").mkdir(parents=True)
        (tmp_path / f"m/{number}/saved_model.pb").touch()
    shutil.copytree(fitted, tmp_path / "pets")
    models = [ServedModel(tmp_path / name) for name in ("m", "m/4", "pets")]

    def refreshed():
        return [(model.refresh(), model.name, model.current.number)[1:] for model in models]

    assert refreshed() == refreshed() == [("m", 5), ("m", 4), ("pets", 1)]
    shutil.rmtree(tmp_path / "m/5")
    (tmp_path / "pets/classifier.json").touch()
    assert refreshed() == [("m", 4), ("m", 4), ("pets", 2)]


BROKEN_WORDS = """() => {
  const broken = [];
  const texts = document.createTreeWalker(document.getElementById("answers"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
  return broken;
}"""


def test_the_page_on_a_phone(url, tmp_path):
    pillow_heif.register_heif_opener()
    (tmp_path / "holiday").mkdir()
    with tab_at(url, width=320) as tab:
        choose(tab, "<i>a.heic", encoded(blotches("green", 9), "HEIF"))
        assert text_when_done(tab, "figcaption").split("\n")[:3] == ["<i>a.heic", "<b>007", "<b>007"]
        assert tab.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

        choose(tab, "notes.txt", b"text")
        advice = text_when_done(tab, "figcaption")
        assert "This file cannot be read as a picture" in advice and "b64" not in advice

        drop(tab, tmp_path / "holiday")
        assert "This is a folder" in text_when_done(tab, "figcaption:has-text('holiday')")
        assert tab.locator("img").count() == 1

        assert tab.evaluate(BROKEN_WORDS) == []
        assert tab.evaluate("document.documentElement.scrollWidth") <= 320


WITHOUT_TENSORFLOW = (
    "import sys; sys.modules.update(tensorflow=None, keras=None); "
    "from fewshot_tf.serve import main; sys.exit(main())"
)


def test_the_command_serves_int8_without_tensorflow_behind_a_proxy(colours, tiny_model, tmp_path):
    classifier = Classifier.fit(colours, backbone=tiny_model("vit"), precision="int8")
    classifier.save(tmp_path / "pets")
    model = "/v1/models/pets"
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, tmp_path / "pets", "--port", "0", "--unknown", "1"]
    command += ["--allow-host", "https://Models.example/"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ExitStack() as stack:
        stack.callback(server.kill)
        url = server.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        assert upload(url, f"{model}:predict", RED)[1]["predictions"][0]["labels"] == "unknown"
        _, reply = ask(
            url, f"{model}:predict", {"signature_name": "embed", "instances": [b64(RED), b64(BLUE)]}
        )
        np.testing.assert_array_equal(reply["predictions"], classifier.embed([RED, BLUE]))

        (shown,) = upload(url, "/show/pets", RED)[1]["predictions"]
        assert shown["map"].startswith("data:image/jpeg") and shown["map"] != shown["preview"]

        for host in ("models.example", "localhost"):
            assert ask(url, model, Host=host, Origin="https://models.example:8443")[0] == 200
        assert ask(url, model, Host="models.example", Origin="https://site.example")[0] == 403
        status, reply = ask(url, model, Host="site.example", **{"X-Forwarded-Host": "models.example"})
        assert status == 403 and "--allow-host" in reply["error"]

        server.send_signal(signal.SIGINT)
        assert server.wait(120) == 0


def test_a_classifier_on_a_run_is_served_with_its_strictness(fitted):
    model = ServedModel(fitted, strictness=1.0)
    model.refresh()
    outputs = model.current.run("serving_default", {"pictures": np.array([RED], object)})
    assert outputs["labels"].tolist() == [b"unknown"]


def test_mistakes(version, tmp_path, refusal):
    assert "no export, classifier or run" in refusal(serve, tmp_path)
    assert "Drop --unknown" in refusal(serve, version.parent, "--unknown", "off")
    assert "needs one name" in refusal(serve, version, "--allow-host", "*")
    assert "no_such_parts" in refusal(serve, version, "--import", "no_such_parts")
    (tmp_path / "saved_model.pb").write_text("half")
    assert "is damaged" in refusal(serve, tmp_path, "--port", 0)
    with listen(0) as taken:
        assert "Choose another --port" in refusal(serve, version, "--port", taken.getsockname()[1])
