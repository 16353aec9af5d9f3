"""The command's memory with eight live 720p streams on one model, far past what it can run."""

import json
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.footprint import COMMAND
from benchmarks.measuring import ROOT
from benchmarks.video import repeated

SECONDS, STREAMS = 60, [f"camera_{number}" for number in range(8)]


def report(folder: Path) -> None:
    repeated("720p", file := folder / "720p.mp4", SECONDS)
    source = f"{{ type = 'video_file', path = '{file}', realtime = true }}"
    settings = [f"--set=sources.{name}={source}" for name in STREAMS]
    settings += [f"--set=flows.find.inputs={json.dumps(STREAMS)}"]
    options = [
        "--output",
        folder / "out.jsonl",
        "--duration",
        str(SECONDS),
        "--stats",
        folder / "stats.json",
    ]
    command = [*COMMAND, "run", ROOT / "pipelines/detect.toml", *settings, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        samples = []
        for _ in range(6):
            time.sleep(SECONDS / 6 - 0.1)
            samples.append(round(psutil.Process(process.pid).memory_info().rss / 1e6))
    flows = json.loads((folder / "stats.json").read_text())["flows"]
    print(f"MB, every {SECONDS // 6} s: {samples}")
    print(f"frames run for each stream: {[flow['moments'] for flow in flows]}")
    print(
        f"worst 95th percentile of a frame's age: {max(f['latency']['p95_s'] for f in flows):.2f} s"
    )
