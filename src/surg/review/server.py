"""The server. It listens on this computer alone."""

import secrets
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from surg.errors import SurgError
from surg.review.desk import Check, Desk
from surg.review.guard import Guard
from surg.review.routes import FAULTS, ROUTES
from surg.study.opening import absolute

HOST = "127.0.0.1"
MOST_BYTES = 100_000  # in a request: the longest comment fits, in any alphabet


class Server:
    def __init__(self, folder: str | Path, port: int, check: Check) -> None:
        self.desk = Desk(absolute(folder), check)
        if not self.desk.root.is_dir():
            raise SurgError(f"There is no study folder {self.desk.root}. Check the path.")
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError, OverflowError:
            raise SurgError(
                f"Port {port} cannot be used. Is `surg review` running already? If so, open the "
                "address that it printed. --port 0 takes a free port."
            ) from None
        port, key = self._socket.getsockname()[1], secrets.token_hex(16)
        self.address = f"http://{HOST}:{port}/{key}/"
        app = Starlette(
            routes=[Mount(f"/{key}", routes=ROUTES)],
            exception_handlers=FAULTS,
            max_body_size=MOST_BYTES,
            lifespan=self._lifespan,
        )
        app.state.desk = self.desk
        config = uvicorn.Config(
            Guard(app, port, key), ws="none", proxy_headers=False,
            log_config=None, access_log=False, timeout_graceful_shutdown=1,
        )  # fmt: skip
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Until Ctrl-C or `stop`."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        threading.Thread(target=self._read_ahead, daemon=True).start()
        try:
            yield
        finally:
            self.desk.run.stop()

    def _read_ahead(self) -> None:
        with suppress(SurgError, OSError):  # which the first page shows
            self.desk.the_class()
