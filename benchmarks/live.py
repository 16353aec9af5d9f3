"""Keywords from a real PulseAudio microphone with a 100 ms hop: CPU and latency."""

import os
import time
from pathlib import Path
from unittest.mock import patch

import anyio
import numpy as np
import psutil
import soundfile

import streamer
from benchmarks.from_file import PIPELINE
from benchmarks.measuring import RATE, read_speech
from tests.support.servers import PulseAudio, pulseaudio

SECONDS = 30


def report(folder: Path) -> None:
    soundfile.write(folder / "live.wav", read_speech(SECONDS / 60), RATE)
    with pulseaudio() as server, patch.dict(os.environ, server.environment):
        for records in ("events", "all"):  # the first is as shipped; the second times every window
            anyio.run(_listen, server, folder / "live.wav", records)


async def _listen(server: PulseAudio, file: Path, records: str) -> None:
    delays = []
    # A result's time is that of its last block's arrival.
    sink = {"type": lambda result: delays.append(time.time() - result.time.timestamp())}
    changes = {"sinks.screen": sink | {"inputs": ["spot"], "records": records}}
    async with streamer.load(PIPELINE, set=changes).start() as run:
        while not run.statistics()["flows"][0]["moments"]:  # start-up ends with the first window
            await anyio.sleep(0.1)
        (capture,) = (p for p in psutil.Process().children() if p.pid != server.process.pid)

        def clocks() -> np.ndarray:
            return np.array([time.monotonic(), time.process_time(), sum(capture.cpu_times()[:2])])

        before = clocks()
        await anyio.to_thread.run_sync(server.play, file)
        wall, own, captured = clocks() - before
        memory = capture.memory_info().rss
    print(f'with records = "{records}" at the sink:')
    print(f"share of a core: {(own + captured) / wall:.2%}, of which capture {captured / wall:.2%}")
    if records != "all":
        return
    median, high = np.percentile(delays, [50, 95]) * 1000
    print(f"block to sink, of {len(delays)}: median {median:.2f} ms, 95th percentile {high:.2f} ms")
    print(f"the capture process takes {memory / 1e6:.0f} MB")
