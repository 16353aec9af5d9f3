from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamer import Backend, Instance, ModelFile, ModelInfo, SpecError, TensorSpec


@dataclass(kw_only=True)
class Linear(Backend):
    """Runs scores = x @ weights + bias, from an .npz file of those two."""

    gain: Annotated[float, "Multiplies the scores."] = 1.0

    def describe(self, model: ModelFile) -> ModelInfo:
        features, classes = _arrays(model)[0].shape
        return ModelInfo((TensorSpec("x", (1, features)),), (TensorSpec("scores", (1, classes)),))

    def load(self, model: ModelFile) -> Instance:
        weights, bias = _arrays(model)
        return _Loaded(self.describe(model), weights * self.gain, bias * self.gain)


@dataclass
class _Loaded(Instance):
    info: ModelInfo
    weights: np.ndarray
    bias: np.ndarray

    def run(self, inputs):
        self.info.check(inputs)
        return {"scores": inputs["x"] @ self.weights + self.bias}


def _arrays(model: ModelFile) -> tuple[np.ndarray, np.ndarray]:
    with np.load(model.path) as saved:
        if not {"weights", "bias"} <= saved.keys():
            raise SpecError(f"{model.path} needs weights and bias. Write both with numpy.savez.")
        return saved["weights"].astype("float32"), saved["bias"].astype("float32")
