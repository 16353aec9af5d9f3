"""`streamer serve`."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path

from streamer.backends.nats.connection import Server
from streamer.backends.nats.offer import Offer
from streamer.config.overrides import parse_setting
from streamer.core.errors import DeviceLost, RunError
from streamer.core.secrets import log
from streamer.tools.serving import loans


def serve_models(file: Path, settings: list[str] | None, server: Server) -> None:
    """Returns at Ctrl-C or SIGTERM. Pipelines send what was under way to another worker."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def ready(name: str) -> None:
        log.info(f"serving as worker {name} at {server.address}")

    with suppress(KeyboardInterrupt), loans(file, dict(map(parse_setting, settings or ()))) as held:
        try:
            asyncio.run(Offer(server, held).serve(ready))
        except DeviceLost as error:
            raise RunError(str(error)) from None
