"""Makes the bundled recording: keywords between other words, in a synthetic voice."""

import argparse
from pathlib import Path

import numpy as np
import soundfile

from corpus import RATE_HZ
from voices import Voice

VOICE = "en_US-ljspeech-medium"  # not one of the voices that the model is trained on
WORDS = ("Hello", "Yes", "Window", "Left", "Right", "Seven", "Up", "Down", "Music", "Stop")
SPACING_S = 1.35


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a .flac, .ogg or .wav file")
    parser.add_argument("--seed", type=int, default=1, help="picks the take; some are slurred")
    args = parser.parse_args()
    voice = Voice(VOICE, args.seed)
    recording = np.zeros(round((len(WORDS) * SPACING_S + 0.5) * RATE_HZ), np.float32)
    for index, word in enumerate(WORDS):
        samples = voice.say(word, slowness=1.1)
        start = round((0.5 + index * SPACING_S) * RATE_HZ)
        recording[start : start + len(samples)] += samples
        print(f"{start / RATE_HZ:5.2f} to {(start + len(samples)) / RATE_HZ:5.2f} s  {word}")
    soundfile.write(args.output, recording, RATE_HZ)


if __name__ == "__main__":
    main()
