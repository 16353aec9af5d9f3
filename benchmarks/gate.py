"""The built-in keyword pipeline on a recording that is 90% quiet, with and without `gate`."""

from pathlib import Path

import soundfile

import streamer
from benchmarks.measuring import RATE, ROOT, interleaved, running, spread
from tests.support.data import noise, shuffled_keywords, stages_of

PIPELINE = ROOT / "pipelines/keywords.toml"


def report(folder: Path) -> None:
    stream, _ = shuffled_keywords(["on", "off", "yes"], apart_s=10)
    file, stages = folder / "quiet.wav", stages_of(PIPELINE, "spot")
    soundfile.write(file, stream + noise(len(stream) / RATE, level=3e-4), RATE)
    pipelines = {
        name: streamer.load(
            PIPELINE,
            set={"flows.spot.stages": given},
            inputs=[file],
            output=folder / f"{name}.jsonl",
        )
        for name, given in {"plain": stages, "gated": [{"type": "gate"}, *stages]}.items()
    }
    cpu = interleaved({name: lambda p=p: running(p)[0] for name, p in pipelines.items()}, 5)
    plain, gated = ((folder / f"{name}.jsonl").read_text().splitlines() for name in pipelines)
    print(
        f"{len(plain)} events without it, {len(gated)} with it; identical records: {plain == gated}"
    )
    print(f"CPU, gated / plain: {spread(cpu['gated'] / cpu['plain'])}")
