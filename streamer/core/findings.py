"""What stages find out about one moment of a stream."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

NOTHING: Mapping[str, Any] = MappingProxyType({})


class Class(NamedTuple):
    class_id: int
    label: str
    score: float


class Event(NamedTuple):
    id: int
    kind: Literal["start", "end"]
    label: str
    score: float
    flow: str  # where it was raised: later flows see it, but do not report it


class Findings(NamedTuple):
    classes: tuple[Class, ...] | None = None
    events: tuple[Event, ...] = ()
    values: Mapping[str, Any] = NOTHING
    text: str | None = None


NO_FINDINGS = Findings()
