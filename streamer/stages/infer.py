"""Runs a model on its device."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from math import isclose
from typing import Annotated

from streamer.core.batch import Batch
from streamer.core.errors import SpecError
from streamer.core.model import Adapter, Session, fits
from streamer.core.packet import Tensors
from streamer.core.pixels import layout_of
from streamer.core.spec import Shape, Spec, TensorSpec, dimensions, pick_tensor
from streamer.core.stage import Context, DeviceStage

#: The shape and type of one row.
Form = tuple[Shape, str]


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
        self._giver = spec.made_by if spec.exact else "the stage before"
        self._quantized = {tensor.name for tensor in spec.tensors if tensor.quantization}
        self._forms: Mapping[str, Form] | None = None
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
            self._match({tensor.name: (tensor.shape, tensor.dtype) for tensor in spec.tensors})
        return spec.with_tensors(*model.outputs, labels=model.labels).adding("features")

    def submit(self, batch: Batch) -> Future[Tensors]:
        forms = {name: (array.shape[1:], array.dtype.name) for name, array in batch.tensors.items()}
        if forms != self._forms:
            self._match(forms)
        inputs = {
            input_name: adapt(batch.tensors[name], batch.quantization.get(name))
            for input_name, (name, adapt) in self._routes.items()
        }
        self._session = self._session or self._open_session(self._model)
        return self._session.submit(inputs)

    def complete(self, batch: Batch, outputs: Tensors) -> Batch:
        return batch.with_tensors(outputs, quantization=self._quantization, features=batch.tensors)

    def flush(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _match(self, forms: Mapping[str, Form]) -> None:
        """Finds the tensor that each of the model's inputs takes, and how to adapt it."""
        inputs, giver = self._model.inputs, self._giver
        if len(inputs) == 1 and (self.tensor or inputs[0].name not in forms):
            pairs = [(pick_tensor(forms, self.tensor, giver), inputs[0])]
        elif missing := [tensor.name for tensor in inputs if tensor.name not in forms]:
            raise SpecError(
                f'model "{self.model}" has {len(inputs)} inputs, which match by name, but {giver} '
                f"gives {', '.join(forms) or 'no tensor'}, and not {', '.join(missing)}. Give "
                "tensors of those names, or list them in the model's constants or state."
            )
        else:
            pairs = [(tensor.name, tensor) for tensor in inputs]
        self._routes = {
            wanted.name: (name, self._adapter(name, forms[name], wanted)) for name, wanted in pairs
        }
        self._forms = forms

    def _adapter(self, name: str, form: Form, wanted: TensorSpec) -> Adapter:
        (shape, dtype), given, takes = form, self._given, wanted.shape
        pixels = dtype == "uint8" and shape[2:] == (3,) and name not in self._quantized
        layout = layout_of(wanted) if pixels else None
        if layout:
            takes = (layout.height, layout.width, 3)
        if not fits(shape, takes):
            advice = given.advise(takes) if given.advise and given.exact else ""
            raise SpecError(
                f'model "{self.model}" takes {dimensions(takes)} values, but {self._giver} '
                f"gives {dimensions(shape)}. {advice or 'Make the two match.'}"
            )
        try:
            return self._model.adapter(wanted, pixels=layout is not None)
        except SpecError as error:
            raise SpecError(f'model "{self.model}": {error}') from None
