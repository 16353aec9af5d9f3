"""The contract for sinks.

A custom sink needs no base class: it is a function of one result, or any class with `write` and,
if it likes, the other methods below. They may be `async`; if not, they get a thread of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from streamer.core.result import Result
from streamer.core.spec import Spec


@dataclass(frozen=True)
class SinkContext:
    """What a sink will be sent."""

    name: str
    #: The members that its records can have.
    members: frozenset[str]
    fields: Sequence[str] | None
    #: Whether any of its streams is live, and how many files they read.
    live: bool
    files: int
    #: What each input carries, by its flow and stream.
    specs: Mapping[tuple[str, str], Spec]
    #: Reserves a file for this sink, or raises if it is an input or another's output.
    claim: Callable[[Path], None]
    #: The stem of the pipeline's file, if it has one.
    pipeline: str | None = None

    @property
    def flows(self) -> set[str]:
        return {flow for flow, _ in self.specs}

    @property
    def streams(self) -> set[str]:
        return {stream for _, stream in self.specs}


class Sink(ABC):
    #: Set by a sink that wants `result.picture`: for every frame, or (by default) for events only.
    pictures: ClassVar[Literal["frames", "events"] | None] = None

    def bind(self, context: SinkContext) -> None:  # noqa: B027
        """Raises `SpecError` if the sink cannot write these records. This opens nothing."""

    def open(self) -> None:  # noqa: B027
        """Called before any source is read."""

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def flush(self) -> None:  # noqa: B027
        """Called after each burst of records, and once more at the end unless the run failed."""

    def close(self) -> None:  # noqa: B027
        """Called however the run ends, if `open` succeeded."""
