"""MLPerf's keyword model by hand. Run with a hop in samples, it listens until its input closes."""

import queue
import sys
import threading
import time
from collections.abc import Callable

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.measuring import RATE, SHARED
from streamer.stages.audio.recipe import PRESETS, mel_filterbank

FRAME, STEP, FRAMES = 480, 320, 49
TAPER, FILTERS = np.hanning(FRAME + 1)[:-1].astype("f4"), mel_filterbank(PRESETS["mlperf"])
DCT = np.cos(np.pi * np.outer(np.arange(40) + 0.5, np.arange(10)) / 40).astype("f4") * 0.05**0.5


def interpreter() -> Interpreter:
    loaded = Interpreter(str(SHARED / "models/kws_ref_model.tflite"), num_threads=1)
    loaded.allocate_tensors()
    return loaded


def classifier(model: Interpreter) -> Callable[[np.ndarray], int]:
    """From a window's mel energies to its best class."""
    (given,), (taken,) = model.get_input_details(), model.get_output_details()
    scale, zero = given["quantization"]

    def best(mel: np.ndarray) -> int:
        stored = np.clip(np.rint(np.log(mel + 1e-6) @ DCT / scale) + zero, -128, 127).astype("i1")
        model.set_tensor(given["index"], stored.reshape(1, FRAMES, 10, 1))
        model.invoke()
        return int(model.get_tensor(taken["index"]).argmax())

    return best


def mel_of(samples: np.ndarray) -> np.ndarray:
    return np.abs(np.fft.rfft(sliding_window_view(samples, FRAME)[::STEP] * TAPER, 512)) @ FILTERS


def numpy_loop(model: Interpreter, samples: np.ndarray, hop: int) -> list[int]:
    """What most people write: the whole of the MFCC, vectorised, for each window in turn."""
    best, windows = classifier(model), sliding_window_view(samples, RATE)[::hop]
    return [best(mel_of(window / (abs(window.max()) or 1))) for window in windows]


class CarefulLoop:
    """Takes a hop of samples at a time, and computes each frame once."""

    def __init__(self, model: Interpreter) -> None:
        self._best, self._seen = classifier(model), 0
        self._window, self._mel = np.zeros(RATE, "f4"), np.zeros((FRAMES, 40), "f4")

    def feed(self, block: np.ndarray) -> int | None:
        new, self._seen = len(block) // STEP, self._seen + len(block)
        self._window = np.concatenate([self._window[len(block) :], block])
        fresh = mel_of(self._window[(FRAMES - new) * STEP : (FRAMES - 1) * STEP + FRAME])
        self._mel = np.concatenate([self._mel[new:], fresh])
        if self._seen < RATE:
            return None
        return self._best(self._mel / (abs(self._window.max()) or 1))


def listen(hop: int) -> None:
    """The callback hands each block to one worker thread. Prints each result's delay at the end."""
    import sounddevice

    blocks, loop, delays = queue.SimpleQueue(), CarefulLoop(interpreter()), []

    def work() -> None:
        while True:
            arrived, block = blocks.get()
            if loop.feed(np.frombuffer(block, "f4")) is not None:
                delays.append(time.perf_counter() - arrived)

    def heard(samples, *_) -> None:
        blocks.put((time.perf_counter(), bytes(samples)))

    threading.Thread(target=work, daemon=True).start()
    with sounddevice.RawInputStream(RATE, hop, channels=1, dtype="float32", callback=heard):
        sys.stdin.read()
    print(np.percentile(delays, 95))


if __name__ == "__main__":
    listen(int(sys.argv[1]))
