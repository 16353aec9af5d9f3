"""Scripted components: stand-ins for hardware whose timing and faults a test must control."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamer.core.backend import Backend, Instance, ModelInfo
from streamer.core.source import Source
from streamer.core.spec import DataSpec, Spec, TensorSpec


@dataclass
class Connections(Source):
    """A live source of sound. Each connection is a list of blocks, errors and calls to make."""

    scripts: list
    rate_hz: int = 16000
    live = True

    def describe(self):
        return Spec(DataSpec("sound", self.rate_hz))

    def read(self, reading):
        for step in self.scripts.pop(0) if self.scripts else [lambda: reading.stopping.wait()]:
            if isinstance(step, Exception):
                raise step
            if callable(step):
                step()
            else:
                yield step


def blocks(samples, size=1600):
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def simulated(function, shape=(1, 1), **device):
    """Tables for a model "m" whose device calls `function` on each input."""

    class Simulated(Backend, Instance):
        def describe(self, model):
            return ModelInfo((TensorSpec("x", shape),), (TensorSpec("y", shape),))

        def load(self, model):
            return self

        def run(self, inputs):
            return {"y": np.array(function(inputs["x"]), np.float32)}

    Path("model.bin").touch()
    return {
        "devices": {"chip": {"type": Simulated, **device}},
        "models": {"m": {"path": "model.bin", "device": "chip"}},
    }


INFER = {"type": "infer", "model": "m"}


def numbers(count, name="numbers.npy", start=0, **options):
    """A source whose frames are [start], [start + 1] and so on."""
    np.save(name, np.arange(start, start + count, dtype="f4")[:, None])
    return {"type": "tensor_file", "path": name, **options}
