"""Times several ways of doing one job, interleaved, so that the machine's moods hit them alike."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import anyio
import numpy as np
import soundfile
from numpy.typing import ArrayLike

import streamer

ROOT = Path(__file__).resolve().parent.parent
SHARED = (ROOT / os.environ.get("STREAMER_TEST_DATA", "../shared")).resolve()
RATE = 16000


def cpu_seconds(work: Callable[[], object]) -> float:
    return cpu_and_wall(work)[0]


def cpu_so_far(*pids: int) -> float:
    """The scheduler's own count, on Linux. The usual clock is too coarse for a light run."""
    threads = (stat for pid in pids for stat in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9


def cpu_and_wall(work: Callable[[], object]) -> tuple[float, float]:
    began = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - began[0], time.perf_counter() - began[1]


def running(pipeline: streamer.Pipeline) -> tuple[float, float]:
    """CPU and wall seconds of a run, from when its models are loaded."""

    async def timed() -> tuple[float, float]:
        async with pipeline.start() as run:
            began = time.process_time(), time.perf_counter()
            await run.wait()
            return time.process_time() - began[0], time.perf_counter() - began[1]

    return anyio.run(timed)


def interleaved(jobs: Mapping[str, Callable[[], ArrayLike]], rounds: int) -> dict[str, np.ndarray]:
    """Each job returns its own figure, or figures. The result has them for each round."""
    figures = [[job() for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, np.array(figures).swapaxes(0, 1), strict=True))


def spread(figures: np.ndarray) -> str:
    return f"{statistics.median(figures):.2f} ({figures.min():.2f} to {figures.max():.2f})"


def read_speech(minutes: float) -> np.ndarray:
    path = SHARED / "data/speech/false_alarm_test.ogg"
    return np.clip(soundfile.read(path, round(minutes * 60 * RATE), dtype="float32")[0], -1, 1)
