"""One backend with its loaded models: the part of a device that runs rows."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from time import thread_time

import numpy as np

from streamer.core.backend import Backend, Instance
from streamer.core.model import Model, adapt
from streamer.core.packet import Array, Tensors
from streamer.core.spec import TensorSpec


class Worker:
    """Every method is called on one and the same thread."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._instances: dict[Hashable, Instance] = {}

    def open(self, models: Sequence[Model]) -> float:
        """Tries each model, as some runtimes refuse one only when it first runs.

        Returns the processor time that the slowest takes for a row, once it is warm.
        """
        self._backend.open([model.file for model in models])
        slowest_s = 0.0
        for model in models:
            trial = partial(self.run, model, None, model.zeros(1), model.initial_state())
            trial()
            began = thread_time()
            trial()
            slowest_s = max(slowest_s, thread_time() - began)
            self.release(None)
        return slowest_s

    def run(
        self, model: Model, stream: Hashable, inputs: Tensors, state: Tensors
    ) -> tuple[Tensors, Tensors]:
        """Runs each row in turn. Returns the rows of each output, and the state after the last."""
        key = stream if model.info.keeps_state else model
        if key not in self._instances:
            self._instances[key] = self._backend.load(model.file)
        run, feed = self._instances[key].run, {**model.constants, **state}
        answers = []
        for row in range(len(next(iter(inputs.values())))):
            for name, array in inputs.items():
                feed[name] = array[row, ...]
            answers.append(run(feed))
            if model.state:
                feed.update(_fed_back(model, answers[-1]))
        outputs = {tensor.name: _stacked(answers, tensor) for tensor in model.outputs}
        return outputs, {name: feed[name] for name in state}

    def release(self, stream: Hashable) -> None:
        """Frees a stream's own instance, if it has one."""
        if instance := self._instances.pop(stream, None):
            instance.close()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._backend.close)
            for key in list(self._instances):
                stack.callback(self.release, key)


def _stacked(answers: list[Tensors], row: TensorSpec) -> Array:
    """One output's rows, with the row axis in place of the model's own batch axis."""
    stacked = np.array([answer[row.name] for answer in answers])
    batched = stacked.ndim == len(row.shape) + 2 and stacked.shape[1] == 1
    return stacked[:, 0] if batched else stacked


def _fed_back(model: Model, outputs: Tensors) -> Tensors:
    return {
        taken.name: adapt(outputs[given.name][None], taken, given.quantization)[0]
        for given, taken in model.feedback
    }
