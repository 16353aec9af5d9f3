"""Drives one sink."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from time import perf_counter

import anyio

from streamer.core.errors import OutputClosed, failure
from streamer.core.result import Result
from streamer.engine.plan import BoundSink
from streamer.engine.pool import give_way
from streamer.engine.queue import Inbox
from streamer.engine.stats import Timing

#: Records taken from one stream before the next has its turn.
BURST = 64
CLOSE_S = 1.0


class Writer:
    def __init__(self, bound: BoundSink, run_failed: Callable[[], object]) -> None:
        self.place, self._sink, self._run_failed = f"sinks.{bound.name}", bound.sink, run_failed
        self.inbox: Inbox[Result] = Inbox()
        self.timing = Timing(self.place)
        #: Done once opening has succeeded or failed.
        self.opened: Future[None] = Future()
        methods = (getattr(self._sink, name, None) for name in ("open", "write", "flush", "close"))
        self.is_async = any(map(inspect.iscoroutinefunction, methods))

    async def run(self) -> None:
        try:
            await self._call("open")
            self.opened.set_result(None)
            try:
                await self._write_all()
            finally:
                await self._close_sink()
        except OutputClosed:
            raise
        except Exception as error:
            raise failure(self.place, error)  # noqa: B904 - it chooses its own cause

    def close(self) -> None:
        self.inbox.abandon()
        if not self.opened.done():
            self.opened.set_result(None)

    async def _write_all(self) -> None:
        while results := await self.inbox.get(BURST):
            began = perf_counter()
            for result in results:
                await self._call("write", result)
            await self._call("flush")
            self.timing.add(perf_counter() - began, len(results))
            await give_way()
        if not self._run_failed():
            await self._call("flush")

    async def _close_sink(self) -> None:
        if not self.is_async:
            return await self._call("close")
        with anyio.move_on_after(CLOSE_S, shield=True):
            await self._call("close")
        return None

    async def _call(self, name: str, *arguments: Result) -> None:
        if method := getattr(self._sink, name, None):
            answer = method(*arguments)
            if self.is_async and inspect.isawaitable(answer):
                await answer
