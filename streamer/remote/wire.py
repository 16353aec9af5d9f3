"""The messages between a pipeline and a worker, whether over pipes, SSH or NATS.

A message is `PREFIX`, a msgpack map, and the bytes of the arrays that the map refers to. Arrays lie
outside the map so that they are written from their own memory, and read into their final place.
"""

import struct
from collections.abc import Mapping
from io import BufferedIOBase
from typing import Any

import msgpack
import numpy as np

from streamer.core.errors import DeviceFault, DeviceLost, SpecError, StreamerError, explain
from streamer.core.packet import Array

Message = Mapping[str, Any]

MAGIC, VERSION = b"STRM", 1
#: The magic, the version, the size of the map, and the size of the arrays.
PREFIX = struct.Struct("<4sIII")
MOST_MAP_BYTES = 4 << 20
MOST_BYTES = 256 << 20
_ALIGNMENT = 16
#: An array's msgpack extension code is its type's place here.
_DTYPES = [np.dtype(name) for name in ("bool", "float16", "float32", "float64")]
_DTYPES += [np.dtype(f"{kind}{bits}") for bits in (8, 16, 32, 64) for kind in ("int", "uint")]
_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}
_ERRORS = {"lost": DeviceLost, "fault": DeviceFault, "refused": SpecError, "error": StreamerError}


class BadMessage(StreamerError):
    """What arrived is not a whole message of this version."""


def encode(message: Message) -> list[Any]:
    """The pieces to send, in order."""
    pieces: list[Any] = []
    size = 0

    def refer(array: object) -> Any:
        nonlocal size
        if not isinstance(array, np.ndarray | np.generic) or array.dtype not in _CODES:
            raise SpecError(f"a {type(array).__name__} cannot be sent to another process.")
        place = struct.pack(f"<{array.ndim + 1}I", size, *array.shape)
        padding = -array.nbytes % _ALIGNMENT
        pieces.extend((np.ravel(array).view(np.uint8).data, bytes(padding)))
        size += array.nbytes + padding
        return msgpack.ExtType(_CODES[array.dtype], place)

    head = msgpack.packb(message, default=refer)
    head += bytes(-len(head) % _ALIGNMENT)
    _check_size(len(head), size, SpecError)
    return [PREFIX.pack(MAGIC, VERSION, len(head), size) + head, *pieces]


def size_of(prefix: bytes) -> tuple[int, int]:
    """The sizes of a message's map and arrays, from its first bytes."""
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise BadMessage(f"a message begins {prefix[: PREFIX.size]!r}, which is not streamer's.")
    if len(prefix) < PREFIX.size:
        raise BadMessage("a message was cut short.")
    _, version, head, body = PREFIX.unpack_from(prefix)
    if version != VERSION:
        raise BadMessage(
            f"a message is of protocol version {version}, and its reader speaks {VERSION}. "
            "Install the same release of streamer on both sides."
        )
    _check_size(head, body, BadMessage)
    return head, body


def decode(content: bytes | bytearray) -> Message:
    head, body = size_of(bytes(content[: PREFIX.size]))
    if len(content) != (size := PREFIX.size + head + body):
        raise BadMessage(f"a message of {size} bytes arrived with {len(content)}.")
    return _unpack(np.frombuffer(content, np.uint8, offset=PREFIX.size), head)


def write(stream: BufferedIOBase, message: Message) -> None:
    stream.writelines(encode(message))
    stream.flush()


def read(stream: BufferedIOBase) -> Message | None:
    """None if the stream ends between two messages."""
    if not (prefix := stream.read(PREFIX.size)):
        return None
    head, body = size_of(prefix)
    content = np.empty(head + body, np.uint8)
    if stream.readinto(content.data) < len(content):
        raise BadMessage("a message was cut short.")
    return _unpack(content, head)


def error_reply(error: BaseException) -> Message:
    kind = next((name for name, its in _ERRORS.items() if isinstance(error, its)), "error")
    return {"error": explain(error), "kind": kind}


def raise_any(reply: Message) -> Message:
    if "error" in reply:
        raise _ERRORS.get(str(reply.get("kind")), StreamerError)(str(reply["error"]))
    return reply


def _check_size(head: int, body: int, error: type[StreamerError]) -> None:
    for size, most in ((head, MOST_MAP_BYTES), (body, MOST_BYTES)):
        if size > most:
            raise error(f"a message holds {size:,} bytes, and the limit is {most >> 20} MB.")


def _unpack(content: Array, head: int) -> Message:
    left = len(content) - head

    def array(code: int, place: bytes) -> Array:
        nonlocal left
        offset, *shape = struct.unpack(f"<{len(place) // 4}I", place)
        found: Array = np.ndarray(shape, _DTYPES[code], content, head + offset)
        # Or a small message could name the same bytes until copying them fills the memory.
        if (left := left - found.nbytes) < 0:
            raise ValueError("its arrays overlap")
        return found

    try:
        message = msgpack.unpackb(content[:head].data, ext_hook=array)
    except msgpack.ExtraData as padded:
        message = padded.unpacked
    except (ValueError, TypeError, IndexError, struct.error) as error:
        raise BadMessage(f"a message is malformed ({str(error) or 'not msgpack'}).") from None
    if not isinstance(message, dict):
        raise BadMessage("a message is malformed (not a map).")
    return message
