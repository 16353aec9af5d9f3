"""Many live streams of sound on one model, with a 100 ms hop."""

import time
from pathlib import Path

import soundfile

import streamer
from benchmarks.from_file import PIPELINE
from benchmarks.measuring import RATE, read_speech

SECONDS = 20


def many(file: Path, count: int, **options: object) -> streamer.Pipeline:
    source = {"type": "audio_file", "path": str(file), **options}
    changes = {f"sources.s{number}": source for number in range(count)}
    changes["flows.spot.inputs"] = [f"s{number}" for number in range(count)]
    return streamer.load(PIPELINE, set=changes | {"sinks.screen.type": lambda result: None})


def report(folder: Path) -> None:
    soundfile.write(file := folder / "speech.wav", read_speech(SECONDS / 60), RATE)
    for count in (20, 200):
        pipeline, began = many(file, count, realtime=True), time.process_time()
        run = pipeline.run()
        cores = (time.process_time() - began) / run["elapsed_s"]
        dropped = sum(queue["dropped"] for queue in run["queues"])
        late_s = max(flow["latency"]["p95_s"] for flow in run["flows"])
        print(
            f"  {count} streams: {dropped} dropped, {cores:.2f} cores, in {run['elapsed_s']:.1f} s "
            f"of {SECONDS}; the worst stream has 95% of its results within {late_s * 1000:.0f} ms"
        )
