"""`serve` under 16 clients for a minute, beside `predict`.

python -m benchmarks.serve_load CLASSIFIER PHOTOS [--export]

Each request is one photo, and every tenth is bad. A second version is published midway. `predict` is
timed on the same photos just before and just after, without its start-up or its cache. Last come five PNGs
of 49 megapixels. With --export, the classifier's SavedModel is served in place of its folder.
"""

import base64
import contextlib
import functools
import http.client
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from PIL import Image

from fewshot_tf import Classifier, export
from fewshot_tf.classifier import DESCRIPTION_FILE
from pipelines.walk import picture_files

CLIENTS = 16
SECONDS = 60
PREDICT_SECONDS = 15
BAD_EVERY = 10
SAMPLES = 12
MODEL = "/v1/models/model"


def request_for(content: bytes) -> str:
    return json.dumps({"instances": [{"b64": base64.b64encode(content).decode()}]})


def requests_of(photos: list[bytes], first: int) -> Iterator[tuple[str, str]]:
    kinds = itertools.cycle([request_for(photos[0][:2000]), request_for(b"text"), request_for(b""), "{"])
    faults = itertools.islice(kinds, first, None)
    for number, photo in enumerate(itertools.cycle(photos), first):
        yield ("good", request_for(photo)) if number % BAD_EVERY else ("bad", next(faults))


def client(address: str, requests: Iterator[tuple[str, str]], end: float) -> Counter[tuple[str, int]]:
    connection, statuses = http.client.HTTPConnection(address), Counter[tuple[str, int]]()
    for kind, body in itertools.takewhile(lambda _: time.monotonic() < end, requests):
        connection.request("POST", f"{MODEL}:predict", body)
        with connection.getresponse() as response:
            response.read()
            statuses[kind, response.status] += 1
    return statuses


def predict_work(classifier: Classifier, photos: list[bytes]) -> tuple[int, float, float]:
    """Pictures, seconds and CPU seconds."""
    start, cpu = time.monotonic(), time.process_time()
    stream = itertools.takewhile(
        lambda _: time.monotonic() < start + PREDICT_SECONDS, itertools.cycle(photos)
    )
    count = sum(1 for _ in classifier.predict_each(stream))
    return count, time.monotonic() - start, time.process_time() - cpu


def send_large_pictures(address: str) -> None:
    png = io.BytesIO()
    Image.new("RGB", (7000, 7000), "olive").save(png, "PNG", compress_level=1)
    requests = [("good", request_for(png.getvalue()))] * 5
    assert client(address, iter(requests), end=float("inf")) == {("good", 200): 5}


def serve_work(base: Path, publish: Callable[[], object], photos: list[bytes]) -> tuple[int, float, float]:
    command = [sys.executable, "-m", "fewshot_tf.serve", str(base), "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server, contextlib.ExitStack() as stack:
        stack.callback(server.terminate)
        address = server.stdout.readline().strip().removeprefix("http://")
        start, cpu, megabytes = time.monotonic(), sum(server.cpu_times()[:2]), []
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [
                pool.submit(client, address, requests_of(photos[n::CLIENTS], n), start + SECONDS)
                for n in range(CLIENTS)
            ]
            for sample in range(1, SAMPLES + 1):
                time.sleep(SECONDS / SAMPLES)
                megabytes.append(round(server.memory_info().rss / 1e6))
                if sample == SAMPLES // 2:
                    publish()
        seconds, cpu = time.monotonic() - start, sum(server.cpu_times()[:2]) - cpu
        send_large_pictures(address)
        megabytes_at_end = round(server.memory_info().rss / 1e6)
        connection = http.client.HTTPConnection(address)
        connection.request("GET", MODEL)
        states = json.load(connection.getresponse())["model_version_status"]
    statuses = sum((future.result() for future in clients), Counter[tuple[str, int]]())
    print("requests:", ", ".join(f"{count} {kind} with {code}" for (kind, code), count in statuses.items()))
    print("versions at the end:", ", ".join(f"{row['version']} {row['state']}" for row in states))
    print(f"MB every {SECONDS // SAMPLES} s:", *megabytes)
    print(f"MB after the large PNGs: {megabytes_at_end}")
    return statuses["good", 200], seconds, cpu


def main() -> None:
    folder, photos = sys.argv[1], [file.read_bytes() for file in picture_files(Path(sys.argv[2]))]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEWSHOT_TF_CACHE"] = scratch
        base = Path(scratch, "model")
        publish: Callable[[], object] = (base / DESCRIPTION_FILE).touch
        if "--export" in sys.argv:
            export.main([folder, "--out", str(base)])
            staged = shutil.copytree(base / "1", Path(scratch, "next"))
            publish = functools.partial(staged.rename, base / "2")
        else:
            shutil.copytree(folder, base)
        classifier = Classifier.load(folder)
        classifier.predict(photos[:16])
        before = predict_work(classifier, photos)
        served = serve_work(base, publish, photos)
        predicted = tuple(map(sum, zip(before, predict_work(classifier, photos), strict=True)))
    for place, unit in ((1, "second"), (2, "CPU second")):
        ours, theirs = (work[0] / work[place] for work in (served, predicted))
        print(f"pictures a {unit}: serve {ours:.1f}, predict {theirs:.1f}, {ours / theirs:.2f}×")


if __name__ == "__main__":
    main()
