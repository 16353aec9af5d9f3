"""An asyncio streaming inference engine for edge devices.

`__all__` is the whole public API. Names load on first use, so that `streamer --help` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamer.config.pipeline import Pipeline, load
    from streamer.core.backend import Backend, Instance, ModelFile, ModelInfo
    from streamer.core.batch import Batch
    from streamer.core.errors import (
        DeviceFault,
        DeviceLost,
        PipelineError,
        RunError,
        SpecError,
        StreamerError,
    )
    from streamer.core.findings import Detection, Keypoint
    from streamer.core.packet import Packet
    from streamer.core.quantization import Quantization
    from streamer.core.result import Result
    from streamer.core.spec import Spec, TensorSpec
    from streamer.engine.run import Run
    from streamer.tools.comparison import compare
    from streamer.tools.evaluation import evaluate
    from streamer.tools.timing import bench

__all__ = [
    "Backend",
    "Batch",
    "Detection",
    "DeviceFault",
    "DeviceLost",
    "Instance",
    "Keypoint",
    "ModelFile",
    "ModelInfo",
    "Packet",
    "Pipeline",
    "PipelineError",
    "Quantization",
    "Result",
    "Run",
    "RunError",
    "Spec",
    "SpecError",
    "StreamerError",
    "TensorSpec",
    "bench",
    "compare",
    "evaluate",
    "load",
]

_HOMES = [
    "core.errors",
    "core.findings",
    "core.spec",
    "core.packet",
    "core.backend",
    "core.batch",
    "core.result",
    "engine.run",
    "config.pipeline",
    "tools.comparison",
    "tools.evaluation",
    "tools.timing",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'streamer' has no attribute {name!r}")
    modules = (import_module(f"streamer.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
