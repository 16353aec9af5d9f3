"""Wraps users' plain functions as the objects that the engine drives."""

import inspect
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np

from streamer.core.options import Count, Positive
from streamer.core.packet import Array
from streamer.core.source import Block, Blocks, Reading, Source
from streamer.core.spec import DataSpec, Spec, TensorSpec


def as_method(name: str, function: Callable[..., Any], **options: Any) -> Any:
    """An object whose only method is `function`: `process` for a stage, `write` for a sink."""
    if not inspect.isroutine(function) and not isinstance(function, partial):
        function = function.__call__  # type: ignore[operator]  # so that `async` shows
    return SimpleNamespace(**{name: partial(function, **options)})


@dataclass(frozen=True, kw_only=True)
class GeneratorTable:
    """A source that is a generator function takes these, beside the function's own arguments."""

    shape: Annotated[tuple[Count, ...], "The shape of each item that it yields."] = ()
    rate_hz: Annotated[Positive, "Items a second."] = 1.0
    live: Annotated[bool, "Drop items when behind, and start it again when it ends."] = False


def generator_source(function: Callable[[], Any], table: GeneratorTable) -> Source:
    kind = _AsyncGenerator if inspect.isasyncgenfunction(function) else _Generator
    return kind(function, table)


@dataclass
class _Generator(Source):
    function: Callable[[], Any]
    table: GeneratorTable

    @property
    def live(self) -> bool:
        return self.table.live

    def describe(self) -> Spec:
        shape = self.table.shape
        data = DataSpec("arrays", self.table.rate_hz, shape)
        return Spec(data, (TensorSpec("data", shape),), exact=bool(shape))

    def read(self, reading: Reading) -> Blocks | AsyncGenerator[Block, None]:
        return (_block(item) for item in self.function())


class _AsyncGenerator(_Generator):
    async def read(self, reading: Reading) -> AsyncGenerator[Block, None]:
        async for item in self.function():
            yield _block(item)


def _block(item: Any) -> Array:
    return np.array([item], np.float32)
