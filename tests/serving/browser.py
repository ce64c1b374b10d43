"""Giving a page files in Chromium, and reading what it then shows."""

import base64
import contextlib
import json
import os
import queue
import shutil
import subprocess

import pytest
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route

from fewshot_tf.web.listening import listen, running
from tests.conftest import BROWSER_FLAGS

CHOOSER = """<script>(async () => {
  const shown = [], input = document.querySelector("input[type=file]");
  const text = () => document.querySelector(SELECTOR)?.innerText;
  for (const [name, content] of Object.entries(FILES)) {
    const chosen = new DataTransfer();
    chosen.items.add(new File([Uint8Array.from(atob(content), digit => digit.charCodeAt())], name));
    input.files = chosen.files;
    input.dispatchEvent(new Event("change"));
    do await new Promise(resume => setTimeout(resume, 50)); while (text().endsWith("…"));
    shown.push(text());
  }
  fetch("/shown", { method: "POST", body: JSON.stringify(shown) });
})()</script>"""


def shown_for(files, selector, page, app, profile):
    """The selected element's text after each file is chosen. `app` answers the page's own requests."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    contents = {name: base64.b64encode(content).decode() for name, content in files.items()}
    chooser = CHOOSER.replace("SELECTOR", json.dumps(selector)).replace("FILES", json.dumps(contents))
    results = queue.Queue()

    async def shown(request):
        results.put(await request.json())
        return Response()

    routes = [
        Route("/", HTMLResponse(page + chooser)),
        Route("/shown", shown, methods=["POST"]),
        Mount("", app),
    ]
    flags = [*BROWSER_FLAGS.replace("--dump-dom", "").split(), f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    with running(Starlette(routes=routes), listen(0)) as url, contextlib.ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen([browser, *flags, url], stderr=subprocess.DEVNULL))
        stack.callback(process.terminate)
        return results.get(timeout=120)
