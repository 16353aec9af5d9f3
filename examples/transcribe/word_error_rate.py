"""Measures the transcription against a CSV of file names and their text.

python examples/transcribe/word_error_rate.py transcribe.toml transcripts.csv
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import streamer


def edits(heard: list[str], spoken: list[str]) -> int:
    """Words substituted, inserted and left out."""
    row = list(range(len(spoken) + 1))
    for i, word in enumerate(heard, 1):
        above, row = row, [i]
        for j, wanted in enumerate(spoken):
            row.append(min(above[j] + (word != wanted), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def main(pipeline: str, transcripts: str) -> None:
    with Path(transcripts).open(newline="") as file:
        spoken = {row["file"]: row["text"].upper().split() for row in csv.DictReader(file)}
    heard: dict[str, str] = defaultdict(str)

    def note(result: streamer.Result) -> None:
        heard[Path(result.file).name] += result.text or ""

    files = [Path(transcripts).with_name(name) for name in spoken]
    streamer.load(pipeline, inputs=files, set={"sinks.screen.type": note}).run()
    wrong = sum(edits(heard[name].split(), words) for name, words in spoken.items())
    total = sum(map(len, spoken.values()))
    print(f"{wrong} errors in {total} words: {wrong / total:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
