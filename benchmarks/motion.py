"""Alerts from a video of visits with long still stretches, with and without `motion`."""

from pathlib import Path

import av

import streamer
from benchmarks.measuring import ROOT, SHARED, interleaved, running, spread
from tests.support.data import stages_of

PIPELINE = ROOT / "pipelines/motion.toml"
FPS, VISITS_S, STILL_S = 10, 44, 50


def with_still_stretches(path: Path) -> None:
    """The video's first two visits, with its empty room held before and after them."""
    with av.open(SHARED / "data/video/one-by-one-person-detection.mp4") as source:
        frames = [frame for frame in source.decode(video=0) if frame.time < VISITS_S]
    still = frames[:1] * STILL_S * FPS
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", FPS, {"preset": "veryfast"})
        stream.width, stream.height = frames[0].width, frames[0].height
        for frame in still + frames + still:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")))
        out.mux(stream.encode())


def report(folder: Path) -> None:
    with_still_stretches(file := folder / "still.mp4")
    stages, alerts = stages_of(PIPELINE, "people"), {}

    def run(name: str, stages: list) -> float:
        found = alerts[name] = []
        note = {"sinks.screen.type": lambda result: found.append((result.event.kind, result.t))}
        changes = {"flows.people.stages": stages, **note}
        return running(streamer.load(PIPELINE, set=changes, inputs=[file]))[0]

    cpu = interleaved({"on": lambda: run("on", stages), "off": lambda: run("off", stages[1:])}, 2)
    same = alerts["on"] == alerts["off"]
    print(f"  {len(alerts['off'])} alerts without it; the same with it: {same}")
    print(f"  CPU, with / without: {spread(cpu['on'] / cpu['off'])}")
