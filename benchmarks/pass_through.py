"""Five stages that do nothing: streamer, and GStreamer with six queues."""

import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np

import streamer
from benchmarks.measuring import cpu_seconds, interleaved, spread

ITEMS = 200_000


class WholeBatches:
    batched = True

    def process(self, batch):
        return batch


def gstreamer_cpu_s(items: int) -> float:
    stages = " ! identity silent=true ! ".join(["queue silent=true"] * 6)
    graph = (
        f"fakesrc num-buffers={items} sizetype=fixed sizemax=16 ! {stages} ! fakesink sync=false"
    )
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["gst-launch-1.0", "-q", *graph.split()], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def report(folder: Path) -> None:
    np.save(file := folder / "items.npy", np.zeros((ITEMS, 4), "f4"))

    def through(stage: object) -> float:
        pipeline = streamer.Pipeline(
            sources={"in": {"type": "tensor_file", "path": file}},
            flows={"out": {"inputs": ["in"], "stages": [stage] * 5}},
        )
        return cpu_seconds(pipeline.run)

    jobs = {
        "streamer, plain functions": lambda: through(lambda packet: packet),
        "streamer, stages that take batches": lambda: through(WholeBatches),
    }
    if shutil.which("gst-launch-1.0"):
        jobs["GStreamer"] = lambda: gstreamer_cpu_s(ITEMS + 1) - gstreamer_cpu_s(1)
    else:
        print("  GStreamer is left out. Install gstreamer1.0-tools.")
    for name, seconds in interleaved(jobs, 5).items():
        print(f"  {name}: {spread(seconds / ITEMS * 1e6)} CPU microseconds an item")
