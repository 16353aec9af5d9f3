"""Reads FlatBuffer tables by slot number, with no schema and no generated code."""

import struct
from dataclasses import dataclass
from typing import Any

#: What reading a damaged buffer raises.
DAMAGED = (struct.error, ValueError)


@dataclass(frozen=True)
class Table:
    data: bytes
    position: int

    @classmethod
    def root(cls, data: bytes) -> "Table":
        return cls(data, _read("I", data, 0))

    def number(self, slot: int, kind: str, default: Any = 0) -> Any:
        """`kind` is a letter of the `struct` module."""
        return _read(kind, self.data, at) if (at := self._field(slot)) else default

    def table(self, slot: int) -> "Table | None":
        return Table(self.data, self._follow(at)) if (at := self._field(slot)) else None

    def tables(self, slot: int) -> list["Table"]:
        return [Table(self.data, self._follow(at)) for at in self._vector(slot, 4)]

    def numbers(self, slot: int, kind: str) -> tuple[Any, ...]:
        items = self._vector(slot, struct.calcsize(kind))
        return struct.unpack_from(f"<{len(items)}{kind}", self.data, items.start)

    def content(self, slot: int) -> bytes:
        items = self._vector(slot, 1)
        return self.data[items.start : items.stop]

    def text(self, slot: int) -> str:
        return self.content(slot).decode()

    def _field(self, slot: int) -> int:
        """Where a field lies, or 0 if it is absent."""
        slots = self.position - _read("i", self.data, self.position)
        if 4 + 2 * slot >= _read("H", self.data, slots):
            return 0
        offset: int = _read("H", self.data, slots + 4 + 2 * slot)
        return offset and self.position + offset

    def _follow(self, at: int) -> int:
        return at + int(_read("I", self.data, at))

    def _vector(self, slot: int, size: int) -> range:
        if not (at := self._field(slot)):
            return range(0)
        start = self._follow(at) + 4
        stop = start + size * _read("I", self.data, start - 4)
        if stop > len(self.data):
            raise ValueError("a vector runs past the end")
        return range(start, stop, size)


def _read(kind: str, data: bytes, at: int) -> Any:
    if at < 0:
        raise ValueError("an offset points before the start")
    return struct.unpack_from(f"<{kind}", data, at)[0]
