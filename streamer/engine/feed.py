"""Turns a stream's blocks into batches, with their times and epochs, for its flows."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamer.core.batch import Batch, Ending
from streamer.core.errors import SpecError
from streamer.core.packet import Array, Origin, Tensors
from streamer.core.secrets import redact
from streamer.core.spec import TensorSpec
from streamer.engine.outputs import Outputs
from streamer.engine.plan import Stream


class Feed:
    def __init__(self, stream: Stream) -> None:
        self.stream, self._spec = stream, stream.lanes[0].spec
        self.outputs = Outputs()
        self.epoch, self._position = 0, 0
        self.file: str | None = None
        self._items = self._lost = 0
        self._latest: Array | None = None

    @property
    def t(self) -> float:
        """The media time that the epoch has reached."""
        return self._position / self._spec.data.rate_hz

    def duration_s(self, block: Array | Tensors) -> float:
        data = next(iter(block.values())) if isinstance(block, Mapping) else block
        return len(data) / self._spec.data.rate_hz

    async def send(self, block: Array | Tensors) -> None:
        names = [tensor.name for tensor in self._spec.tensors] or ["data"]
        tensors = dict(block) if isinstance(block, Mapping) else {names[0]: block}
        data = self._latest = next(iter(tensors.values()))
        if not len(data):
            return
        start, self._position = self._position, self._position + len(data)
        self._items += len(data)
        await self._put(Batch.of_items(self._origin(), self._spec.data, start, tensors))

    async def send_given(self, data: Any) -> None:
        """Sends a caller's item, or items along a leading axis, after checking and copying them."""
        spec = self._spec
        wanted = spec.tensors or (TensorSpec("data", (), "float32"),)
        given = data if isinstance(data, Mapping) else {wanted[0].name: data}
        if set(given) != {tensor.name for tensor in wanted}:
            names = ", ".join(tensor.name for tensor in wanted)
            raise SpecError(f'source "{self.stream.name}" takes a dict of these arrays: {names}.')
        arrays = {tensor.name: self._items_of(given[tensor.name], tensor) for tensor in wanted}
        size = self.stream.block_size
        for first in range(0, min(map(len, arrays.values())), size):
            await self.send({name: array[first : first + size] for name, array in arrays.items()})

    def skip(self, items: int) -> None:
        """Leaves a hole, which each flow will see as a break."""
        self._position += items
        self._lost += items

    async def report(self, error: str) -> None:
        await self._put(Batch.bare(self._origin(), [self.t], error=redact(error)))

    async def end(self, ending: Ending) -> None:
        await self._put(Batch.bare(self._origin(), ending=ending))

    def next_epoch(self) -> None:
        self.epoch, self._position = self.epoch + 1, 0

    def statistics(self) -> dict[str, Any]:
        rate_hz, level_db = self._spec.data.rate_hz, None
        if self._spec.data.kind == "sound" and (sound := self._latest) is not None and len(sound):
            level_db = float(10 * np.log10(max(float(np.square(sound).mean()), 1e-10)))
        return {
            "name": self.stream.name,
            "live": self.stream.live,
            "read_s": self._items / rate_hz,
            "lost_s": self._lost / rate_hz,
            "level_db": level_db,
        }

    def _origin(self) -> Origin:
        # Read afresh for each block, so that `time` follows the wall clock through drift and jumps.
        zero_time = time.time() - self.t if self.stream.live else None
        return Origin(self.stream.name, self.epoch, self.file, time.perf_counter(), zero_time)

    async def _put(self, batch: Batch) -> None:
        await self.outputs.put((batch,))

    def _items_of(self, data: Any, wanted: TensorSpec) -> Array:
        array, takes = np.asarray(data), f'source "{self.stream.name}" takes'
        if array.shape == wanted.shape:
            array = array[None]
        if array.shape[1:] != wanted.shape or not array.ndim:
            raise SpecError(
                f"{takes} one item of shape {list(wanted.shape)}, or many along a first axis, "
                f"but was given {list(array.shape)}. Reshape the data, or change its shape option."
            )
        floating = np.dtype(wanted.dtype).kind == "f"
        if self._spec.data.kind == "sound" and array.dtype in (np.int16, np.int32):
            array = array / -np.iinfo(array.dtype).min
        elif floating and array.dtype == np.int16 and not wanted.shape:
            raise SpecError(
                f"{takes} {wanted.dtype}, and int16 could be sound, whose full scale is 32768. "
                'Set its dtype = "int16", or convert the data.'
            )
        if array.dtype.kind in "biuf":
            with np.errstate(invalid="ignore"):
                items = array.astype(wanted.dtype)
            if floating or np.array_equal(items, array):
                return items
        raise SpecError(
            f"{takes} {wanted.dtype}, which cannot hold these {array.dtype} values. "
            "Convert the data, or change its dtype option."
        )
