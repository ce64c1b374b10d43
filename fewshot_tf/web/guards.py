"""Refusing what a local server should not take: other sites' requests, and bodies past a limit."""

import ipaddress
from collections.abc import Collection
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
        allowed_hosts: the names under which a proxy offers this server. They count as its own.
        advice: what a refusal adds, on how to allow a name.
    """

    def __init__(
        self, app: ASGIApp, is_local: bool, allowed_hosts: Collection[str] = (), advice: str = ""
    ) -> None:
        self.app = app
        self.is_local = is_local
        self.allowed_hosts = allowed_hosts
        self.advice = advice

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fault = self._fault(Headers(scope=scope)) if scope["type"] == "http" else None
        app = JSONResponse({"error": f"{fault} {self.advice}".strip()}, 403) if fault else self.app
        await app(scope, receive, send)

    def _fault(self, headers: Headers) -> str | None:
        host = headers.get("host", "localhost").lower()
        name = name_in(host)
        if self.is_local and not is_loopback(name) and name not in self.allowed_hosts:
            return "This server answers only to localhost and 127.0.0.1."
        if "origin" not in headers:
            return None
        origin = headers["origin"].lower().partition("://")[2]
        # A proxy may send its own `Host`, or drop the port from it, so its pages go by their name alone.
        is_proxied = name_in(origin) in self.allowed_hosts and not is_loopback(name_in(origin))
        return None if origin == host or is_proxied else "This server does not answer other sites' pages."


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
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def name_in(host: str) -> str:
    """The name in `name:port`, in lower case. It is empty if there is none."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
