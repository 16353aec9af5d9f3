"""The header of an Ascend .om file. Only Huawei's runtime can read the tensors behind it."""

import struct
from dataclasses import dataclass
from pathlib import Path

from streamer.core.errors import SpecError

_HEADER = struct.Struct("<4s4xI64xIBxBx32sI36xI20s4xQxB62x")
_KINDS = dict(enumerate(("IR", "standard", "tiny", "flow", "lite", "bundle")))


@dataclass(frozen=True)
class OmHeader:
    name: str
    version: str
    kind: str
    platform: str
    operator_count: int
    model_count: int
    encrypted: bool
    dynamic_shapes: bool


def read_om_header(path: Path) -> OmHeader:
    with path.open("rb") as file:
        start = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
    magic, version, old_length, encrypted, kind, name, *rest = _HEADER.unpack(start)
    operators, models, platform, length, dynamic = rest
    if magic != b"IMOD":
        raise SpecError(
            f"{path} is not an Ascend model. Make one with: streamer convert MODEL --to om"
        )
    if (wanted := _HEADER.size + (length or old_length)) != (size := path.stat().st_size):
        raise SpecError(
            f"{path} is damaged: it has {size:,} bytes, where its header gives {wanted:,}. "
            "Copy or convert it again."
        )
    return OmHeader(
        _text(name),
        f"{version:#010x}",
        _KINDS.get(kind, str(kind)),
        _text(platform),
        operators,
        models,
        bool(encrypted),
        dynamic == 1,
    )


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")
