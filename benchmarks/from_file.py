"""Keywords from five minutes of speech with a 20 ms hop: streamer, the floor, and two loops."""

from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import streamer
from benchmarks.measuring import RATE, ROOT, cpu_and_wall, interleaved, read_speech, running, spread
from benchmarks.peers.keyword_loops import CarefulLoop, interpreter, numpy_loop

HOP = 320
PIPELINE = ROOT / "pipelines/keywords_mlperf.toml"


def report(folder: Path) -> None:
    file, model = folder / "speech.wav", interpreter()
    soundfile.write(file, read_speech(5), RATE)
    samples = soundfile.read(file, dtype="float32")[0]
    changes = {"flows.spot.mfcc.hop_s": HOP / RATE}
    pipeline = streamer.load(PIPELINE, set=changes, inputs=[file], output=folder / "events.jsonl")

    ours = []
    noting = {"type": lambda result: ours.append(result.tensors["Identity"].argmax())}
    changes["sinks.screen"] = noting | {"inputs": ["spot"], "records": "all", "fields": ["tensors"]}
    streamer.load(PIPELINE, set=changes, inputs=[file]).run()

    def bare_invoke() -> None:
        for _ in ours:
            model.invoke()

    def careful_loop() -> list[int | None]:
        return list(map(CarefulLoop(model).feed, samples.reshape(-1, HOP)))[-len(ours) :]

    peers = {"numpy loop": partial(numpy_loop, model, samples, HOP), "careful loop": careful_loop}
    jobs = {name: partial(cpu_and_wall, job) for name, job in peers.items()}
    jobs |= {"invoke": partial(cpu_and_wall, bare_invoke), "streamer": partial(running, pipeline)}
    found = interleaved(jobs, rounds=5)
    cpu, wall = (found["streamer"] / found["invoke"]).T
    print(f"  one invoke, ms: {spread(found['invoke'][:, 0] / len(ours) * 1000)}")
    print(f"  streamer / bare invoke: CPU {spread(cpu)}, wall time {spread(wall)}")
    for name, peer in peers.items():
        cpu, wall = (found[name] / found["streamer"]).T
        same = np.mean(np.equal(ours, peer()))
        print(f"  {name} / streamer: CPU {spread(cpu)}, wall time {spread(wall)}; {same:.2%} agree")
