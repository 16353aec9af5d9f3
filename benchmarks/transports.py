"""What a child process, SSH and NATS add to an inference, and how a fleet scales."""

import os
import statistics
import sys
import time
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.measuring import ROOT, interleaved, spread
from streamer import Pipeline
from streamer.config.library import device_node
from streamer.core.backend import Backend, Instance, ModelFile, ModelInfo
from streamer.core.spec import TensorSpec
from tests.rigs.nats import nats_server
from tests.rigs.sshd import sshd

PICTURE = TensorSpec("x", (1, 224, 224, 3), "uint8")
SIMULATED = "benchmarks.transports:Simulated"
FLEET = 8


@dataclass(kw_only=True)
class Simulated(Backend, Instance):
    """Takes 150 KB and gives 1 KB, after a sleep."""

    ms: float = 0

    def describe(self, model):
        return ModelInfo((PICTURE,), (TensorSpec("y", (1, 1000), "uint8"),))

    def load(self, model):
        return self

    def run(self, inputs):
        if self.ms:
            time.sleep(self.ms / 1000)
        return {"y": inputs["x"].reshape(1, -1)[:, :1000].copy()}


def offering(name: str, ms: float) -> str:
    Path(f"{name}.bin").write_text(name)
    Path(f"{name}.toml").write_text(
        f'[devices.chip]\ntype = "{SIMULATED}"\nms = {ms}\n'
        f'[models.m]\npath = "{name}.bin"\ndevice = "chip"\n'
    )
    return f"{name}.toml"


def call_timer(stack: ExitStack, device: dict):
    backend, model = device_node(device, Path()).backend(), ModelFile(Path("instant.bin"))
    stack.callback(backend.close)
    backend.open([model])
    instance, inputs = backend.load(model), {"x": np.ones(PICTURE.shape, "uint8")}

    def median_ms() -> float:
        times = [time.perf_counter()]
        for _ in range(300):
            instance.run(inputs)
            times.append(time.perf_counter())
        return statistics.median(np.diff(times)) * 1000

    return median_ms


def rate(url: str, model: str, frames: int) -> float:
    def pictures():
        for _ in range(frames):
            yield np.ones(PICTURE.shape[1:], "uint8")

    run = Pipeline(
        sources={"in": {"type": pictures, "shape": PICTURE.shape[1:], "dtype": "uint8"}},
        devices={"fleet": {"type": "nats", "url": url}},
        models={"m": {"path": model, "device": "fleet"}},
        flows={"out": {"inputs": ["in"], "stages": [{"type": "infer", "model": "m"}]}},
    ).run()
    return frames / run["elapsed_s"]


def report(folder: Path) -> None:
    os.environ["PYTHONPATH"] = str(ROOT)
    with chdir(folder), nats_server() as server, ExitStack() as stack:
        board = stack.enter_context(sshd(STREAMER_CACHE=folder))
        server.serve(offering("instant", 0))
        far = {"python": sys.executable, "remote": {"type": SIMULATED}}
        devices = {
            "thread": {"type": SIMULATED},
            "process": {"type": SIMULATED, "isolation": "process"},
            "ssh": {"type": "ssh", **far, **board.login},
            "nats": {"type": "nats", "url": server.url},
        }
        times = interleaved({name: call_timer(stack, table) for name, table in devices.items()}, 5)
        for name in ("process", "ssh", "nats"):
            print(f"  ms added by {name}: {spread(times[name] - times['thread'])}")

        server.serve(offering("one", 20))
        server.serve(offering("many", 20), workers=FLEET)
        jobs = {
            "one": lambda: rate(server.url, "one.bin", 150),
            "many": lambda: rate(server.url, "many.bin", 150 * FLEET),
        }
        rates = interleaved(jobs, 3)
        print(f"  a simulated 20 ms accelerator, frames a second: {spread(rates['one'])}")
        print(f"  {FLEET} of them, against one: {spread(rates['many'] / rates['one'])}")
