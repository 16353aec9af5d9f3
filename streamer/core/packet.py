"""One window or frame, as custom stages see it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamer.core.errors import SpecError
from streamer.core.findings import Class, Event, Findings
from streamer.core.quantization import Quantization

Array = NDArray[Any]
Tensors = Mapping[str, Array]


class Origin(NamedTuple):
    """Where and when a stretch of data entered the pipeline."""

    stream: str
    epoch: int = 0
    file: str | None = None
    arrived: float = 0.0  # by time.perf_counter
    zero_time: float | None = None  # of a live source: the Unix time at which t was 0


class Packet(NamedTuple):
    """Everything known about one moment of a stream. Nothing here has a row axis."""

    t: float
    #: The source's frame; or, for sound and after a window, its samples new since the last packet.
    data: Array
    #: What the last tensor-making stage gave.
    tensors: Tensors
    quantization: Mapping[str, Quantization]
    #: What the last `infer` was given.
    features: Tensors
    findings: Findings
    origin: Origin
    #: The position of `data` among the epoch's items, and whether it is one item or a run of them.
    start: int
    single: bool

    @property
    def stream(self) -> str:
        return self.origin.stream

    @property
    def file(self) -> str | None:
        return self.origin.file

    @property
    def tensor(self) -> Array:
        """The only tensor: a window, a frame, features, or a model's output."""
        if len(self.tensors) != 1:
            found = ", ".join(self.tensors) or "none; put a window stage first, or use packet.data"
            raise SpecError(f"packet.tensor needs exactly one tensor, but there are: {found}.")
        return next(iter(self.tensors.values()))

    @property
    def classes(self) -> tuple[Class, ...] | None:
        return self.findings.classes

    @property
    def events(self) -> tuple[Event, ...]:
        return self.findings.events

    @property
    def values(self) -> Mapping[str, Any]:
        return self.findings.values

    @property
    def text(self) -> str | None:
        return self.findings.text

    def replace(
        self,
        *,
        data: ArrayLike | None = None,
        tensor: ArrayLike | None = None,
        tensors: Mapping[str, ArrayLike] | None = None,
        values: Mapping[str, Any] | None = None,
        classes: list[tuple[int, str, float]] | None = None,
        text: str | None = None,
    ) -> "Packet":
        """A copy with some members changed. `values` are added to those already there."""
        packet, findings = self, self.findings
        if tensor is not None:
            tensors = {next(iter(self.tensors), "data"): tensor}
        if tensors is not None:
            packet = packet._with_tensors({k: np.asarray(v) for k, v in tensors.items()})
        if data is not None:
            packet = packet._with_data(np.asarray(data))
        if values is not None:
            findings = findings._replace(values={**findings.values, **_json_value(values)})
        if classes is not None:
            ranked = tuple(Class(int(i), str(label), float(score)) for i, label, score in classes)
            findings = findings._replace(classes=ranked)
        if text is not None:
            findings = findings._replace(text=str(text))
        return packet._replace(findings=findings)

    # Straight from a source of arrays, the data and the tensor are one thing under two names.

    def _with_tensors(self, tensors: Tensors) -> "Packet":
        kept = {
            name: quantization
            for name, quantization in self.quantization.items()
            if name in tensors and tensors[name].dtype == self.tensors[name].dtype
        }
        same = (tensors.get(name) for name, old in self.tensors.items() if old is self.data)
        data = next((new for new in same if new is not None), self.data)
        return self._replace(tensors=tensors, quantization=kept, data=data)

    def _with_data(self, data: Array) -> "Packet":
        if not self.single and data.shape != self.data.shape:
            raise SpecError(
                f"data must keep its shape, {list(self.data.shape)}, not {list(data.shape)}. "
                "To hand something else to the next stage, use packet.replace(tensor=...)."
            )
        tensors = {name: data if old is self.data else old for name, old in self.tensors.items()}
        return self._replace(data=data, tensors=tensors)


def _json_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise SpecError(
        f"values can hold numbers, text, lists and dicts, but not a {type(value).__name__}."
    )
