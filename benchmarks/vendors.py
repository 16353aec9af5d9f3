"""Milliseconds a frame through the ascend and mace backends, with stand-ins that do no work."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.measuring import interleaved, spread
from streamer.config.library import device_node
from streamer.core.backend import ModelFile
from tests.rigs.vendors import ascendcl, install
from tests.rigs.vendors.om import write_om
from tests.support.graphs import mace_sum

SHAPE, FRAMES = (1, 8, 8, 3), 1000


def report(folder: Path) -> None:
    om = write_om(folder / "m.om", [("x", "float32", SHAPE)], [("y", "float32", SHAPE)])
    ascend = {"type": "ascend", "library": ascendcl.build(folder)}
    mace = {"type": "mace", "mace_run": install(folder / "run", "mace_run"), "folder": str(folder)}
    cases = {
        "ascend, in a thread": (ascend | {"isolation": "thread"}, om),
        "ascend, in its own process": (ascend, om),
        "mace, through named pipes": (mace, mace_sum(folder / "m.pb", shape=SHAPE)),
    }
    with ExitStack() as stack:
        jobs = {name: _timer(*case, stack) for name, case in cases.items()}
        for name, figures in interleaved(jobs, 7).items():
            print(f"{name}: {spread(figures)} ms, the stand-in's own time included")


def _timer(device: dict[str, object], path: Path, stack: ExitStack) -> Callable[[], float]:
    backend, model = device_node(device, Path()).backend(), ModelFile(path)
    stack.callback(backend.close)
    backend.open([model])
    instance, inputs = backend.load(model), {"x": np.ones(SHAPE, "f4")}
    stack.callback(instance.close)

    def frame_ms() -> float:
        began = time.perf_counter()
        instance.run(inputs)
        return 1000 * (time.perf_counter() - began)

    return lambda: statistics.median(frame_ms() for _ in range(FRAMES))
