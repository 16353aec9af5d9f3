"""Where things are, and sound of our own making."""

import csv
import hashlib
import os
import tomllib
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parents[2]
SHARED = (ROOT / os.environ.get("STREAMER_TEST_DATA", "../shared")).resolve()
RATE = 16000


def tone(hz, seconds=1.0, rate=RATE, level=0.5):
    return (level * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype("f4")


def silence(seconds=1.0):
    return np.zeros(round(seconds * RATE), "f4")


def noise(seconds=1.0, seed=0, level=0.1):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE)).astype("f4")


def write_sound(path, *parts, rate=RATE, subtype=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(parts), rate, subtype)
    return path


def low_then_high(path="tones.wav"):
    """What the tone model hears as "low", and then as "high"."""
    return write_sound(path, silence(1), tone(300, 1.2), silence(1.5), tone(3000, 1.2), silence(1))


def loudest_hz(samples, rate=RATE):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def rms(samples):
    return float(np.sqrt(np.mean(np.square(samples))))


def clips(word):
    """The validation clips of one word, [clips, 16000]."""
    path = SHARED / "data/speech_commands/validation" / f"{word}.flac"
    return soundfile.read(path, dtype="float32")[0].reshape(-1, RATE)


def official_validation():
    """For each label, the numbers of the clips whose speakers are in the data set's own split."""
    chosen = {}
    with (SHARED / "data/speech_commands/index.csv").open() as file:
        for row in csv.DictReader(file):
            bucket = int(hashlib.sha1(row["speaker"].encode()).hexdigest(), 16) % 2**27
            if row["split"] == "validation" and bucket * 100 / (2**27 - 1) < 10:
                chosen.setdefault(row["label"], []).append(int(row["clip"]))
    return chosen


def shuffled_keywords(words, seed=0, apart_s=2):
    """Every validation clip of these words in one stream, and the word and start of each."""
    spoken = [(word, clip) for word in words for clip in clips(word)]
    order = np.random.default_rng(seed).permutation(len(spoken))
    stream = np.zeros((len(spoken) + 1, apart_s * RATE), "f4")
    stream[1:, :RATE] = [spoken[i][1] for i in order]
    return stream.ravel(), [(spoken[i][0], (place + 1) * apart_s) for place, i in enumerate(order)]


def stages_of(pipeline_file, flow):
    return tomllib.loads(Path(pipeline_file).read_text("utf-8"))["flows"][flow]["stages"]
