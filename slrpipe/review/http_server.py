"""The loopback socket, and the HTTP server that accepts its connections."""

import os
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from slrpipe.errors import SlrpipeError
from slrpipe.review.access import LOOPBACK_ADDRESS


def create_listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise SlrpipeError(f"cannot listen on `port` {port}: {os.strerror(error.errno or 0)}") from error
    # Connections inherit this. Without it, a response's body waits 40 ms for the acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class HttpServer(uvicorn.Server):
    """Calls `on_stopped` after the last response. Code after `run` would be skipped, as uvicorn re-raises SIGTERM."""

    def __init__(self, app: ASGIApp, on_stopped: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app, ws="none", lifespan="off", log_config=None, access_log=False, proxy_headers=False, server_header=False
        )
        super().__init__(config)
        self._on_stopped = on_stopped

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        self._on_stopped()
