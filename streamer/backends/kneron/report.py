"""What a NEF holds, as plain data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamer.backends.kneron.ioinfo import named
from streamer.backends.kneron.nef import read_nef
from streamer.backends.kneron.tensor import Tensor
from streamer.models.report import tensor_report


def nef_models(path: Path) -> list[dict[str, Any]]:
    nef = read_nef(path)
    return [
        {
            "id": model.id,
            "chip": nef.chip.name,
            "inputs": [_tensor(tensor) for tensor in model.inputs],
            "outputs": [_tensor(tensor) for tensor in model.outputs],
        }
        for model in (named(nef, model) for model in nef.models)
    ]


def _tensor(tensor: Tensor) -> dict[str, Any]:
    """`radix` and `scale` are Kneron's: real = stored / (scale x 2^radix)."""
    return tensor_report(tensor.spec) | {
        "layout": tensor.packing.name,
        "radix": _one_or_each(tensor.radix),
        "scale": _one_or_each(tensor.scale),
    }


def _one_or_each(values: Sequence[float]) -> float | list[float]:
    return values[0] if len(set(values)) == 1 else list(values)
