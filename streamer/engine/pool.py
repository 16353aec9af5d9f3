"""Runs coroutines on threads, so that one thread hands work to the next without the event loop.

Each part of the graph is written once, as a coroutine that awaits only bells. On a pool it may
block or compute, and it holds no thread while it waits. The same coroutine runs on the event loop
when the component inside it is `async`.
"""

import threading
from collections import deque
from collections.abc import Coroutine, Generator
from concurrent.futures import Future
from types import coroutine
from typing import Any

from streamer.engine.bell import Bell, PoolThread, result_of


@coroutine
def give_way() -> Generator[None, None, None]:
    """Lets other work run, and a cancellation through. A loop that may never wait must call it."""
    yield


class _Job:
    def __init__(self, work: Coroutine[Any, Any, None]) -> None:
        self.work = work
        self.done: Future[None] = Future()
        self.bell = Bell()
        self.cancelled = False


class Pool:
    """Daemon threads, started as they are needed: one stuck in a driver cannot keep a process."""

    def __init__(self, name: str, size: int = 1) -> None:
        self.threads: list[threading.Thread] = []
        self._name, self._size = name, size
        self._lock = threading.Lock()
        self._ready: deque[_Job] = deque()
        self._idle: list[threading.Lock] = []  # the last to fall idle has the warmest cache
        self._jobs = self._serving = 0
        self._closed = False

    async def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs `work` to its end. If this is cancelled, `work` is closed at its next wait."""
        job = _Job(work)
        with self._lock:
            self._jobs += 1
        self._schedule(job)
        try:
            await result_of(job.done)
        finally:
            if not job.done.done():
                job.cancelled = True
                job.bell.ring()

    def close(self) -> None:
        """Lets the threads end once every job has."""
        with self._lock:
            self._closed = True
            self._release_if_finished()

    def _schedule(self, job: _Job) -> None:
        with self._lock:
            self._ready.append(job)
            if self._idle:
                self._idle.pop().release()
            elif self._serving < self._size:
                self._serving += 1
                thread = PoolThread(target=self._serve, name=self._name, daemon=True)
                self.threads.append(thread)
                thread.start()

    def _serve(self) -> None:
        sleep = threading.Lock()
        sleep.acquire()
        while True:
            with self._lock:
                job = self._ready.popleft() if self._ready else None
                if job is None:
                    if self._closed and not self._jobs:
                        self._serving -= 1
                        return
                    self._idle.append(sleep)
            if job:
                self._advance(job)
            else:
                sleep.acquire()

    def _advance(self, job: _Job) -> None:
        try:
            while not job.cancelled:
                bell = job.work.send(None)
                if bell is not None:
                    job.bell = bell
                    if not job.cancelled:  # a later cancellation finds this bell, and rings it
                        job.bell.then(lambda: self._schedule(job))
                        return
                elif self._ready:
                    self._schedule(job)
                    return
            job.work.close()
            job.done.set_result(None)
        except StopIteration:
            job.done.set_result(None)
        except BaseException as error:
            job.done.set_exception(error)
        with self._lock:
            self._jobs -= 1
            self._release_if_finished()

    def _release_if_finished(self) -> None:
        while self._closed and not self._jobs and self._idle:
            self._idle.pop().release()
