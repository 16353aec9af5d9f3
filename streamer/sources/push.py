"""Data that a Python program hands in."""

from dataclasses import dataclass
from typing import Annotated, Literal

from streamer.core.options import Count, Positive
from streamer.core.source import Blocks, Reading, Source
from streamer.core.spec import DataSpec, Spec, TensorSpec

Dtype = Literal[
    "float32",
    "float64",
    "float16",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "bool",
]


@dataclass(kw_only=True)
class Push(Source):
    """Takes what `await run.push(name, data)` gives it: one item, or many along a first axis."""

    shape: Annotated[
        tuple[Count, ...], "Of one sample or frame: [3] for x, y and z; [] for sound."
    ] = ()
    dtype: Annotated[Dtype, "What the data is converted to."] = "float32"
    rate_hz: Annotated[Positive, "Items a second, which gives them their times."] = 1.0

    pushed = True

    def describe(self) -> Spec:
        data = DataSpec("arrays", self.rate_hz, self.shape, self.dtype)
        return Spec(data, (TensorSpec("data", self.shape, self.dtype),))

    def read(self, reading: Reading) -> Blocks:
        yield from ()
