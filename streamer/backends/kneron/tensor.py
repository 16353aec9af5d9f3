"""One input or output of a compiled model: its fixed point, and its bytes as the NPU has them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ldexp, prod
from typing import Any, Self

import numpy as np

from streamer.backends.kneron.chips import KL520, Chip, Packing, round_up
from streamer.core.packet import Array
from streamer.core.quantization import Quantization
from streamer.core.spec import Shape, TensorSpec, squeezed

#: No buffer on a dongle can be larger.
LARGEST_BYTES = 80 << 20


@dataclass(frozen=True, kw_only=True)
class Tensor:
    """An element lies at the sum of index x stride.

    Channels go in groups: along `channel_axis` the stride is from one group to the next, and the
    channels of a group are neighbours.
    """

    name: str
    shape: Shape
    #: The shape that the dongle's results give it.
    npu_shape: Shape
    packing: Packing
    strides: Shape
    channel_axis: int | None
    #: The elements in the buffer, padding included.
    count: int
    #: One of each, or one for each position along `quantized_axis`.
    radix: tuple[int, ...]
    scale: tuple[float, ...]
    quantized_axis: int | None
    #: Whether the lowest bit of a 16-bit value is dropped.
    even: bool = False

    def __post_init__(self) -> None:
        if min(self.shape, default=0) < 1 or not prod(self.shape) <= self.size <= LARGEST_BYTES:
            raise ValueError(f"a tensor claims the shape {list(self.shape)}")
        axis = self.quantized_axis
        channels = self.shape[axis] if axis is not None and axis < len(self.shape) else 1
        if len(self.radix) != len(self.scale) or len(self.scale) not in (1, channels):
            raise ValueError("a tensor's radixes and scales do not fit its channels")
        if self.packing.dtype != "float32" and not (
            all(abs(radix) < 64 for radix in self.radix)
            and all(1e-15 < scale < 1e15 for scale in self.scale)
        ):
            raise ValueError("a tensor's radix or scale is out of range")

    @classmethod
    def in_groups(
        cls,
        chip: Chip,
        name: str,
        packing: Packing,
        shape: Shape,
        radix: tuple[int, ...],
        scale: tuple[float, ...],
    ) -> Self:
        """As chips before the KL730 have it: [batch, channels, height, width], padded to groups."""
        batch, channels, height, width = shape
        groups = -(-channels // packing.channels)
        row = round_up(width, 16 if chip is KL520 else packing.columns) * packing.channels
        to_group, to_row = (row, groups * row) if chip is KL520 else (height * row, row)
        return cls(
            name=name,
            shape=shape,
            npu_shape=shape,
            packing=packing,
            strides=(groups * height * row, to_group, to_row, packing.channels),
            channel_axis=1,
            count=batch * groups * height * row,
            radix=radix,
            scale=scale,
            quantized_axis=1,
        )

    @classmethod
    def strided(
        cls,
        name: str,
        packing: Packing,
        shape: Shape,
        strides: Shape,
        radix: tuple[int, ...],
        scale: tuple[float, ...],
        quantized_axis: int,
    ) -> Self:
        """As the KL730 has it."""
        spans = [size * stride for size, stride in zip(shape, strides, strict=True)]
        axis, count, group = None, max(spans), packing.channels
        if group > 1 and 1 in strides:
            axis, to_group = strides.index(1), group
            if group == 16:
                to_group = max(spans[:axis] + spans[axis + 1 :], default=16)
                count = -(-shape[axis] // 16) * to_group
            strides = (*strides[:axis], to_group, *strides[axis + 1 :])
        tensor = cls(
            name=name,
            shape=shape,
            npu_shape=shape,
            packing=packing,
            strides=strides,
            channel_axis=axis,
            count=round_up(count, 16) if packing.split else count,
            radix=radix,
            scale=scale,
            quantized_axis=quantized_axis,
            even=packing.dtype == "int16",
        )
        list(tensor._lanes(np.empty(tensor.count, packing.dtype)))  # refuses strides that overrun
        return tensor

    @property
    def size(self) -> int:
        """In bytes, when packed."""
        return self.count * np.dtype(self.packing.dtype).itemsize

    @cached_property
    def spec(self) -> TensorSpec:
        if self.packing.dtype == "float32":
            return TensorSpec(self.name, self.shape)
        pairs = zip(self.scale, self.radix, strict=True)
        divisor = tuple(float(np.float32(ldexp(scale, radix))) for scale, radix in pairs)
        if self.quantized_axis is None or len(set(divisor)) == 1:
            quantization = Quantization.dividing_by(divisor[:1])
        else:
            quantization = Quantization.dividing_by(divisor, self.quantized_axis - len(self.shape))
        return TensorSpec(self.name, self.shape, self.packing.dtype, quantization)

    def transposed(self, axes: Sequence[int | None]) -> Self:
        """The same bytes. Axes of size one can be left out, and None adds one."""
        moved: dict[int | None, int] = {old: new for new, old in enumerate(axes) if old is not None}
        return replace(
            self,
            shape=tuple(1 if axis is None else self.shape[axis] for axis in axes),
            strides=tuple(0 if axis is None else self.strides[axis] for axis in axes),
            channel_axis=moved.get(self.channel_axis),
            quantized_axis=moved.get(self.quantized_axis),
        )

    def reshaped(self, shape: Shape) -> Self:
        """In that shape if only axes of size one separate the two, and otherwise as it is."""
        if not shape or squeezed(shape) != squeezed(self.shape):
            return self
        longer = (axis for axis, size in enumerate(self.shape) if size != 1)
        return self.transposed([None if size == 1 else next(longer) for size in shape])

    def channels_last(self) -> Self:
        rank = len(self.shape)
        return self.transposed([0, *range(2, rank), 1]) if rank > 2 else self

    def pack(self, values: Array) -> bytes:
        flat = np.zeros(self.count, self.packing.dtype)
        for lane, channels in self._lanes(flat):
            lane[...] = values[channels]
        if self.packing.split:
            blocks = flat.reshape(-1, 16)
            return np.hstack([(blocks >> 1) & 0x7F, blocks >> 8]).astype(np.int8).tobytes()
        return (flat & ~1 if self.even else flat).tobytes()

    def unpack(self, data: bytes, offset: int = 0) -> Array:
        if self.packing.split:
            halves = np.frombuffer(data, np.int8, self.size, offset).reshape(-1, 2, 16).astype("i2")
            flat = (halves[:, 1] << 8 | (halves[:, 0] & 0x7F) << 1).ravel()
        else:
            flat = np.frombuffer(data, self.packing.dtype, self.count, offset)
        values = np.empty(self.shape, self.packing.dtype)
        for lane, channels in self._lanes(flat):
            values[channels] = lane
        return values & ~1 if self.even else values

    def _lanes(self, flat: Array) -> Iterator[tuple[Array, Any]]:
        """For each place in a group, a view of the buffer and the channels that belong there.

        A copy for each is several times faster than one copy whose inner loop is a single group.
        """
        strides = [stride * flat.itemsize for stride in self.strides]
        if (axis := self.channel_axis) is None:
            yield np.ndarray(self.shape, flat.dtype, flat, 0, strides), ...
            return
        group, shape = self.packing.channels, list(self.shape)
        for place in range(min(group, self.shape[axis])):
            shape[axis] = len(range(place, self.shape[axis], group))
            lane = np.ndarray(shape, flat.dtype, flat, place * flat.itemsize, strides)
            yield lane, (*[slice(None)] * axis, slice(place, None, group))
