"""Gives each part of a graph somewhere to run, and keeps the first error among them."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

from streamer.core.errors import StreamerError, failure
from streamer.engine.pool import Pool


class Part(Protocol):
    """A reader, segment or writer."""

    place: str
    is_async: bool

    async def run(self) -> None: ...

    def close(self) -> None:
        """Ends its streams, however `run` ended."""


class Crew:
    def __init__(self, on_error: Callable[[], object]) -> None:
        self.error: StreamerError | None = None
        self._on_error = on_error
        self._own_pools: list[Pool] = []

    async def drive(self, part: Part, pool: Pool) -> None:
        """The body of the anyio task that stands for `part`."""
        try:
            await (self._guarded(part) if part.is_async else pool.run(self._guarded(part)))
        finally:
            if self.error:
                self._on_error()

    def own_thread(self, name: str) -> Pool:
        """A pool of one, for a part that may block for long or needs to stay on one thread."""
        self._own_pools.append(Pool(f"streamer {name}"))
        return self._own_pools[-1]

    def close(self) -> Iterator[threading.Thread]:
        """Lets its threads end, and yields them."""
        for pool in self._own_pools:
            pool.close()
            yield from pool.threads

    async def _guarded(self, part: Part) -> None:
        # The error is in place before anything downstream learns that its input has ended.
        try:
            await part.run()
        except StreamerError as error:
            self.error = self.error or error
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A component can let out the cancellation of some task of its own.
            if part.is_async and (task := asyncio.current_task()) and task.cancelling():
                raise
            self.error = self.error or failure(part.place, error)
        finally:
            part.close()
