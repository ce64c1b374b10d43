"""The labelling page's routes. A picture is named by its id, so no request can name a path."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fewshot_tf.classifier import evidence_map
from fewshot_tf.labelling import previews
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.heap_map import HeapMap
from fewshot_tf.labelling.labels import ACCEPTED, GIVEN, KEYS, NONE_OF_THEM, ORIGINS, Step, class_name
from fewshot_tf.labelling.session import Session
from fewshot_tf.labelling.views import LISTS, PictureList, Snapshot
from fewshot_tf.web.guards import limited
from pipelines.errors import UserError, one_of
from pipelines.pictures import UnreadablePicture, read_picture
from pipelines.walk import portable

PAGE = Path(__file__).with_name("page")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LONGEST_WAIT_SECONDS = 20.0
SECONDS_BETWEEN_LOOKS = 0.02
MOST_CARDS = 200
MOST_MEGABYTES = 10
Body = dict[str, Any]


def make_app(session: Session, reword: Callable[[str], str] = str) -> Starlette:
    """`reword` turns the library's messages into the command's."""
    api = _Api(session, reword)

    def refuse(request: Request, error: Any) -> Response:
        if isinstance(error, UserError):
            return JSONResponse({"error": api.worded(str(error))}, 409, HEADERS)
        return JSONResponse({"error": api.worded(error.detail)}, error.status_code, HEADERS)

    calls = (api.listed, api.cards, api.details, api.map, api.step, api.plan, api.finish, api.quit)
    routes = [Route(f"/api/{call.__name__}", _with_json(call), methods=["POST"]) for call in calls]
    routes += [
        Route("/api/summary", api.summary),
        Route("/pictures/{id}/heat", api.heat),
        Route("/pictures/{id}/{size}", api.picture),
        Route("/", _page_file),
        Route("/{name}", _page_file),
    ]
    return Starlette(routes=routes, exception_handlers={UserError: refuse, HTTPException: refuse})


class _Api:
    def __init__(self, session: Session, reword: Callable[[str], str]) -> None:
        self.session = session
        self.reword = reword
        self.heap_map = HeapMap()

    async def summary(self, request: Request) -> Response:
        """With `after`, it waits until the version is another, which is how every tab keeps up."""
        seen_version = request.query_params.get("after")
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        session = self.session
        while (
            seen_version == str(session.version) and time.monotonic() < deadline and not session.is_stopping
        ):
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
        if session.is_stopping:
            raise HTTPException(503, "It has been stopped.")
        return JSONResponse(await run_in_threadpool(self._summary), headers=HEADERS)

    def listed(self, body: Body) -> Body:
        """The next `count` cards of a list, after the `skipped` ones."""
        snapshot = Snapshot(self.session)
        wanted = _list_in(body)
        skipped = set(body.get("skipped", ()))
        count = min(max(0, int(body["count"])), MOST_CARDS)
        unseen = snapshot.unseen(wanted, skipped)
        pictures = snapshot.suggested(count, skipped) if wanted.kind == "suggested" else unseen[:count]
        return {
            "cards": [snapshot.card(picture) for picture in pictures],
            "remaining": len(unseen) - len(pictures),
        }

    def cards(self, body: Body) -> Body:
        """The cards of these `ids` as they are now, and how many of their list are still to come."""
        snapshot = Snapshot(self.session)
        ids = body["ids"][:MOST_CARDS]
        unseen = snapshot.unseen(_list_in(body), {*body.get("skipped", ()), *ids})
        return {"cards": _cards(snapshot, ids), "remaining": len(unseen)}

    def details(self, body: Body) -> Body:
        return Snapshot(self.session).details(self._picture(body["id"]))

    def map(self, body: Body) -> Body:
        pictures = self.session.heap.embedded
        places = self.heap_map.places(pictures)
        snapshot = Snapshot(self.session)
        points = [
            [picture.id, *place, *snapshot.mark(picture)]
            for picture, place in zip(pictures, places, strict=True)
        ]
        return {"points": points}

    def step(self, body: Body) -> Body:
        change = self.session.take(lambda: self._checked_step(body))
        cards = _cards(Snapshot(self.session), body.get("labels", ()))
        return {"title": change.title, "summary": self._summary(), "cards": cards}

    def plan(self, body: Body) -> Body:
        plan = self.session.plan()
        return plan._replace(refusal=self.worded(plan.refusal))._asdict()

    def finish(self, body: Body) -> Body:
        self.session.finish(bool(body.get("copies")), [str(loss) for loss in body.get("losses", ())])
        return {"summary": self._summary()}

    def quit(self, body: Body) -> Body:
        self.session.stop()
        return {}

    def picture(self, request: Request) -> Response:
        picture = self._unchanged_picture(request.path_params["id"])
        size = one_of("size", request.path_params["size"], previews.SIDES)
        tones = self.session.source.tones
        try:
            if size == "small":
                content = previews.small_preview(picture.path, picture.id, tones)
            else:
                content = previews.preview(picture.path, previews.SIDES[size], tones)
        except UnreadablePicture as error:
            if picture.is_waiting and not picture.has_changed():  # so its card need not wait for its turn
                picture.fault = error.reason
                self.session.announce()
            raise
        headers = HEADERS | {"Cache-Control": "private, max-age=86400"}
        return Response(content, headers=headers, media_type="image/jpeg")

    def heat(self, request: Request) -> Response:
        picture = self._unchanged_picture(request.path_params["id"])
        classifier = self.session.fit.classifier
        label = request.query_params.get("class")
        if not classifier or label not in classifier.labels:
            raise UserError("The classifier has not learnt that class yet.")
        pixels = read_picture(picture.path, classifier.encoder.framing)
        content = previews.heat_map(pixels, evidence_map(classifier, pixels, classifier.labels.index(label)))
        return Response(content, headers=HEADERS, media_type="image/jpeg")

    def worded(self, message: str | None) -> str:
        return portable(self.reword(message)) if message else ""

    def _summary(self) -> Body:
        summary = Snapshot(self.session).summary()
        summary["finishing"]["error"] = self.worded(summary["finishing"]["error"])
        summary["advice"] = self.worded(self.session.advice)
        summary["notices"] = [self.worded(notice) for notice in self.session.notices]
        return summary

    def _picture(self, id: str) -> HeapPicture:
        picture = self.session.heap.pictures.get(id)
        if not picture:
            raise HTTPException(404, "That picture has changed, or is not in the heap.")
        return picture

    def _unchanged_picture(self, id: str) -> HeapPicture:
        """An id must never show another picture than the one that it would label."""
        picture = self._picture(id)
        if picture.has_changed():
            raise HTTPException(404, "That picture has changed.")
        return picture

    def _checked_step(self, body: Body) -> Step:
        """A tab may be behind another, so it says what it means: the step to undo, and the class to make."""
        kind = one_of("step", body["do"], ("label", "add", "rename", "remove", "key", "undo", "redo"))
        if kind == "label":
            return self._labelling_step(body)
        if kind in ("undo", "redo"):
            if self.session.journal.labels.change_of({"do": kind}).number != body["number"]:
                raise UserError(f"Another tab has changed the labels. Look, and {kind} again if you mean to.")
            return {"do": kind}
        if kind == "add":
            return {"do": kind, "class": class_name(body["class"])}
        step = {"do": kind, "class": body["class"]}
        if kind == "rename":
            step["to"] = class_name(body["to"])
        if kind == "key":
            step["key"] = one_of("key", body["key"], KEYS) if body["key"] else None
        return step

    def _labelling_step(self, body: Body) -> Step:
        labels = self.session.journal.labels
        origin = one_of("origin", body.get("origin", GIVEN), ORIGINS)
        if not body["labels"]:
            raise ValueError("no pictures")
        names = {name: name for name in (None, NONE_OF_THEM, *labels.classes)}
        if "new" in body:
            names[body["new"]] = class_name(body["new"])
        by_content = {}
        for id, name in body["labels"].items():
            if name not in names:
                raise UserError(f"There is no class '{name}' any more.")
            content = self._picture(id).content
            if origin != ACCEPTED or content not in labels.given:  # a guess never replaces a label
                by_content[content] = names[name]
        if not by_content:
            raise UserError("That has been labelled meanwhile.")
        return {"do": "label", "labels": by_content, "origin": origin}


def _list_in(body: Body) -> PictureList:
    return PictureList(one_of("list", body["list"], LISTS), body.get("class"), body.get("among") or ())


def _cards(snapshot: Snapshot, ids: Iterable[str]) -> list[Body]:
    """A picture that has left the heap has no card."""
    return [snapshot.card(snapshot.pictures[id]) for id in ids if id in snapshot.pictures]


def _with_json(call: Callable[[Body], Body]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            body = await limited(request, MOST_MEGABYTES).json()
            return JSONResponse(await run_in_threadpool(call, body), headers=HEADERS)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise HTTPException(400, f"The request is not one of the page's ({error!r}).") from error

    return endpoint


def _page_file(request: Request) -> Response:
    files = {file.name: file for file in PAGE.iterdir() if file.suffix in MEDIA_TYPES}
    file = files.get(request.path_params.get("name", "index.html"))
    if not file:
        raise HTTPException(404)
    return Response(file.read_bytes(), headers=HEADERS, media_type=MEDIA_TYPES[file.suffix])
