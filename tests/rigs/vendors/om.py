"""Writes .om files: a true header, and a body that only the stand-in libascendcl.so reads."""

import struct
from math import prod
from pathlib import Path

TYPES = {"float32": (0, 4), "int8": (2, 1), "int32": (3, 4), "uint8": (4, 1), "bfloat16": (27, 2)}


def header(length, name="model", old=False):
    fields = bytearray(256)
    struct.pack_into("<4sII", fields, 0, b"IMOD", 256, 0x10000000 if old else 0x20000000)
    struct.pack_into("<I" if old else "<Q", fields, 76 if old else 184, length)
    struct.pack_into("<Bx32sI", fields, 82, 1, name.encode(), 7)
    struct.pack_into("<I", fields, 156, 1)
    return bytes(fields)


def write_om(path, inputs, outputs, **options):
    """Each tensor is a name, a type, a shape, and perhaps a size in bytes.

    Value k of output j is (j + 1) times the sum of value k of every input, which wraps around.
    """
    lines = []
    for side, tensors in enumerate((inputs, outputs)):
        for name, dtype, shape, *size in tensors:
            code, width = TYPES[dtype]
            size = size[0] if size else abs(prod(shape)) * width
            lines.append(f"{side} {code} {size} {len(shape)} {' '.join(map(str, shape))} |{name}\n")
    body = "".join(lines).encode()
    Path(path).write_bytes(header(len(body), **options) + body)
    return Path(path)
