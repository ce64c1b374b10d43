"""Keeping the page from the computer's other users, who can reach any local port."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from pipelines.storage import cache_folder

TOKEN = re.compile(r"token-[0-9a-f]{32}")
REFUSAL = "This address lacks the page's token. Open the one that `fewshot-tf label` printed.\n"


def token_for(model_folder: Path) -> str:
    """The same at every start, so that an open page goes on. Only this user can read where it is kept."""
    key = hashlib.sha256(os.fsencode(model_folder.resolve())).hexdigest()[:16]
    file = cache_folder("tokens") / key
    with suppress(OSError, ValueError):
        stored = file.read_text()
        if TOKEN.fullmatch(stored):
            return stored
    token = f"token-{secrets.token_hex(16)}"
    with suppress(OSError):  # without a cache, each start has its own address
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(token)
    return token


class Gate:
    """Serves `page` under the token's path, and nothing else.

    A cookie would not do, since browsers send it to every port. Other users can read a browser's command
    line, so the browser is started on `ticket`, a path that leads to the page only once.
    """

    def __init__(self, page: ASGIApp, token: str) -> None:
        self.ticket = f"ticket-{secrets.token_hex(16)}"
        self._token = token
        self._is_ticket_used = False
        routes = [Mount(f"/{token}", page), Route("/{path:path}", self._admit, methods=["GET", "POST"])]
        self.app = Starlette(routes=routes)

    async def _admit(self, request: Request) -> Response:
        path = request.path_params["path"]
        if path == self.ticket and not self._is_ticket_used:
            self._is_ticket_used = True
        elif path != self._token:
            return PlainTextResponse(REFUSAL, 403)
        return RedirectResponse(f"/{self._token}/")
