"""Runs a model on its device."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from math import isclose
from typing import Annotated

from streamer.core.batch import Batch
from streamer.core.errors import SpecError
from streamer.core.model import Session, adapt, fits
from streamer.core.packet import Tensors
from streamer.core.spec import Shape, Spec, TensorSpec, dimensions, pick_tensor
from streamer.core.stage import Context, DeviceStage


@dataclass(kw_only=True)
class Infer(DeviceStage):
    """Runs a model, reshaping and quantizing its input. Quantized outputs stay integers."""

    model: Annotated[str, "The name of a models table."]
    tensor: Annotated[
        str | None, "For a model with one input, which of several tensors it takes."
    ] = None

    def bind(self, spec: Spec, context: Context) -> Spec:
        model = self._model = context.model(self.model)
        self._given, self._open_session = spec, context.session
        self._session: Session | None = None
        self._matched: tuple[object, list[tuple[str, TensorSpec]]] = (None, [])
        self._quantization = {t.name: t.quantization for t in model.outputs if t.quantization}
        if model.rate_hz and model.rate_hz != spec.data.rate_hz:
            raise SpecError(
                f'model "{self.model}" is for {model.rate_hz:g} Hz, but source "{context.stream}" '
                f"gives {spec.data.rate_hz:g} Hz. Set the source's rate_hz = {model.rate_hz:g}."
            )
        if model.streaming and spec.hop_s and spec.span_s and not isclose(spec.hop_s, spec.span_s):
            fault = "skip some of" if spec.hop_s > spec.span_s else "repeat"
            raise SpecError(
                f'model "{self.model}" keeps state, so it must see each frame once, but a hop of '
                f"{spec.hop_s:g} s in {spec.made_by} would {fault} them. "
                f"Set hop_s = {spec.span_s:g}."
            )
        if spec.exact:
            self._match({tensor.name: tensor.shape for tensor in spec.tensors})
        made_by = f'model "{self.model}"'
        return spec.with_tensors(*model.outputs, labels=model.labels, made_by=made_by).adding(
            "features"
        )

    def submit(self, batch: Batch) -> Future[Tensors]:
        shapes = {name: array.shape[1:] for name, array in batch.tensors.items()}
        if shapes != self._matched[0]:
            self._matched = shapes, self._match(shapes)
        inputs = {
            wanted.name: adapt(batch.tensors[name], wanted, batch.quantization.get(name))
            for name, wanted in self._matched[1]
        }
        self._session = self._session or self._open_session(self._model)
        return self._session.submit(inputs)

    def complete(self, batch: Batch, outputs: Tensors) -> Batch:
        return batch.with_tensors(outputs, quantization=self._quantization, features=batch.tensors)

    def flush(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _match(self, shapes: Mapping[str, Shape]) -> list[tuple[str, TensorSpec]]:
        """Pairs each of the model's inputs with the tensor that it takes."""
        given, inputs = self._given, self._model.inputs
        giver = given.made_by if given.exact else "the stage before"
        if len(inputs) == 1 and (self.tensor or inputs[0].name not in shapes):
            pairs = [(pick_tensor(shapes, self.tensor, giver), inputs[0])]
        elif missing := [tensor.name for tensor in inputs if tensor.name not in shapes]:
            raise SpecError(
                f'model "{self.model}" has {len(inputs)} inputs, which match by name, but {giver} '
                f"gives {', '.join(shapes) or 'no tensor'}, and not {', '.join(missing)}. Give "
                "tensors of those names, or list them in the model's constants or state."
            )
        else:
            pairs = [(tensor.name, tensor) for tensor in inputs]
        for name, wanted in pairs:
            if not fits(shapes[name], wanted.shape):
                advice = given.advise(wanted.shape) if given.advise and given.exact else ""
                raise SpecError(
                    f'model "{self.model}" takes {dimensions(wanted.shape)} values, but {giver} '
                    f"gives {dimensions(shapes[name])}. {advice or 'Make the two match.'}"
                )
        return pairs
