"""Keywords from ten minutes of speech with a 20 ms hop: streamer, the floor, and a numpy loop."""

from pathlib import Path

import numpy as np
import soundfile
from ai_edge_litert.interpreter import Interpreter

import streamer
from benchmarks.measuring import RATE, ROOT, SHARED, cpu_seconds, interleaved, read_speech, spread
from streamer.stages.audio.recipe import PRESETS, mel_filterbank

HOP = 320
PIPELINE = ROOT / "pipelines/keywords_mlperf.toml"


def interpreter() -> Interpreter:
    loaded = Interpreter(str(SHARED / "models/kws_ref_model.tflite"), num_threads=1)
    loaded.allocate_tensors()
    return loaded


def bare_invoke(model: Interpreter, windows: int) -> None:
    for _ in range(windows):
        model.invoke()


def numpy_loop(model: Interpreter, file: Path) -> list[int]:
    """What most people write: the whole of the MFCC, vectorised, for each window in turn."""
    samples = soundfile.read(file, dtype="float32")[0]
    (given,), (taken,) = model.get_input_details(), model.get_output_details()
    scale, zero = given["quantization"]
    taper, filters = np.hanning(481)[:-1].astype("f4"), mel_filterbank(PRESETS["mlperf"])
    dct = np.cos(np.pi * np.outer(np.arange(40) + 0.5, np.arange(10)) / 40).astype("f4") * 0.05**0.5
    best = []
    for start in range(0, len(samples) - RATE + 1, HOP):
        window = samples[start : start + RATE]
        frames = np.lib.stride_tricks.sliding_window_view(window / (window.max() or 1), 480)[::320]
        features = np.log(np.abs(np.fft.rfft(frames * taper, 512)) @ filters + 1e-6) @ dct
        stored = np.clip(np.rint(features / scale) + zero, -128, 127).astype("i1")
        model.set_tensor(given["index"], stored.reshape(given["shape"]))
        model.invoke()
        best.append(int(model.get_tensor(taken["index"]).argmax()))
    return best


def report(folder: Path) -> None:
    file, model = folder / "speech.wav", interpreter()
    soundfile.write(file, read_speech(10), RATE)
    changes = {"flows.spot.mfcc.hop_s": HOP / RATE}
    pipeline = streamer.load(PIPELINE, set=changes, inputs=[file], output=folder / "events.jsonl")

    ours, theirs = [], numpy_loop(model, file)
    noting = {"type": lambda result: ours.append(result.tensors["Identity"].argmax())}
    changes["sinks.screen"] = noting | {"inputs": ["spot"], "records": "all", "fields": ["tensors"]}
    streamer.load(PIPELINE, set=changes, inputs=[file]).run()
    print(
        f"same top class as the numpy loop: {np.mean(np.equal(ours, theirs)):.2%} of {len(theirs)}"
    )

    cpu = interleaved(
        {
            "invoke": lambda: cpu_seconds(lambda: bare_invoke(model, len(theirs))),
            "streamer": lambda: cpu_seconds(pipeline.run),
            "numpy": lambda: cpu_seconds(lambda: numpy_loop(model, file)),
        },
        rounds=3,
    )
    for name, seconds in cpu.items():
        print(f"CPU seconds, {name}: {spread(seconds)}")
    print(f"streamer / bare invoke: {spread(cpu['streamer'] / cpu['invoke'])}")
    print(f"numpy loop / streamer: {spread(cpu['numpy'] / cpu['streamer'])}")
    print(f"numpy loop / bare invoke: {spread(cpu['numpy'] / cpu['invoke'])}")
