"""Runs a model on its device."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Annotated

from streamer.core.batch import Batch
from streamer.core.model import Model, adapt
from streamer.core.packet import Tensors
from streamer.core.secrets import log
from streamer.core.spec import Spec
from streamer.core.stage import Context, DeviceStage
from streamer.stages.routing import Route


@dataclass(kw_only=True)
class Infer(DeviceStage):
    """Runs a model, reshaping and quantizing its input. Quantized outputs stay integers."""

    model: Annotated[str, "The name of a models table."]
    tensor: Annotated[
        str | None, "For a model with one input, which of several tensors it takes."
    ] = None

    def bind(self, spec: Spec, context: Context) -> Spec:
        model, self._stream = context.model(self.model), context.stream
        self._routes = [Route(each, spec, context, self.tensor) for each in model.chain]
        self._route, self.streaming = self._routes[0], model.streaming
        self._quantization = {t.name: t.quantization for t in model.outputs if t.quantization}
        return spec.with_tensors(*model.outputs, labels=model.labels).adding("features")

    def submit(self, batch: Batch) -> Future[Tensors]:
        first = self._routes[0]
        if first.model.fallback:
            self._take(next((route for route in self._routes if route.session.usable), first))
        answer = self._route.submit(batch)
        return answer if self._route is first else _as_from(first.model, self._route.model, answer)

    def complete(self, batch: Batch, outputs: Tensors) -> Batch:
        return batch.with_tensors(outputs, quantization=self._quantization, features=batch.tensors)

    def flush(self) -> None:
        self._route.close()

    def _take(self, route: Route) -> None:
        if route is not self._route:
            self._route.close()
            self._route, model = route, route.model
            log.info(f'{self._stream} now goes to model "{model.name}" on {model.device}')


def _as_from(model: Model, fallback: Model, answer: Future[Tensors]) -> Future[Tensors]:
    """Later stages are bound to `model`, so a fallback's outputs take its names and types."""
    converted = Future[Tensors]()

    def convert(_: object) -> None:
        pairs = zip(model.outputs, model.paired_outputs(fallback), strict=True)
        try:
            given = answer.result()
            converted.set_result(
                {a.name: adapt(given[b.name], a, b.quantization) for a, b in pairs}
            )
        except Exception as error:
            converted.set_exception(error)

    answer.add_done_callback(convert)
    return converted
