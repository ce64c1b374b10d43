"""From a key to the updated page, in Chromium, against the commands `fit` and `predict` on a full cache.

    python -m benchmarks.labelling_page [--backbone B] [--pictures N]

The heap is made here. Its pictures are 64-pixel JPEGs, which spares `predict` most of its decoding, and their
features, of the backbone's length, are drawn from a Gaussian for each class and put in a scratch cache.
The page is updated when the label is shown, the classifier has been refitted, and the counts, the estimate
and the cards follow it. That includes choosing the next suggestions, whenever a screenful is done.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import sync_playwright

from fewshot_tf.classifier import DEFAULT_BACKBONE, Encoder, choose_source, pixel_digest
from fewshot_tf.labelling.content import content_digest
from fewshot_tf.labelling.journal import Journal
from fewshot_tf.reports.spreadsheet import csv_rows
from pipelines.pictures import read_picture

CLASSES = 50
LABELS = 500
SPREAD = 1.2
LOOKS = 4
COMMAND = [sys.executable, "-m", "fewshot_tf"]
BROWSER_FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
IS_SETTLED = (
    "document.querySelector('#embedding').hidden && !document.querySelector('.saving, [aria-busy=true]')"
)
# Timed inside the page, so that the driver's own round trips do not count.
ONE_LABEL = f"""async () => {{
  const count = () => document.querySelector("#size").textContent;
  const [before, start] = [count(), performance.now()];
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {{ key: "Enter", bubbles: true }}));
  while (count() === before || !({IS_SETTLED})) await new Promise((resolve) => setTimeout(resolve, 10));
  await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}}"""


def make_heap(count: int, encoder: Encoder) -> None:
    rng = np.random.default_rng(0)
    heap = Path("heap")
    centres = rng.normal(size=(CLASSES, encoder.dim))
    heap.mkdir()
    for number in range(count):
        coarse = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8))
        file = heap / f"{number}.jpg"
        coarse.resize((64, 64)).save(file)
        row = centres[number % CLASSES] + SPREAD * rng.normal(size=encoder.dim)
        encoder.cache.store(pixel_digest(read_picture(file, encoder.framing)), row.astype(np.float32))
    labels = {f"{number}.jpg": f"class {number % CLASSES}" for number in range(LABELS)}
    with (
        closing(Journal(Path("labelled"), heap)) as journal,
        csv_rows(Path("labels.csv"), "table of labels", ["path", "label"]) as write,
    ):
        by_content = {content_digest(heap / name): label for name, label in labels.items()}
        journal.take({"do": "label", "labels": by_content})
        for name, label in labels.items():
            write([f"heap/{name}", label])


def commands_seconds(flags: list[str]) -> float:
    started = time.perf_counter()
    for words in (
        ["fit", "labels.csv", "--out", "fitted", *flags],
        ["predict", "fitted", "heap", "--csv", "out.csv"],
    ):
        subprocess.run([*COMMAND, *words], check=True, capture_output=True)
    return time.perf_counter() - started


def page_seconds(url: str, server: psutil.Process, presses: int) -> list[float]:
    seconds: list[float] = []
    cpu_seconds: list[float] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS.split()
        )
        tab = browser.new_page(viewport={"width": 1440, "height": 860})
        tab.goto(url)
        tab.wait_for_selector(".card")
        tab.wait_for_selector("#embedding", state="hidden", timeout=0)
        tab.wait_for_selector(".guess", timeout=0)
        while tab.request.get(f"{url}/api/summary").json()["searching"]:
            time.sleep(1)
        tab.wait_for_selector("[aria-busy=true]", state="detached", timeout=0)
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable")
        for _ in range(LOOKS):
            for _ in range(presses // LOOKS):
                before = sum(server.cpu_times()[:2])
                seconds.append(tab.evaluate(ONE_LABEL))
                cpu_seconds.append(sum(server.cpu_times()[:2]) - before)
            tools.send("HeapProfiler.collectGarbage")
            metrics = {
                metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]
            }
            script = metrics["JSHeapUsedSize"]
            resident = server.memory_info().rss
            print(
                f"after {len(seconds)} labels: the page has {script / 1e6:.1f} MB of script "
                f"memory and {metrics['Nodes']:.0f} nodes; the server {resident / 1e6:.0f} MB"
            )
    print(f"the server's CPU time for a label: median {np.median(cpu_seconds):.2f} s")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--pictures", type=int, default=10_000)
    parser.add_argument("--presses", type=int, default=144)
    parser.add_argument("--size", type=int, default=56, help="it changes no feature's length")
    arguments = parser.parse_args()
    flags = ["--backbone", arguments.backbone, "--size", str(arguments.size), "--tiles", "1"]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["FEWSHOT_TF_CACHE"] = os.path.abspath("cache")
        encoder = Encoder.of(choose_source(arguments.backbone, size=arguments.size, tiles=1))
        make_heap(arguments.pictures, encoder)
        commands = commands_seconds(flags)
        words = [*COMMAND, "label", "heap", "--out", "labelled", "--port", "0", "--no-browser", *flags]
        with psutil.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                seconds = page_seconds(server.stdout.readline().strip(), server, arguments.presses)
            finally:
                server.kill()
    median, high, most = np.percentile(seconds, [50, 95, 100])
    print(f"{arguments.pictures:,} pictures of {encoder.dim:,} numbers; fit and predict: {commands:.1f} s")
    print(f"a label: median {median:.2f} s ({median / commands:.1%}), 95% {high:.2f} s, most {most:.2f} s")


if __name__ == "__main__":
    main()
