"""The training loop: fresh scenes in every round, and a second look at what fired falsely."""

import gc
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader, Dataset

import acoustics
from corpus import FIRST_WORD, SILENCE, UNKNOWN, Corpus, Floats
from features import COEFFICIENTS, WINDOW_FRAMES
from muon import Muon
from network import INPUT_RANGE, Network
from scenes import CUT_OFF, RUNNING, Integers, Scenes, make_scenes

SCENES_IN_ROUND = 600
STEPS_IN_ROUND = 200
LEARNING_RATE, WARM_UP_STEPS = 3e-3, 100
# One batch: keywords, their parts, other words, running speech, noise alone, and mined windows.
KEYWORDS, CUT_OFFS, UNKNOWNS, RUNNINGS, SILENCES, MINED = 80, 8, 16, 6, 3, 15
# For each kind of window that is mined: how many a round searches, and how many it keeps.
MINING = {(SILENCE, RUNNING): (14_000, 600), (UNKNOWN,): (2000, 200)}
ROUNDS_KEPT = 10


class Rounds(Dataset[Scenes]):
    """Lets a DataLoader make the next round's scenes in another process."""

    def __init__(self, corpus: Corpus, rounds: int, seed: int) -> None:
        self.corpus, self.rounds, self.seed = corpus, rounds, seed

    def __len__(self) -> int:
        return self.rounds

    def __getitem__(self, index: int) -> Scenes:
        gc.collect()  # finished runs of the mfcc stage hold their sound until they are collected
        return make_scenes(self.corpus, SCENES_IN_ROUND, np.random.default_rng([self.seed, index]))


def fit(network: Network, corpus: Corpus, rounds: int, seed: int) -> Iterator[float]:
    """Trains `network` in place, and yields the mean loss after each round."""
    rng = np.random.default_rng(seed)
    kernels = [p for p in network.parameters() if p.ndim == 3]
    others = [p for p in network.parameters() if p.ndim != 3]
    optimizers = [
        Muon(kernels, LEARNING_RATE, weight_decay=0.1),
        torch.optim.AdamW(others, LEARNING_RATE, weight_decay=0.01),
    ]
    steps = rounds * STEPS_IN_ROUND
    schedules = [
        LambdaLR(optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / steps))
        for optimizer in optimizers
    ]
    recent: deque[Scenes] = deque(maxlen=ROUNDS_KEPT)
    mined: deque[Floats] = deque(maxlen=ROUNDS_KEPT)
    for scenes in DataLoader(Rounds(corpus, rounds, seed), batch_size=None, num_workers=1):
        recent.append(scenes)
        mined.append(_most_like_keywords(network, scenes, rng))
        network.train()
        total = 0.0
        for windows, labels in _batches(Scenes.joined(recent), np.concatenate(mined), rng):
            loss = torch.nn.functional.cross_entropy(network(windows), labels)
            network.zero_grad()
            torch.autograd.backward(loss)
            for schedule in schedules:
                schedule.optimizer.step()
                schedule.step()
            total += loss.item()
        yield total / STEPS_IN_ROUND


@torch.no_grad()
def predict(network: Network, windows: Floats) -> Floats:
    network.eval()
    batches = torch.split(torch.from_numpy(windows), 256)
    return torch.cat([network(batch).softmax(dim=1) for batch in batches]).numpy()


def _most_like_keywords(network: Network, scenes: Scenes, rng: Generator) -> Floats:
    """Mines the windows with no keyword that come nearest to firing."""
    found = []
    for kinds, (searched, kept) in MINING.items():
        candidates = np.flatnonzero(np.isin(scenes.labels, kinds))
        windows = scenes.windows(rng.permutation(candidates)[:searched])
        scores = predict(network, windows)[:, FIRST_WORD:].max(axis=1)
        found.append(windows[np.argsort(scores)[-kept:]])
    return np.concatenate(found)


def _batches(scenes: Scenes, mined: Floats, rng: Generator) -> Iterator[tuple[Tensor, Tensor]]:
    kinds: list[tuple[Integers, int]] = [
        (np.flatnonzero(scenes.labels >= FIRST_WORD), KEYWORDS),
        (np.flatnonzero(scenes.labels == CUT_OFF), CUT_OFFS),
        (np.flatnonzero(scenes.labels == UNKNOWN), UNKNOWNS),
        (np.flatnonzero(scenes.labels == RUNNING), RUNNINGS),
        (np.flatnonzero(scenes.labels == SILENCE), SILENCES),
    ]
    for _ in range(STEPS_IN_ROUND):
        starts = np.concatenate([rng.choice(pool, count) for pool, count in kinds])
        windows = np.concatenate([scenes.windows(starts), rng.choice(mined, MINED)])
        labels = np.concatenate([scenes.labels[starts], np.full(MINED, UNKNOWN)])
        labels[np.isin(labels, (CUT_OFF, RUNNING))] = UNKNOWN
        yield torch.from_numpy(_roughen(_vary(windows, rng), rng)), torch.from_numpy(labels)


def _vary(windows: Floats, rng: Generator) -> Floats:
    """Gives each window its own rhythm, voice, level and tone, as it may be drawn many times."""
    count, phase = len(windows), np.linspace(0, np.pi, WINDOW_FRAMES)
    delay = rng.normal(0, 0.8, (count, 3)) @ np.sin(np.outer([1, 2, 3], phase))  # 0 at both ends
    frames = np.clip(np.arange(WINDOW_FRAMES) + delay.round().astype(int), 0, WINDOW_FRAMES - 1)
    windows = windows[np.arange(count)[:, None], frames]
    mixing = np.eye(COEFFICIENTS) + rng.normal(0, 0.04, (count, COEFFICIENTS, COEFFICIENTS))
    mixing[:, 0] = np.eye(COEFFICIENTS)[0]  # the level must not leak into the spectrum's shape
    spread = np.concatenate([[2], 0.4 / np.arange(1, COEFFICIENTS) ** 0.7])
    offsets = rng.normal(0, spread, (count, 1, COEFFICIENTS))
    varied = windows @ mixing.astype(np.float32) + offsets.astype(np.float32)
    return np.where(windows[:, :, :1] < acoustics.DIGITAL_SILENCE, windows, varied)


def _roughen(windows: Floats, rng: Generator) -> Floats:
    """Freezes a few frames of each window, and adds the error of rounding to int8."""
    frame = np.arange(WINDOW_FRAMES)
    first = rng.integers(WINDOW_FRAMES, size=(len(windows), 1))
    frozen = (frame > first) & (frame <= first + rng.integers(4, size=first.shape))
    windows = np.take_along_axis(windows, np.where(frozen, first, frame)[:, :, None], axis=1)
    step = (INPUT_RANGE[1] - INPUT_RANGE[0]) / 255
    return windows + (rng.random(windows.shape, np.float32) - 0.5) * step
