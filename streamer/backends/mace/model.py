"""A converted model, and how its tensors are named and stored for `mace_run`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from pathlib import Path

import numpy as np

from streamer.core.backend import ModelFile, ModelInfo
from streamer.core.errors import DeviceLost, SpecError
from streamer.core.packet import Array
from streamer.core.spec import LARGEST_TENSOR_BYTES, TensorSpec
from streamer.models.graphs import read_network
from streamer.models.graphs.network import Network, Port


@dataclass(frozen=True)
class FileTensor:
    """In its file each value takes four bytes, as an int32 or else as a float32."""

    spec: TensorSpec
    #: As the flags give them.
    type: str
    format: str

    @classmethod
    def of(cls, port: Port) -> "FileTensor":
        shape, kind = port.shape or (), port.dtype or "float32"
        if "," in port.name or "\0" in port.name or not port.name:
            raise SpecError(f'mace_run cannot take the name "{port.name}". Rename that tensor.')
        if min(shape, default=0) < 1 or 4 * prod(shape) > LARGEST_TENSOR_BYTES:
            raise SpecError(
                f'"{port.name}" has the shape {list(shape)}. Correct it in the deployment file, '
                "and convert the model again."
            )
        dtype = "float32" if "float" in kind else kind
        return cls(
            TensorSpec(port.name, shape, dtype, port.quantization), kind, port.layout or "NONE"
        )

    @cached_property
    def stem(self) -> str:
        return re.sub(rb"[^0-9A-Za-z]", b"_", self.spec.name.encode()).decode()

    @cached_property
    def size(self) -> int:
        return 4 * prod(self.spec.shape)

    def pack(self, array: Array) -> bytes:
        return np.asarray(array, self._stored).tobytes()

    def unpack(self, content: bytes | bytearray, frames: int) -> Array:
        """With a leading axis of frames."""
        if len(content) != frames * self.size:
            raise DeviceLost(
                f'mace_run wrote {len(content)} bytes of "{self.spec.name}", in place of '
                f"{frames * self.size}. Check that its disk has room."
            )
        values = np.frombuffer(content, self._stored)
        return values.astype(self.spec.dtype).reshape(frames, *self.spec.shape)

    @property
    def _stored(self) -> str:
        return "<i4" if self.type == "int32" else "<f4"


class MaceModel:
    def __init__(self, file: ModelFile) -> None:
        self.graph, self.network = file.path, _network(file.path)
        given = (path for name, path in file.files.items() if name.endswith(".data"))
        self.weights = next(given, file.path.with_suffix(".data"))
        if not self.weights.is_file():
            raise SpecError(
                f"there is no {self.weights}. Put the .data that MACE's converter wrote beside "
                "the .pb, or list it in the model's files."
            )
        inputs = _distinct([FileTensor.of(port) for port in self.network.inputs])
        for each in inputs:
            file.shape_of(each.spec.name, each.spec.shape)
        first = file.layout == "channels_first"
        ports = [_channels_first(port) if first else port for port in self.network.outputs]
        self.outputs = _distinct([FileTensor.of(port) for port in ports])
        self.info = ModelInfo(tuple(t.spec for t in inputs), tuple(t.spec for t in self.outputs))
        # Any file whose name starts like the first input's is taken for a frame.
        self.inputs = sorted(inputs, key=lambda tensor: -len(tensor.stem))

    def overstated(self) -> list[str]:
        """The outputs that mace_run would fill only in part, without a word."""
        inferred = self.network.inferred
        return [
            f'"{name}" is declared as {list(tensor.spec.shape)}, but is {list(inferred[name])}'
            for tensor in self.outputs
            if min(inferred.get(name := tensor.spec.name, ()), default=0) > 0
            and prod(inferred[name]) < prod(tensor.spec.shape)
        ]


def _network(path: Path) -> Network:
    if path.suffix.lower() == ".pb" and (network := read_network(path)).format == "MACE":
        return network
    raise SpecError(f"{path} is not a MACE model. Give the .pb that MACE's converter makes of it.")


def _channels_first(port: Port) -> Port:
    if port.layout != "NHWC" or port.shape is None or len(port.shape) != 4:
        return port
    batch, height, width, channels = port.shape
    return replace(port, shape=(batch, channels, height, width), layout="NCHW")


def _distinct(tensors: list[FileTensor]) -> Sequence[FileTensor]:
    by_stem: dict[str, FileTensor] = {}
    for tensor in tensors:
        if (other := by_stem.setdefault(tensor.stem, tensor)) is not tensor:
            raise SpecError(
                f'mace_run would keep "{other.spec.name}" and "{tensor.spec.name}" in one file. '
                "Rename one, and convert the model again."
            )
    return tensors
