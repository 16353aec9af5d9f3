"""Drives one sink."""

import inspect
import sys
from collections.abc import Callable
from concurrent.futures import Future
from time import perf_counter

import anyio

from streamer.core.errors import OutputClosed, SpecError, failure, standard_output
from streamer.core.result import Result
from streamer.engine.plan import BoundSink
from streamer.engine.pool import give_way
from streamer.engine.queue import Inbox
from streamer.engine.stats import Timing

MOST_UNFLUSHED = 64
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
            if isinstance(error, BrokenPipeError):  # as from a custom sink's print
                with standard_output():
                    sys.stdout.flush()
            raise failure(self.place, error)  # noqa: B904 - it chooses its own cause

    def close(self) -> None:
        self.inbox.abandon()
        if not self.opened.done():
            self.opened.set_result(None)

    async def _write_all(self) -> None:
        # One record at a time, so that a run that is stopped counts the rest as still queued.
        flushed = 0
        while results := await self.inbox.get(1):
            began = perf_counter()
            for result in results:
                await self._call("write", result)
            if self.inbox.empty or self.timing.items - flushed >= MOST_UNFLUSHED:
                await self._call("flush")
                flushed = self.timing.items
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
            if answer is not None and inspect.isawaitable(answer):
                if not self.is_async:
                    raise SpecError("it returned something to await. Make it an async def.")
                await answer
