"""The labelling page's routes. A picture is named by its id, so no request can name a path."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fewshot_tf.labelling import heat_map, previews
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.heap_map import HeapMap
from fewshot_tf.labelling.labels import Step, class_name
from fewshot_tf.labelling.session import Session
from fewshot_tf.labelling.views import LISTS, Snapshot
from fewshot_tf.web.guards import limited
from pipelines.errors import UserError, one_of
from pipelines.pictures import read_picture

PAGE = Path(__file__).with_name("page")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LONGEST_WAIT, LOOK_EVERY, MOST_CARDS, MEGABYTES = 20.0, 0.02, 200, 10
Body = dict[str, Any]


def make_app(session: Session, reword: Callable[[str], str] = str) -> Starlette:
    """`reword` turns the library's messages into the command's."""
    api = _Api(session, reword)

    def refuse(request: Request, error: Any) -> Response:
        status, text = (
            (409, str(error)) if isinstance(error, UserError) else (error.status_code, error.detail)
        )
        return JSONResponse({"error": reword(text)}, status, HEADERS)

    calls = (api.listed, api.suggested, api.cards, api.details, api.map, api.step, api.finish, api.quit)
    routes = [
        Route("/api/summary", api.summary),
        *(Route(f"/api/{call.__name__}", _with_json(call), methods=["POST"]) for call in calls),
        Route("/pictures/{id}/heat", api.heat),
        Route("/pictures/{id}/{size}", api.picture),
        Route("/", _page_file),
        Route("/{name}", _page_file),
    ]
    return Starlette(routes=routes, exception_handlers={UserError: refuse, HTTPException: refuse})


class _Api:
    def __init__(self, session: Session, reword: Callable[[str], str]) -> None:
        self.session, self.reword, self.heap_map = session, reword, HeapMap()

    async def summary(self, request: Request) -> Response:
        """With `after`, it waits until the version is another, which is how every tab keeps up."""
        after, end = request.query_params.get("after"), time.monotonic() + LONGEST_WAIT
        while after == str(self.session.version) and time.monotonic() < end and not self.session.is_stopping:
            await asyncio.sleep(LOOK_EVERY)
        if self.session.is_stopping:
            raise HTTPException(503, "It has been stopped.")
        return JSONResponse(await run_in_threadpool(self._summary), headers=HEADERS)

    def listed(self, body: Body) -> Body:
        snapshot, start = Snapshot(self.session), max(0, int(body.get("start", 0)))
        pictures = snapshot.listed(one_of("list", body["list"], LISTS), body.get("class"))
        return {
            "cards": [*map(snapshot.card, pictures[start : start + _count(body)])],
        }

    def suggested(self, body: Body) -> Body:
        snapshot = Snapshot(self.session)
        return {
            "cards": [*map(snapshot.card, snapshot.suggested(_count(body), set(body.get("skipped", ()))))]
        }

    def cards(self, body: Body) -> Body:
        """A picture that has left the heap has no card."""
        snapshot = Snapshot(self.session)
        found = filter(None, map(snapshot.pictures.get, body["ids"][:MOST_CARDS]))
        return {"cards": [*map(snapshot.card, found)]}

    def details(self, body: Body) -> Body:
        return Snapshot(self.session).details(self._picture(body["id"]))

    def map(self, body: Body) -> Body:
        places = self.heap_map.places(pictures := self.session.heap.embedded)
        marks = Snapshot(self.session).marks(pictures)
        return {
            "points": [[one.id, *xy, *mark] for one, xy, mark in zip(pictures, places, marks, strict=True)]
        }

    def step(self, body: Body) -> Body:
        change = self.session.take(lambda: self._checked_step(body))
        return {"title": change.title, "summary": self._summary()}

    def finish(self, body: Body) -> Body:
        self.session.finish(bool(body.get("copies")))
        return {"summary": self._summary()}

    def quit(self, body: Body) -> Body:
        self.session.stop()
        return {}

    def picture(self, request: Request) -> Response:
        picture, size = self._picture(request.path_params["id"]), request.path_params["size"]
        if one_of("size", size, previews.SIDES) == "small":
            content = previews.small_preview(picture.path, picture.id)
        else:
            content = previews.preview(picture.path, previews.SIDES[size])
        return Response(
            content, headers=HEADERS | {"Cache-Control": "private, max-age=86400"}, media_type="image/jpeg"
        )

    def heat(self, request: Request) -> Response:
        picture, fitted = self._picture(request.path_params["id"]), self.session.fit.fitted
        if not fitted or (label := request.query_params.get("class")) not in fitted.own_classes:
            raise UserError("The classifier has not learnt that class yet.")
        pixels = read_picture(picture.path, fitted.encoder.framing)
        grid = heat_map.evidence(fitted, pixels, fitted.own_classes.index(label))
        return Response(
            previews.as_jpeg(heat_map.overlaid(pixels, grid)), headers=HEADERS, media_type="image/jpeg"
        )

    def _summary(self) -> Body:
        summary = Snapshot(self.session).summary()
        summary["finishing"]["error"] = self.reword(summary["finishing"]["error"] or "")
        return summary | {"advice": self.reword(self.session.advice or "")}

    def _picture(self, id: str) -> HeapPicture:
        if not (picture := self.session.heap.pictures.get(id)):
            raise HTTPException(404, "That picture has changed, or is not in the heap.")
        return picture

    def _checked_step(self, body: Body) -> Step:
        """A tab may be behind another, so it says what it means: the step to undo, and the class to make."""
        labels, kind = self.session.journal.labels, body["do"]
        if one_of("step", kind, ("label", "add", "rename", "remove", "undo", "redo")) in ("undo", "redo"):
            if labels.change_of({"do": kind}).number != body["number"]:
                raise UserError(f"Another tab has changed the labels. Look, and {kind} again if you mean to.")
            return {"do": kind}
        if kind == "label":
            if not body["labels"]:
                raise ValueError("no pictures")
            new = {body["new"]: class_name(body["new"])} if "new" in body else {}
            names = {None: None, "": "", **{name: name for name in labels.classes}, **new}
            if gone := set(body["labels"].values()) - names.keys():
                raise UserError(f"There is no class '{gone.pop()}' any more.")
            return {
                "do": kind,
                "labels": {self._picture(id).name: names[label] for id, label in body["labels"].items()},
            }
        if kind == "add":
            return {"do": kind, "class": class_name(body["class"])}
        return {
            "do": kind,
            "class": body["class"],
            **({"to": class_name(body["to"])} if kind == "rename" else {}),
        }


def _with_json(call: Callable[[Body], Body]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            body = await limited(request, MEGABYTES).json()
            return JSONResponse(await run_in_threadpool(call, body), headers=HEADERS)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise HTTPException(400, f"The request is not one of the page's ({error!r}).") from error

    return endpoint


def _page_file(request: Request) -> Response:
    files = {file.name: file for file in PAGE.iterdir() if file.suffix in MEDIA_TYPES}
    if not (file := files.get(request.path_params.get("name", "index.html"))):
        raise HTTPException(404)
    return Response(file.read_bytes(), headers=HEADERS, media_type=MEDIA_TYPES[file.suffix])


def _count(body: Body) -> int:
    return min(max(0, int(body["count"])), MOST_CARDS)
