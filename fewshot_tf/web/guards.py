"""Refusing what a local server should not take: other sites' requests, and bodies past a limit."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class OwnPagesOnly:
    """Any site that the user has open can make the browser call a local port. This answers those with 403.

    Args:
        is_local: it listens on loopback, so any other `Host` is a site that points its name here.
    """

    def __init__(self, app: ASGIApp, is_local: bool) -> None:
        self.app, self.is_local = app, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fault = self._fault(Headers(scope=scope)) if scope["type"] == "http" else None
        await (JSONResponse({"error": fault}, 403) if fault else self.app)(scope, receive, send)

    def _fault(self, headers: Headers) -> str | None:
        host = headers.get("host", "localhost").lower()
        if self.is_local and not is_loopback(_name_in(host)):
            return "This server answers only to localhost and 127.0.0.1."
        if "origin" in headers and headers["origin"].lower().partition("://")[2] != host:
            return "This server does not answer other sites' pages."
        return None


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def limited(request: Request, megabytes: int) -> Request:
    """The request, whose body raises `HTTPException` 413 past the limit; at once, if it states its length."""
    received = 0

    def check(length: int) -> None:
        if length > megabytes * 10**6:
            raise HTTPException(413, f"The request is over {megabytes} MB. Send fewer or smaller pictures.")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        check(received := received + len(message.get("body", b"")))
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
