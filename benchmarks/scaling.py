"""Whether CPU grows in step with the length of the input, and with the number of streams."""

from pathlib import Path

import soundfile

from benchmarks.measuring import RATE, cpu_seconds, interleaved, read_speech, spread
from benchmarks.streams import many


def report(folder: Path) -> None:
    for minutes in (0.5, 2, 20):
        soundfile.write(folder / f"{minutes}.wav", read_speech(minutes), RATE)
    for what, usual, tenfold in [
        ("20 minutes / 2", many(folder / "2.wav", 1), many(folder / "20.wav", 1)),
        ("80 streams / 8", many(folder / "0.5.wav", 8), many(folder / "0.5.wav", 80)),
    ]:
        jobs = {"usual": usual.run, "tenfold": tenfold.run}
        cpu = interleaved({key: lambda job=job: cpu_seconds(job) for key, job in jobs.items()}, 3)
        print(f"  CPU for {what}: {spread(cpu['tenfold'] / cpu['usual'])}")
