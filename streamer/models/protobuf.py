"""Reads protocol buffers by field number, with no schema and no generated code."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

#: In one message, and in one file. Weights are never looked into, so they count as one.
MOST_FIELDS, MOST_VALUES = 200_000, 1_000_000
_NUMBER, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5


class Malformed(Exception):
    """Says what is wrong. Whoever knows the file's name turns it into an error for the user."""


@dataclass
class Budget:
    """Bounds the work that a file can ask for."""

    left: int = MOST_VALUES

    def spend(self, values: int) -> None:
        self.left -= values
        if self.left < 0:
            raise Malformed("its graph is too large to read")


class Message:
    """A field that is absent, or of another kind than asked for, reads as its default."""

    def __init__(self, data: bytes | memoryview, budget: Budget | None = None) -> None:
        self._data, self.budget = memoryview(data), budget or Budget()
        self._fields: dict[int, list[int | slice]] = {}
        self.budget.spend(1)
        for count, (field, value) in enumerate(_fields(self._data)):
            if count == MOST_FIELDS:
                raise Malformed(f"a list in it has over {MOST_FIELDS:,} entries")
            self.budget.spend(1)
            self._fields.setdefault(field, []).append(value)

    def __contains__(self, field: int) -> bool:
        return field in self._fields

    def number(self, field: int, default: int = 0) -> int:
        values = self._fields.get(field, ())
        return next((value for value in reversed(values) if isinstance(value, int)), default)

    def numbers(self, field: int) -> list[int]:
        """Packed or not."""
        found = []
        for value in self._fields.get(field, ()):
            if isinstance(value, int):
                found.append(value)
                continue
            packed, at = self._data[value], 0
            self.budget.spend(len(packed))
            while at < len(packed):
                number, at = _varint(packed, at)
                found.append(number)
        return found

    def floats(self, field: int) -> list[float]:
        """Packed or not. They come back as short as float32 allows: 0.1, not 0.10000000149."""
        found = []
        for part in self._parts(field):
            if len(part) % 4:
                raise Malformed("a list of floats is cut short")
            self.budget.spend(len(part))
            found += [float(str(value)) for value in np.frombuffer(part, "<f4")]
        return found

    def texts(self, field: int) -> list[str]:
        return [str(part, "utf-8", "replace") for part in self._parts(field)]

    def text(self, field: int) -> str:
        return "".join(self.texts(field)[-1:])

    def messages(self, field: int) -> Iterator["Message"]:
        return (Message(part, self.budget) for part in self._parts(field))

    def message(self, field: int) -> "Message":
        return Message(next(self._parts(field), b""), self.budget)

    def _parts(self, field: int) -> Iterator[memoryview]:
        return (self._data[at] for at in self._fields.get(field, ()) if isinstance(at, slice))


def _fields(data: memoryview) -> Iterator[tuple[int, int | slice]]:
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        field, kind = key >> 3, key & 7
        if field < 1 or kind not in (_NUMBER, _FIXED_64, _BYTES, _FIXED_32):
            raise Malformed("it is not a protocol buffer")
        if kind in (_NUMBER, _BYTES):
            number, at = _varint(data, at)
        else:
            number = 4 if kind == _FIXED_32 else 8
        if kind == _NUMBER:
            yield field, number
        elif 0 <= number <= len(data) - at:
            yield field, slice(at, at + number)
            at += number
        else:
            raise Malformed("it is cut short")


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """A signed 64-bit number, and where the next thing starts."""
    if at < len(data) and (first := data[at]) < 0x80:
        return first, at + 1
    value = 0
    for i, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            return (value + 2**63) % 2**64 - 2**63, at + i + 1
    raise Malformed("it is cut short")
