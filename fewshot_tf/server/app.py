"""TF Serving's REST routes, which also take a form of pictures, and a page to drop a photo on."""

import asyncio
import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from fewshot_tf.server.request_queue import RequestQueue
from fewshot_tf.server.rest_json import MOST_ITEMS, PredictRequest, read_request, reply_json
from fewshot_tf.server.served_model import ServedModel
from fewshot_tf.web.guards import limited
from pipelines.errors import UserError

if TYPE_CHECKING:
    from fewshot_tf.server.loaded_version import LoadedVersion

MOST_MEGABYTES, MOST_WAITING, SECONDS_TO_SEND = 32, 64, 120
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
            Route("/{path:path}", server.rest, methods=["GET", "POST", "PUT", "DELETE"]),
        ],
        exception_handlers=dict.fromkeys((HTTPException, UserError, ClientDisconnect, Exception), _error),
    )


class _ModelServer:
    def __init__(self, models: Sequence[ServedModel], megabytes: int, most_waiting: int) -> None:
        self.models = {model.name: model for model in models}
        self.megabytes, self.free_places, self.queue = megabytes, most_waiting, RequestQueue()

    async def page(self, request: Request) -> Response:
        templates = jinja2.Environment(loader=jinja2.PackageLoader("fewshot_tf.server", ""), autoescape=True)
        page = templates.get_template("page.html").render(names=list(self.models))
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    async def rest(self, request: Request) -> Response:
        path = request.scope["path"]
        if (request.method, path, len(self.models)) == ("POST", "/", 1):
            return await self._predict(request, next(iter(self.models)), None)
        if request.method not in PATHS or not (found := PATHS[request.method].fullmatch(path)):
            raise HTTPException(
                400 if path.lower().startswith("/v1/") else 404,
                f"Malformed request: {request.method} {path}. GET /v1/models/NAME or its /metadata, "
                f"or POST to /v1/models/NAME:predict, where NAME is {' or '.join(self.models)}.",
            )
        name, number = found["name"], int(found["version"]) if found["version"] else None
        if not found["verb"]:
            return JSONResponse({"model_version_status": self._status(name, number)})
        if found["label"]:
            raise UserError(f"Unrecognized servable version label: {found['label']}")
        if request.method == "POST":
            return await self._predict(request, name, number)
        version = self._version(name, number)
        spec = {"name": name, "signature_name": "", "version": str(version.number)}
        signatures = {"signature_def": {"signature_def": version.signatures_json()}}
        return JSONResponse({"model_spec": spec, "metadata": signatures})

    def _version(self, name: str, number: int | None) -> "LoadedVersion":
        if name in self.models and number in (None, (version := self.models[name].current).number):
            return version
        wanted = f"Latest({name})" if number is None else f"Specific({name}, {number})"
        raise HTTPException(404, f"Servable not found for request: {wanted}")

    def _status(self, name: str, number: int | None) -> list[dict[str, Any]]:
        states = {}
        if model := self.models.get(name):
            states = {ended: _state(ended, "END", error) for ended, error in model.ended.items()}
            current = model.current.number
            states[current] = _state(current, "AVAILABLE", "")
        if chosen := [states[one] for one in sorted(states, reverse=True) if number in (None, one)]:
            return chosen
        wanted = "any versions" if number is None else f"version {number}"
        raise HTTPException(404, f"Could not find {wanted} of model {name}")

    async def _predict(self, request: Request, name: str, number: int | None) -> Response:
        version, request = self._version(name, number), limited(request, self.megabytes)
        with self._place_in_queue():
            try:
                async with asyncio.timeout(SECONDS_TO_SEND):
                    signature, inputs, by_row = await _read(request, version)
            except TimeoutError:
                raise HTTPException(408, f"The request took over {SECONDS_TO_SEND} s to arrive.") from None
            outputs = await asyncio.wrap_future(self.queue.submit(version, signature, inputs))
        return Response(reply_json(outputs, by_row), media_type="application/json")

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


async def _read(request: Request, version: "LoadedVersion") -> PredictRequest:
    from fewshot_tf.server.uploads import decodable

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return read_request(b"".join([chunk async for chunk in request.stream()]), version.input_ranks)
    async with request.form(max_files=MOST_ITEMS, max_fields=8) as form:
        files = [file for file in form.getlist("picture") if isinstance(file, UploadFile)]
        if not files:
            raise UserError("The form has no file called 'picture'. With curl, write -F picture=@new.jpg.")
        signature = str(form.get("signature_name") or version.picture_signature)
        if "pictures" not in version.input_ranks(signature):
            raise UserError(f"The signature '{signature}' takes more than pictures. Send it JSON.")
        pictures = [
            await run_in_threadpool(decodable, await file.read(), f"pictures[{place}]")
            for place, file in enumerate(files)
        ]
    return PredictRequest(signature, {"pictures": np.array(pictures, object)}, by_row=True)


def _state(number: int, state: str, error: str) -> dict[str, Any]:
    status = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
    return {"version": str(number), "state": state, "status": status}


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    message = str(error).encode(errors="replace").decode()  # it may quote a client's broken text
    return JSONResponse({"error": message}, 400 if isinstance(error, UserError | ClientDisconnect) else 500)
