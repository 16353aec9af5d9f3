"""The events of the `people` pipeline on a video of six visits, at full speed and in real time."""

from pathlib import Path

import streamer
from benchmarks.measuring import ROOT, SHARED


def events(realtime: bool) -> list[tuple[float, str]]:
    found = []
    changes = {
        "sources.camera.realtime": realtime,
        "sinks.screen.type": lambda result: found.append((result.t, result.event.kind)),
    }
    video = SHARED / "data/video/one-by-one-person-detection.mp4"
    streamer.load(ROOT / "pipelines/people.toml", set=changes, inputs=[video]).run()
    return found


def report(folder: Path) -> None:
    fast, paced = events(realtime=False), events(realtime=True)
    print(f"arrivals at {[t for t, kind in fast if kind == 'start']}")
    print(f"the same starts and ends in real time: {fast == paced}")
