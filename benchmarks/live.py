"""Keywords from a real PulseAudio microphone: streamer and a careful loop, side by side."""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import anyio
import psutil
import soundfile

import streamer
from benchmarks.from_file import PIPELINE
from benchmarks.measuring import RATE, ROOT, cpu_so_far, interleaved, read_speech, spread
from tests.support.servers import PulseAudio, pulseaudio

SECONDS, SETTLE_S = 8, 2.5


def core_share(server: PulseAudio, file: Path, pids: list[int]) -> float:
    """While the file plays."""
    cpu, wall = cpu_so_far(*pids), time.monotonic()
    server.play(file)
    return (cpu_so_far(*pids) - cpu) / (time.monotonic() - wall)


def by_hand(server: PulseAudio, file: Path, hop_s: float) -> tuple[float, float]:
    command = [sys.executable, "-m", "benchmarks.peers.keyword_loops", str(round(hop_s * RATE))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as loop:
        time.sleep(SETTLE_S)
        return core_share(server, file, [loop.pid]), float(loop.communicate()[0])


async def by_streamer(server: PulseAudio, file: Path, hop_s: float) -> tuple[float, float]:
    changes = {"flows.spot.mfcc.hop_s": hop_s, "sinks.screen.type": lambda result: None}
    async with streamer.load(PIPELINE, set=changes).start() as run:
        await anyio.sleep(SETTLE_S)
        pids = [os.getpid(), *(p.pid for p in psutil.Process().children())]
        pids.remove(server.process.pid)
        share = await anyio.to_thread.run_sync(core_share, server, file, pids)
        return share, run.statistics()["flows"][0]["latency"]["p95_s"]


def report(folder: Path) -> None:
    soundfile.write(file := folder / "live.wav", read_speech(SECONDS / 60), RATE)
    with pulseaudio() as server, patch.dict(os.environ, server.environment):
        for hop_s in (0.02, 0.1):
            jobs = {
                "streamer": lambda hop_s=hop_s: anyio.run(by_streamer, server, file, hop_s),
                "the loop": lambda hop_s=hop_s: by_hand(server, file, hop_s),
            }
            found = interleaved(jobs, 3)
            ratio = found["streamer"][:, 0] / found["the loop"][:, 0]
            print(f"  a {hop_s * 1000:g} ms hop: CPU / the loop's {spread(ratio)}")
            for name, figures in found.items():
                share, delay_ms = spread(figures[:, 0] * 100), spread(figures[:, 1] * 1000)
                print(f"    {name}: {share} % of a core; 95% of results within {delay_ms} ms")
