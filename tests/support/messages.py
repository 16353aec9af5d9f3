"""Messages that no worker or pipeline should send."""

import struct

import msgpack
import numpy as np

from streamer.remote import wire


def encoded(message):
    return b"".join(wire.encode(message))


def _framed(head, body=0, version=wire.VERSION):
    return wire.PREFIX.pack(wire.MAGIC, version, len(head), body) + head


_HUGE_ARRAY = msgpack.ExtType(2, struct.pack("<3I", 0, 1 << 31, 1 << 31))
_FIRST_BYTES = msgpack.ExtType(5, struct.pack("<2I", 0, 16))
#: Each with what its error must say.
BAD_MESSAGES = {
    "empty": (b"", "cut short"),
    "foreign": (b'{"do": "run", "model": "x"}', "not streamer's"),
    "truncated": (encoded({"x": np.ones(99)})[:-9], "arrived with"),
    "oversized": (_framed(b"\x80", body=1 << 31), "the limit is 256 MB"),
    "malformed": (_framed(b"\xc1"), "malformed"),
    "not a map": (_framed(msgpack.packb([1])), "not a map"),
    "nested": (_framed(b"\x91" * 100_000), "malformed"),
    "array past the end": (_framed(msgpack.packb({"x": _HUGE_ARRAY})), "malformed"),
    "overlapping": (_framed(msgpack.packb({"x": [_FIRST_BYTES] * 2}), 16) + bytes(16), "overlap"),
    "another version": (_framed(b"\x80", version=2), "version 2"),
}
