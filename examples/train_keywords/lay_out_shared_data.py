"""Unpacks the built-in model's training data into the folders that train.py reads.

Only training material is copied: the validation clips and the false-alarm test stay behind.
"""

import argparse
import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from corpus import NOISE, OTHER_WORDS, RATE_HZ, SPEECH, Floats

QUIETEST_PEAK = 0.005  # below this, a clip holds only the hiss of a muted microphone


def recordings(data: Path) -> Iterator[tuple[str, Floats]]:
    """Gives each recording, with its place in the training folder."""
    commands = data / "speech_commands"
    for row in _rows(commands / "index.csv"):
        if row["split"] == "train":
            folder = OTHER_WORDS if "unknown" in row["label"] else row["label"]
            start = int(row["clip"]) * RATE_HZ
            clip = _decoded(commands / row["file"])[start : start + int(row["original_samples"])]
            yield f"{folder}/{row['speaker']}--{row['clip']}.wav", clip
    for index in sorted(data.glob("speech/train_negatives*.csv")):
        for row in _rows(index):
            start = int(row["start_sample"])
            speech = _decoded(index.with_suffix(".ogg"))[start : start + int(row["samples"])]
            yield f"{SPEECH}/{row['speaker']}--{row['utterance']}.wav", speech
    for path in sorted(commands.glob("background_noise/*.flac")):
        yield f"{NOISE}/{path.stem}.wav", _decoded(path)


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def _decoded(path: Path) -> Floats:
    # Opus decodes to peaks above 1, which would wrap around as 16-bit samples.
    return np.asarray(np.clip(soundfile.read(path, dtype="float32")[0], -1, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds speech_commands/ and speech/")
    parser.add_argument("folder", type=Path, help="the training folder to write")
    args = parser.parse_args()
    for needed in ("speech_commands/index.csv", "speech/train_negatives.csv"):
        if not (args.data / needed).is_file():
            parser.error(f"{args.data} has no {needed}.")
    for name, samples in recordings(args.data):
        if np.abs(samples).max() > QUIETEST_PEAK:
            path = args.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, samples, RATE_HZ)


if __name__ == "__main__":
    main()
