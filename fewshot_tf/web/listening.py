"""Binding a port, and running an app on it."""

import contextlib
import socket
import threading
from collections.abc import Collection, Iterator

import uvicorn
from starlette.types import ASGIApp

from fewshot_tf.web.guards import OwnPagesOnly, is_loopback
from pipelines.errors import UserError

LOOPBACK, SECONDS_TO_FINISH = "127.0.0.1", 30


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    """Take the port, or a free one for 0. Do it before slow work: early clients wait, and are not refused."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(
            f"Could not listen on {host}, port {port}: {reason}. Choose another `port`, or check the address."
        ) from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_until_interrupted(
    app: ASGIApp, listener: socket.socket, allowed_hosts: Collection[str] = (), advice: str = ""
) -> None:
    """Ctrl-C lets the requests in hand finish, and then returns. The last arguments are `OwnPagesOnly`'s."""
    with contextlib.suppress(KeyboardInterrupt):
        _server(app, listener, allowed_hosts, advice).run([listener])


@contextlib.contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[str]:
    """Serve from a thread for the length of the block. Yields the address."""
    server, url = _server(app, listener), url_of(listener)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()


def _server(
    app: ASGIApp, listener: socket.socket, allowed_hosts: Collection[str] = (), advice: str = ""
) -> uvicorn.Server:
    # Accepted sockets inherit it. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    is_local = is_loopback(listener.getsockname()[0])
    guarded = OwnPagesOnly(app, is_local, allowed_hosts, advice)
    return uvicorn.Server(
        uvicorn.Config(
            guarded, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=SECONDS_TO_FINISH
        )
    )
