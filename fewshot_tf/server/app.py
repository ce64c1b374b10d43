"""TF Serving's REST routes, which also take a form of pictures, and a page to drop a photo on."""

import asyncio
import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from fewshot_tf.server.loaded_version import LoadedVersion, Tensors
from fewshot_tf.server.previews import previews
from fewshot_tf.server.request_bodies import read_body
from fewshot_tf.server.request_queue import RequestQueue
from fewshot_tf.server.rest_json import PredictRequest, reply_json
from fewshot_tf.server.served_model import ServedModel
from fewshot_tf.web.guards import limited
from pipelines.errors import UserError

MOST_MEGABYTES = 32
MOST_WAITING = 64
SECONDS_TO_SEND = 120
MODEL = r"(?i)/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
PATHS = {
    "GET": re.compile(rf"{MODEL}(?P<verb>/metadata)?"),
    "POST": re.compile(rf"{MODEL}(?P<verb>:predict)"),
}


def model_server(
    models: Sequence[ServedModel], megabytes: int = MOST_MEGABYTES, most_waiting: int = MOST_WAITING
) -> Starlette:
    server = _ModelServer(models, megabytes, most_waiting)
    return Starlette(
        routes=[
            Route("/", server.page),
            Route("/show/{name}", server.show, methods=["POST"]),
            Route("/{path:path}", server.rest, methods=["GET", "POST", "PUT", "DELETE"]),
        ],
        exception_handlers=dict.fromkeys((HTTPException, UserError, ClientDisconnect, Exception), _error),
    )


class _ModelServer:
    def __init__(self, models: Sequence[ServedModel], megabytes: int, most_waiting: int) -> None:
        self.models = {model.name: model for model in models}
        self.megabytes = megabytes
        self.free_places = most_waiting
        self.queue = RequestQueue()

    async def page(self, request: Request) -> Response:
        templates = jinja2.Environment(loader=jinja2.PackageLoader("fewshot_tf.server", ""), autoescape=True)
        page = templates.get_template("page.html").render(names=list(self.models))
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    async def show(self, request: Request) -> Response:
        """The page's own route: a prediction, with the picture as the model saw it."""
        version = self._version(request.path_params["name"], None)
        request = limited(request, self.megabytes)
        with self._place_in_queue():
            asked, outputs = await self._answer(request, version)
            if len(asked.inputs.get("pictures", ())) != 1:
                raise UserError("This route shows one picture. POST others to /v1/models/NAME:predict.")
            outputs |= await run_in_threadpool(previews, version, asked.inputs["pictures"][0])
        return Response(reply_json(outputs, by_row=True), media_type="application/json")

    async def rest(self, request: Request) -> Response:
        path = request.scope["path"]
        if request.method == "POST" and path == "/" and len(self.models) == 1:
            (name,) = self.models
            return await self._predict(request, self._version(name, None))
        found = PATHS[request.method].fullmatch(path) if request.method in PATHS else None
        if not found:
            raise HTTPException(
                400 if path.lower().startswith("/v1/") else 404,
                f"Malformed request: {request.method} {path}. GET /v1/models/NAME or its /metadata, "
                f"or POST to /v1/models/NAME:predict, where NAME is {' or '.join(self.models)}.",
            )
        name = found["name"]
        number = int(found["version"]) if found["version"] else None
        if not found["verb"]:
            return JSONResponse({"model_version_status": self._status(name, number)})
        if found["label"]:
            raise UserError(f"Unrecognized servable version label: {found['label']}")
        version = self._version(name, number)
        if request.method == "POST":
            return await self._predict(request, version)
        spec = {"name": name, "signature_name": "", "version": str(version.number)}
        metadata = {"signature_def": {"signature_def": version.signatures}}
        return JSONResponse({"model_spec": spec, "metadata": metadata})

    def _version(self, name: str, number: int | None) -> LoadedVersion:
        version = self.models[name].current if name in self.models else None
        if version and number in (None, version.number):
            return version
        wanted = f"Latest({name})" if number is None else f"Specific({name}, {number})"
        raise HTTPException(404, f"Servable not found for request: {wanted}")

    def _status(self, name: str, number: int | None) -> list[dict[str, Any]]:
        states = {}
        if name in self.models:
            model = self.models[name]
            states = {ended: _state(ended, "END", error) for ended, error in model.ended.items()}
            current = model.current.number
            states[current] = _state(current, "AVAILABLE", "")
        chosen = [states[version] for version in sorted(states, reverse=True) if number in (None, version)]
        if not chosen:
            wanted = "any versions" if number is None else f"version {number}"
            raise HTTPException(404, f"Could not find {wanted} of model {name}")
        return chosen

    async def _predict(self, request: Request, version: LoadedVersion) -> Response:
        request = limited(request, self.megabytes)
        with self._place_in_queue():
            asked, outputs = await self._answer(request, version)
        return Response(reply_json(outputs, asked.by_row), media_type="application/json")

    async def _answer(self, request: Request, version: LoadedVersion) -> tuple[PredictRequest, Tensors]:
        try:
            async with asyncio.timeout(SECONDS_TO_SEND):
                asked = await read_body(request, version, self.megabytes)
        except TimeoutError:
            raise HTTPException(408, f"The request took over {SECONDS_TO_SEND} s to arrive.") from None
        answer = self.queue.submit(version, asked.signature, asked.inputs)
        return asked, await asyncio.wrap_future(answer)

    @contextlib.contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        """Taken before the body is read, so that the queue's length bounds the memory."""
        if not self.free_places:
            raise HTTPException(503, "The queue is full. Try again shortly.", {"Retry-After": "1"})
        self.free_places -= 1
        try:
            yield
        finally:
            self.free_places += 1


def _state(number: int, state: str, error: str) -> dict[str, Any]:
    status = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
    return {"version": str(number), "state": state, "status": status}


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    message = str(error).encode(errors="replace").decode()  # it may quote a client's broken text
    return JSONResponse({"error": message}, 400 if isinstance(error, UserError | ClientDisconnect) else 500)
