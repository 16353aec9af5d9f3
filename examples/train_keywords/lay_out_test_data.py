"""Makes the model card's test set for `streamer eval`: python lay_out_test_data.py DATA OUT

words.wav is every validation keyword, shuffled and two seconds apart, and words.txt its Audacity
label track. nothing.txt is the truth for speech that holds no keyword.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile

RATE = 16000
WORDS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"]


def main(data: Path, out: Path) -> None:
    spoken = []
    for word in WORDS:
        sound, _ = soundfile.read(data / f"speech_commands/validation/{word}.flac", dtype="int16")
        spoken += [(word, clip) for clip in sound.reshape(-1, RATE)]
    spoken = [spoken[i] for i in np.random.default_rng(0).permutation(len(spoken))]
    stream = np.zeros((len(spoken) + 1, 2 * RATE), np.int16)
    stream[1:, :RATE] = [clip for _, clip in spoken]
    out.mkdir(parents=True, exist_ok=True)
    soundfile.write(out / "words.wav", stream.ravel(), RATE)
    rows = (f"{2 * i}\t{2 * i + 1}\t{word}\n" for i, (word, _) in enumerate(spoken, 1))
    (out / "words.txt").write_text("".join(rows))
    (out / "nothing.txt").write_text("")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
