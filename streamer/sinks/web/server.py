"""Runs uvicorn on a thread and event loop of its own, so that no viewer holds up a flow."""

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future

import uvicorn
from starlette.types import ASGIApp

MOST_CONNECTIONS = 256
#: How long viewers get to take the last events.
_PARTING_S = 0.2


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, listener: socket.socket, on_stop: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MOST_CONNECTIONS,
        )
        super().__init__(config)
        self._on_stop, self._stopping = on_stop, Future[None]()
        self._thread = threading.Thread(None, self.run, "streamer web", [[listener]], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()

    async def main_loop(self) -> None:
        """In place of uvicorn's own, which wakes ten times a second with nothing to do."""
        await asyncio.wrap_future(self._stopping)
        self._on_stop()
        asyncio.get_running_loop().call_later(_PARTING_S, self._hang_up)

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
