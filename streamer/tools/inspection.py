"""What a model file holds."""

from pathlib import Path
from typing import Any

from streamer.config.library import backend_for
from streamer.config.registry import find
from streamer.core.spec import TensorSpec
from streamer.models.builtin import builtin_path
from streamer.models.fetch import sha256_of
from streamer.models.table import ModelTable


def inspect_model(name: str) -> dict[str, Any]:
    file = ModelTable(path=builtin_path(name) or Path(name).expanduser()).fetch()
    info = find("backend", backend_for(file.path))().describe(file)
    model = {
        "id": info.id,
        "inputs": [tensor_report(tensor) for tensor in info.inputs],
        "outputs": [tensor_report(tensor) for tensor in info.outputs],
        "labels": list(info.labels),
        "operators": dict(sorted(info.operators.items())),
        "keeps_state": info.keeps_state,
    }
    size = file.path.stat().st_size
    return {
        "path": str(file.path),
        "bytes": size,
        "sha256": sha256_of(file.path),
        "models": [model],
    }


def tensor_report(tensor: TensorSpec) -> dict[str, Any]:
    """A scale and zero point are numbers, or lists along `axis`."""
    quantization: dict[str, Any] | None = None
    if (given := tensor.quantization) and len(given.scale) == 1:
        quantization = {"scale": given.scale[0], "zero_point": given.zero_point[0]}
    elif given:
        axis = given.axis + len(tensor.shape)
        quantization = {
            "scale": list(given.scale),
            "zero_point": list(given.zero_point),
            "axis": axis,
        }
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype,
        "quantization": quantization,
    }
