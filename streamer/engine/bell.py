"""The one way that parts of the graph wait for each other, on the event loop or off it."""

import asyncio
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class PoolThread(threading.Thread):
    """A thread on which `await bell` hands the bell to a `Pool`, in place of the event loop."""


class Bell:
    """Wakes one waiter, from any thread. A ring that nobody waits for is kept for the next wait.

    Wait for a condition with `while not condition: await bell`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rung = False
        self._wake: Callable[[], object] | None = None

    def ring(self, *_: object) -> None:
        with self._lock:
            wake, self._wake = self._wake, None
            self._rung = wake is None
        if wake:
            wake()

    def then(self, wake: Callable[[], object]) -> None:
        """Calls `wake` at the next ring."""
        with self._lock:
            rung, self._rung = self._rung, False
            self._wake = None if rung else wake
        if rung:
            wake()

    def __await__(self) -> Generator[Any, None, None]:
        if isinstance(threading.current_thread(), PoolThread):
            yield self
            return
        loop, event = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # the waiter was cancelled, and its loop has closed
                loop.call_soon_threadsafe(event.set)

        self.then(wake)
        yield from event.wait().__await__()


async def result_of(future: Future[T]) -> T:
    bell = Bell()
    future.add_done_callback(bell.ring)
    await bell
    return future.result()
