"""A tensor as `streamer inspect --json` gives it."""

from typing import Any

from streamer.core.spec import TensorSpec
from streamer.models.graphs.network import Port


def tensor_report(tensor: TensorSpec | Port) -> dict[str, Any]:
    """A scale and zero point are numbers, or lists along `axis`."""
    quantization: dict[str, Any] | None = None
    if (given := tensor.quantization) and len(given.scale) == 1:
        quantization = {"scale": given.scale[0], "zero_point": given.zero_point[0]}
    elif given:
        axis = given.axis + len(tensor.shape or ())
        quantization = {
            "scale": list(given.scale),
            "zero_point": list(given.zero_point),
            "axis": axis,
        }
    return {
        "name": tensor.name,
        "shape": None if tensor.shape is None else list(tensor.shape),
        "dtype": tensor.dtype,
        "quantization": quantization,
    }
