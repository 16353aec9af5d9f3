"""The command's peak memory for a short and a long file, and how soon it answers."""

import compileall
import subprocess
import sys
import time
from pathlib import Path

import soundfile

from benchmarks.from_file import PIPELINE
from benchmarks.measuring import RATE, ROOT, interleaved, read_speech, spread

COMMAND = [sys.executable, "-m", "streamer"]
# A child's peak counts its parent's memory at the fork, so a small process starts it.
PEAK_KB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def report(folder: Path) -> None:
    compileall.compile_dir(ROOT / "streamer", quiet=1)  # as installing it does
    speech, file = read_speech(10), folder / "long.wav"
    for repeats in (1, 10):
        with soundfile.SoundFile(file, "w", RATE, 1) as sound:
            for _ in range(repeats):
                sound.write(speech)
        arguments = ["run", PIPELINE, "--input", file, "--output", folder / "events.jsonl"]
        command = [*COMMAND, *arguments, "--set", "flows.spot.mfcc.hop_s=0.02"]
        peak_kb = int(subprocess.check_output([sys.executable, "-c", PEAK_KB, *command]))
        print(f"peak memory for {10 * repeats} minutes: {peak_kb * 1024 / 1e6:.0f} MB")
    seconds, megabytes = interleaved({"first": _first_result}, 9)["first"].T
    print(
        f"the built-in pipeline's first result, seconds: {spread(seconds)}; MB: {spread(megabytes)}"
    )
    print(f"--help, seconds: {spread(interleaved({'help': _help_seconds}, 9)['help'])}")


def _first_result() -> tuple[float, float]:
    command = [*COMMAND, "run", ROOT / "pipelines/keywords.toml"]
    began, quiet = time.perf_counter(), {"stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **quiet) as run:
        run.stdout.readline()
        seconds = time.perf_counter() - began
        run.stdout.read()
    said = subprocess.check_output([sys.executable, "-c", PEAK_KB, *command], **quiet)
    return seconds, int(said.split()[-1]) * 1024 / 1e6


def _help_seconds() -> float:
    began = time.perf_counter()
    subprocess.run([*COMMAND, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began
