"""Turns clips into what a listening model hears: continuous sound, with a label for each window.

A model trained on centred clips never meets half a word, two words at once or running speech,
and fires on all three. Here every position of the window over a scene is an example.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import acoustics
from acoustics import amplitude, rms
from corpus import FIRST_WORD, RATE_HZ, SILENCE, UNKNOWN, Clip, Corpus, Floats
from features import FRAME, STEP, WINDOW_FRAMES, mfcc_frames

Integers = NDArray[np.int64]

UNLABELLED = -1  # most of a word but not all of it: neither answer would be wrong
CUT_OFF = -2  # too little of a word to count: trained as UNKNOWN
RUNNING = -3  # running speech: trained as UNKNOWN
SCENE = 10 * WINDOW_FRAMES * STEP + FRAME - STEP  # samples, nearly ten seconds
SCENES_AT_ONCE = 50  # starting the mfcc stage costs more than one scene's features
# Sound that must follow a word before it counts: "no" may yet become "nobody".
AFTER_WORD = int(0.07 * RATE_HZ)
# This much of a drawn-out word counts as all of it, or too few windows would hold it.
ENOUGH = int(0.55 * RATE_HZ)


@dataclass(frozen=True)
class Utterance:
    """What is said in a scene, and at which samples."""

    label: int
    start: float
    middle: float
    end: float


@dataclass(frozen=True)
class Scenes:
    """The frames of many scenes, end to end, and the label of the window that starts at each."""

    frames: Floats
    labels: Integers

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        frames = np.concatenate([part.frames for part in parts])
        return cls(frames, np.concatenate([part.labels for part in parts]))

    def windows(self, starts: Integers) -> Floats:
        return self.frames.take(starts[:, None] + np.arange(WINDOW_FRAMES), axis=0)


def make_scenes(corpus: Corpus, count: int, rng: Generator) -> Scenes:
    scenes = []
    for first in range(0, count, SCENES_AT_ONCE):
        made = [_scene(corpus, index, rng) for index in range(count)[first:][:SCENES_AT_ONCE]]
        sounds = np.stack([acoustics.digitize(sound, rng) for sound, _ in made])
        for frames, (_, said) in zip(mfcc_frames(sounds), made, strict=True):
            heard = acoustics.colour(frames, rng)
            # Skipping or repeating frames changes the tempo and leaves the pitch.
            kept = np.arange(0, len(heard) - 1, rng.uniform(0.87, 1.15)).round().astype(np.int64)
            scenes.append(Scenes(heard[kept], _label_windows(kept * STEP, said)))
    return Scenes.joined(scenes)


def _scene(corpus: Corpus, index: int, rng: Generator) -> tuple[Floats, list[Utterance]]:
    """Of every twenty scenes, one is noise alone, five are speech and the rest are words."""
    if index % 20 == 0:
        return _noise(corpus, rng) * amplitude(rng.uniform(-90, 0)), []
    if index % 20 <= 5:
        sound = _speech(corpus, rng)
        if rng.random() < 0.5:
            sound = _with_pauses(sound, rng)
        return _in_a_room(sound, corpus, rng), [Utterance(RUNNING, 0, SCENE / 2, SCENE)]
    plain = rng.random() < 0.25
    sound, said = _words(corpus, plain, rng)
    return sound * _level(rng) if plain else _in_a_room(sound, corpus, rng), said


def _label_windows(frame_starts: Integers, said: list[Utterance]) -> Integers:
    starts, ends = frame_starts[: 1 - WINDOW_FRAMES], frame_starts[WINDOW_FRAMES - 1 :] + FRAME
    labels = np.full(len(starts), SILENCE)
    for utterance in said:
        labels[(starts < utterance.end) & (ends > utterance.start)] = min(utterance.label, UNKNOWN)
    keywords_inside = np.zeros(len(starts), np.int64)
    for word in (utterance for utterance in said if utterance.label >= FIRST_WORD):
        overlapping = (starts < word.end) & (ends > word.start)
        labels[overlapping & (labels == UNKNOWN)] = CUT_OFF
        inside = (starts < word.middle) & (ends > (word.middle + word.end) / 2)
        labels[inside] = UNLABELLED
        labels[(starts <= word.start) & (ends >= word.end + AFTER_WORD)] = word.label
        keywords_inside += inside
    labels[keywords_inside > 1] = UNLABELLED
    return np.pad(labels, (0, WINDOW_FRAMES - 1), constant_values=UNLABELLED)


def _words(corpus: Corpus, plain: bool, rng: Generator) -> tuple[Floats, list[Utterance]]:
    """Keywords and other words, some alone and some on each other's heels.

    In a `plain` scene the clips keep their own background, and lie further apart.
    """
    sound = np.zeros(SCENE, np.float32)
    said = []
    start = int(rng.uniform(0.6, 1) * RATE_HZ)
    while start < SCENE - 1.2 * RATE_HZ:
        label, clip = _pick_word(corpus, rng)
        if rng.random() < 0.15:
            clip = _truncated(clip, rng)
        speed = rng.uniform(0.87, 1.15)
        lead, samples = clip.start, clip.samples
        if not plain and rng.random() < 0.4:  # without the background of its own recording
            lead = min(clip.start, RATE_HZ // 10)
            samples = acoustics.fade(samples[clip.start - lead : clip.end + RATE_HZ // 6])
        gain = amplitude(rng.uniform(-6, 6)) / rms(clip.samples[clip.start : clip.end])
        first = start - int(lead / speed)
        samples = acoustics.change_speed(samples, speed)[: SCENE - first]
        sound[first : first + len(samples)] += gain * samples
        end = start + (clip.end - clip.start) / speed
        middle = start + (clip.middle - clip.start) / speed
        spare = max(1 - ENOUGH / (end - start), 0) if label >= FIRST_WORD else 0
        said.append(
            Utterance(label, start + spare * (middle - start), middle, end - spare * (end - middle))
        )
        pause_s = rng.uniform(0.2, 0.45) if rng.random() < 0.35 else rng.uniform(0.45, 1.0)
        start = int(end + (pause_s + 0.5 * plain) * RATE_HZ)
    return sound, said


def _truncated(clip: Clip, rng: Generator) -> Clip:
    """As when a recording starts late or stops early, or a noise gate is slow to open."""
    lost = int(rng.uniform(0, 0.5) * min(clip.middle - clip.start, clip.end - clip.middle))
    if rng.random() < 0.5:
        return Clip(clip.samples[: clip.end - lost], clip.start, clip.middle, clip.end - lost)
    first = clip.start + lost
    return Clip(clip.samples[first:], 0, clip.middle - first, clip.end - first)


def _pick_word(corpus: Corpus, rng: Generator) -> tuple[int, Clip]:
    """Each keyword is as likely as the next, however few clips it has."""
    draw = rng.random()
    if draw < 0.65:
        word = int(rng.integers(len(corpus.words)))
        clips = list(corpus.words.values())[word]
        if clips:
            return FIRST_WORD + word, clips[rng.integers(len(clips))]
    if draw < 0.94 and corpus.other_words:
        return UNKNOWN, corpus.other_words[rng.integers(len(corpus.other_words))]
    # A scrap of speech stands in for the many words that nobody recorded.
    length = int(rng.uniform(0.25, 0.9) * RATE_HZ)
    scrap = acoustics.fade(_any_excerpt(corpus.speech, length, rng))
    return UNKNOWN, Clip(scrap, 0, length // 2, length)


def _speech(corpus: Corpus, rng: Generator) -> Floats:
    speed = rng.uniform(0.82, 1.18)
    speech = _any_excerpt(corpus.speech, int(SCENE * speed) + STEP, rng)
    sound = acoustics.change_speed(speech, speed)[:SCENE]
    if rng.random() < 0.12:  # backwards, it is a language that the model has not heard
        sound = sound[::-1]
    return sound / rms(sound)


def _with_pauses(speech: Floats, rng: Generator) -> Floats:
    """Most false events come from a word beside a pause, and read speech has few pauses."""
    sound = np.zeros_like(speech)
    start = 0
    while start < len(speech):
        end = start + int(rng.uniform(0.9, 2) * RATE_HZ)
        sound[start:end] = acoustics.fade(speech[start:end])
        start = end + int(rng.uniform(0.2, 0.7) * RATE_HZ)
    return sound + speech[::-1] * amplitude(-rng.uniform(40, 80))


def _in_a_room(sound: Floats, corpus: Corpus, rng: Generator) -> Floats:
    """Takes speech with an RMS of about 1. What gets no noise keeps its digital silence."""
    if rng.random() < 0.3:
        sound = acoustics.reverberate(sound, rng)
    draw = rng.random()
    if draw < 0.6:
        sound = sound + _noise(corpus, rng) * amplitude(-rng.uniform(5, 45))
    elif draw < 0.7:
        babble = np.sum([_speech(corpus, rng) for _ in range(3)], axis=0)
        sound = sound + babble * (amplitude(-rng.uniform(12, 30)) / rms(babble))
    return sound * _level(rng)


def _level(rng: Generator) -> float:
    return amplitude(rng.triangular(-62, -24, -6))


def _noise(corpus: Corpus, rng: Generator) -> Floats:
    recorded = corpus.noise and rng.random() < 0.6
    noise = _any_excerpt(corpus.noise if recorded else [acoustics.synthetic_noise(rng)], SCENE, rng)
    noise = noise / rms(noise)
    if rng.random() < 0.15:  # switched on and off
        for start in rng.integers(SCENE, size=5):
            noise[start : start + rng.integers(2 * RATE_HZ)] = 0
    return noise


def _any_excerpt(recordings: list[Floats], length: int, rng: Generator) -> Floats:
    """Longer recordings are drawn more often."""
    ends = np.cumsum([len(recording) for recording in recordings])
    chosen = np.searchsorted(ends, rng.integers(ends[-1]), side="right")
    return acoustics.excerpt(recordings[chosen], length, rng)
