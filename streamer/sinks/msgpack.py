"""MessagePack: a header, then the records. docs/results.md gives the format."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import numpy as np

from streamer.core.errors import SpecError
from streamer.core.packet import Array
from streamer.core.result import Result
from streamer.sinks.files import FileSink

HEADER = {"format": "streamer", "version": 1}


@dataclass(kw_only=True)
class MessagePack(FileSink):
    """Writes a header with the format's version, then one map for each record."""

    def _header(self) -> bytes:
        return _packed(HEADER)

    def _encode(self, result: Result) -> bytes:
        return _packed(result.to_dict(self._context.fields))

    def _read(self, file: BinaryIO) -> Iterator[tuple[Any, int]]:
        records, start = msgpack.Unpacker(file, max_buffer_size=1 << 30), 0
        for record in records:
            yield record, records.tell() - start
            start = records.tell()

    def _resume(self, file: BinaryIO, path: Path) -> None:
        """Cuts off a record that a kill left unfinished, which would swallow those after it."""
        file.seek(0)
        objects, whole = msgpack.Unpacker(file, max_buffer_size=1 << 30), 0
        try:
            if objects.unpack() == HEADER:
                while True:
                    whole = objects.tell()
                    objects.skip()
        except msgpack.OutOfData:
            pass
        except (ValueError, msgpack.UnpackException):
            whole = 0
        if not whole:
            raise SpecError(
                f"{path} is damaged, or is not streamer's format {HEADER['version']}. "
                'Move it, or set if_exists = "replace".'
            )
        file.truncate(whole)


def _packed(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_array, unicode_errors="backslashreplace"))


def _array(array: Array) -> dict[str, Any]:
    little = np.asarray(array, array.dtype.newbyteorder("<"))
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": little.tobytes()}
