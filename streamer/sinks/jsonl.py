"""JSON Lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from streamer.core.result import Result
from streamer.core.sink import SinkContext
from streamer.sinks.files import FileSink, refuse_data

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


@dataclass(kw_only=True)
class JsonLines(FileSink):
    """Writes one JSON object for each record, on a line of its own."""

    def bind(self, context: SinkContext) -> None:
        refuse_data(context)
        super().bind(context)

    def _encode(self, result: Result) -> str:
        return to_json(result.to_dict(self._context.fields)) + "\n"

    def _read(self, file: BinaryIO) -> Iterator[tuple[Any, int]]:
        return ((json.loads(line), len(line)) for line in file if line.endswith(b"\n"))

    def _is_cut(self, line: bytes) -> bool:
        try:
            json.loads(line)
        except ValueError:
            return line.startswith(b"{")
        return False


def to_json(value: Any) -> str:
    """Strict JSON, in which NaN and the infinities become null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(json.loads(json.dumps(value), parse_constant=lambda _: None))


def to_json_bytes(value: Any) -> bytes:
    """A file's name can hold lone surrogates, which this turns into JSON's own escapes."""
    return to_json(value).encode(errors="backslashreplace")
