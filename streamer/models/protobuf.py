"""Reads protocol buffers by field number, with no schema and no generated code."""

from collections.abc import Iterator

import numpy as np

from streamer.models.budget import Budget, Malformed

#: In one message, and in one file. Weights are never looked into, so they count as one.
MOST_FIELDS, MOST_VALUES = 200_000, 1_000_000
#: A message, even an empty one, is as much work as this many values.
_MESSAGE_COST = 4
_NUMBER, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5


class Message:
    """A field that is absent, or of another kind than asked for, reads as its default."""

    def __init__(self, data: bytes | memoryview, budget: Budget | None = None) -> None:
        self._data, self._budget = memoryview(data), budget or Budget(MOST_VALUES)
        self._fields: dict[int, list[int | slice]] = {}
        self._budget.spend(_MESSAGE_COST)
        for count, (field, value) in enumerate(_fields(self._data, self._budget)):
            if count == MOST_FIELDS:
                raise Malformed(f"a list in it has over {MOST_FIELDS:,} entries")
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
            self._budget.spend(len(packed))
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
            self._budget.spend(len(part))
            found += [float(str(value)) for value in np.frombuffer(part, "<f4")]
        return found

    def texts(self, field: int) -> list[str]:
        return [str(part, "utf-8", "replace") for part in self._parts(field)]

    def text(self, field: int) -> str:
        return "".join(self.texts(field)[-1:])

    def messages(self, field: int) -> Iterator["Message"]:
        return (Message(part, self._budget) for part in self._parts(field))

    def message(self, field: int) -> "Message":
        return Message(next(self._parts(field), b""), self._budget)

    def _parts(self, field: int) -> Iterator[memoryview]:
        return (self._data[at] for at in self._fields.get(field, ()) if isinstance(at, slice))


def _fields(data: memoryview, budget: Budget) -> Iterator[tuple[int, int | slice]]:
    at = 0
    while at < len(data):
        key, at = _varint(data, start := at)
        field, kind = key >> 3, key & 7
        if field < 1 or kind not in (_NUMBER, _FIXED_64, _BYTES, _FIXED_32):
            raise Malformed("it is not a protocol buffer")
        if kind in (_NUMBER, _BYTES):
            number, at = _varint(data, at)
        else:
            number = 4 if kind == _FIXED_32 else 8
        budget.spend(1 + (at - start) // 4)  # long numbers are read a byte at a time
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
