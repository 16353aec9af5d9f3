"""Adds synthetic clips to a training folder: its words, and a list of words to reject.

Both kinds come from the same voices, or the model would learn to tell them apart by voice.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile

from corpus import OTHER_WORDS, RATE_HZ
from voices import Voice

VOICES = ("en_US-john-medium", "en_GB-cori-high")
TAKES_OF_EACH_WORD = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has a sub-folder, maybe empty, for each word")
    parser.add_argument(
        "--reject",
        type=Path,
        default=Path(__file__).with_name("other_words.txt"),
        help="a text file of words that must not fire (default: other_words.txt)",
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    words = sorted(path.name for path in args.folder.glob("[!_.]*") if path.is_dir())
    if not words:
        parser.error(f"{args.folder} has no words. Add a folder for each, such as yes/.")
    if not args.reject.is_file():
        parser.error(f"{args.reject} is not a file.")
    spoken = {word: word.replace("_", " ").lower() for word in words}
    others = args.reject.read_text(encoding="utf-8").lower().split()
    script = [(word, text) for word, text in spoken.items() for _ in range(TAKES_OF_EACH_WORD)]
    script += [(OTHER_WORDS, text) for text in others if text not in spoken.values()]

    (args.folder / OTHER_WORDS).mkdir(exist_ok=True)
    rng = np.random.default_rng(args.seed)
    for name in VOICES:
        voice = Voice(name, args.seed)
        for take, (folder, text) in enumerate(script):
            samples = voice.say(text, slowness=rng.uniform(0.9, 1.4))
            soundfile.write(args.folder / folder / f"{name}--{take}.wav", samples, RATE_HZ)
        print(f"{name}: {len(script)} clips")


if __name__ == "__main__":
    main()
