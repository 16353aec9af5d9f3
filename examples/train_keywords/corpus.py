"""Reads a training folder, and sets some of its speakers aside to measure the model on."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

Floats = NDArray[np.float32]

RATE_HZ = 16000
SILENCE, UNKNOWN, FIRST_WORD = 0, 1, 2
OTHER_WORDS, SPEECH, NOISE = "_unknown_", "_speech_", "_noise_"
SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff")
HELD_OUT_PERCENT = 8
LONGEST_WORD_S = 0.7  # leaves room for a word to lie whole in three windows, 0.1 s apart


class CorpusError(Exception):
    """The training folder cannot be used. The message says what to change."""


@dataclass(frozen=True)
class Clip:
    """A recording of one word, which lies from sample `start` to `end`."""

    samples: Floats
    start: int
    middle: int
    end: int


@dataclass(frozen=True)
class Corpus:
    words: dict[str, list[Clip]]
    other_words: list[Clip]
    speech: list[Floats]
    noise: list[Floats]

    @property
    def labels(self) -> list[str]:
        return ["_silence_", "_unknown_", *self.words]


def load_corpus(root: Path, words: list[str] | None = None) -> tuple[Corpus, Corpus]:
    """Gives the part to train on and the held-out part. They share only their noise."""
    if not root.is_dir():
        raise CorpusError(f"{root} is not a folder.")
    words = words or sorted(p.name for p in root.glob("[!_.]*") if p.is_dir())
    if not words:
        raise CorpusError(f"{root} has no words. Add a folder of clips for each, such as yes/.")
    if len(set(words)) < len(words) or any(word.startswith("_") for word in words):
        raise CorpusError("Name each word once, and none that starts with an underscore.")
    clips = {word: _split(_files(root / word, f'clips of "{word}"')) for word in words}
    speech = _split(_files(root / SPEECH, "continuous speech without your words"))
    others = _split(_files(root / OTHER_WORDS))
    noise = [_read(path) for path in _files(root / NOISE)]
    training, held_out = (
        Corpus(
            words={word: [locate_word(_read(p)) for p in clips[word][part]] for word in words},
            other_words=[locate_word(_read(path)) for path in others[part]],
            speech=[_read(path) for path in speech[part]],
            noise=noise,
        )
        for part in (0, 1)
    )
    return training, held_out


def locate_word(samples: Floats) -> Clip:
    """Finds the loudest stretch of sound, and keeps up to half a second on each side of it."""
    step = RATE_HZ // 100
    samples = np.pad(samples, (0, -len(samples) % step))
    # Pre-emphasis lifts weak consonants above rumble.
    level = (samples - 0.9 * np.roll(samples, 1)).reshape(-1, step).std(axis=1)
    peak = int(np.convolve(level, np.hanning(15))[7:-7].argmax())
    loud = np.flatnonzero(
        level >= min(0.025 * level.max() + 1.3 * np.quantile(level, 0.2), level.max())
    )
    # The closure before the last consonant of "stop" or "left" is a pause within the word.
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > 12) + 1)
    run = min(runs, key=lambda frames: np.abs(frames - peak).min())
    first, last = int(run[0]), int(run[-1])
    while (last + 1 - first) * step > LONGEST_WORD_S * RATE_HZ:
        if level[first:peak][:10].sum() < level[peak:last][-10:].sum() and first < peak:
            first += 1
        else:
            last -= 1
    weight = np.sqrt(level[first : last + 1]).cumsum()
    middle = first + int(np.searchsorted(weight, weight[-1] / 2))
    cut = max(first - 50, 0)
    kept = samples[cut * step : (last + 51) * step].copy()
    return Clip(kept, (first - cut) * step, (middle - cut) * step, (last + 1 - cut) * step)


def _files(folder: Path, required: str | None = None) -> list[Path]:
    paths = sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in SUFFIXES)
    if required and not paths:
        problem = "has no sound files" if folder.is_dir() else "is missing"
        raise CorpusError(f"{folder} {problem}. Put {required} there ({', '.join(SUFFIXES)}).")
    return paths


def _split(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Splits by speaker, so that a voice is on the same side in every folder."""
    parts: tuple[list[Path], list[Path]] = ([], [])
    for path in paths:
        speaker = path.stem.partition("--")[0]
        lot = int(hashlib.sha256(speaker.encode()).hexdigest(), 16) % 100
        parts[lot < HELD_OUT_PERCENT].append(path)
    return parts if len(parts[0]) > len(parts[1]) else (paths, [])


def _read(path: Path) -> Floats:
    try:
        channels, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise CorpusError(f"Cannot read {path}: {error.error_string} Remove it.") from error
    samples = channels.mean(axis=1)
    if len(samples) < rate_hz / 10 or not np.isfinite(samples).all() or not np.ptp(samples):
        raise CorpusError(f"{path} is silent, damaged or shorter than 0.1 s. Remove it.")
    if rate_hz != RATE_HZ:
        samples = soxr.resample(samples, rate_hz, RATE_HZ)
    return np.asarray(np.clip(samples, -1, 1), np.float32)
