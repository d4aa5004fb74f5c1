"""Listening on a port."""

import gc
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

_BACKLOG = 2048
"""Connections that may wait to be accepted, as in uvicorn's own default."""
_GRACE_SECONDS = 30
"""For requests that are under way when the server is told to stop."""


def run_server(app: ASGIApp, host: str, port: int, announce: Callable[[str], object]) -> None:
    """Serve until Ctrl-C or SIGTERM. `announce` is given the URL, once that takes connections."""
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    config = uvicorn.Config(
        app, log_level="warning", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
    )
    with socket.create_server((host, port), family=family, backlog=_BACKLOG) as listener:
        # Connections inherit this. Without it, each answer waits for a delayed acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gc.freeze()  # or each full collection would pause to walk the libraries' objects
        with suppress(KeyboardInterrupt):
            announce(f"http://{shown}:{listener.getsockname()[1]}")
            uvicorn.Server(config).run([listener])
