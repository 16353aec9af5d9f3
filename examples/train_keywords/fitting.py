"""The training loop: fresh scenes in every round, and a second look at what fired falsely."""

from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader, Dataset

from corpus import FIRST_WORD, SILENCE, UNKNOWN, Corpus, Floats
from features import WINDOW_FRAMES
from muon import Muon
from network import INPUT_RANGE, Network
from scenes import CUT_OFF, Integers, Scenes, make_scenes

SCENES_IN_ROUND = 700
STEPS_IN_ROUND = 200
LEARNING_RATE, WARM_UP_STEPS = 3e-3, 100
# One batch: keywords, parts of keywords, other speech, noise alone, and mined windows.
KEYWORDS, CUT_OFFS, UNKNOWNS, SILENCES, MINED = 76, 10, 24, 4, 14
SEARCHED, KEPT, ROUNDS_KEPT = 20_000, 1000, 3


class Rounds(Dataset[Scenes]):
    """Lets a DataLoader make the next round's scenes in another process."""

    def __init__(self, corpus: Corpus, rounds: int, seed: int) -> None:
        self.corpus, self.rounds, self.seed = corpus, rounds, seed

    def __len__(self) -> int:
        return self.rounds

    def __getitem__(self, index: int) -> Scenes:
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
    candidates = np.flatnonzero(np.isin(scenes.labels, (SILENCE, UNKNOWN)))
    windows = scenes.windows(rng.choice(candidates, SEARCHED, replace=False))
    scores = predict(network, windows)[:, FIRST_WORD:].max(axis=1)
    return windows[np.argsort(scores)[-KEPT:]]


def _batches(scenes: Scenes, mined: Floats, rng: Generator) -> Iterator[tuple[Tensor, Tensor]]:
    kinds: list[tuple[Integers, int]] = [
        (np.flatnonzero(scenes.labels >= FIRST_WORD), KEYWORDS),
        (np.flatnonzero(scenes.labels == CUT_OFF), CUT_OFFS),
        (np.flatnonzero(scenes.labels == UNKNOWN), UNKNOWNS),
        (np.flatnonzero(scenes.labels == SILENCE), SILENCES),
    ]
    for _ in range(STEPS_IN_ROUND):
        starts = np.concatenate([rng.choice(pool, count) for pool, count in kinds])
        windows = np.concatenate([scenes.windows(starts), rng.choice(mined, MINED)])
        labels = np.concatenate([scenes.labels[starts], np.full(MINED, UNKNOWN)])
        labels[labels == CUT_OFF] = UNKNOWN
        yield torch.from_numpy(_roughen(windows, rng)), torch.from_numpy(labels)


def _roughen(windows: Floats, rng: Generator) -> Floats:
    """Freezes a few frames of each window, and adds the error of rounding to int8."""
    frame = np.arange(WINDOW_FRAMES)
    first = rng.integers(WINDOW_FRAMES, size=(len(windows), 1))
    frozen = (frame > first) & (frame <= first + rng.integers(4, size=first.shape))
    windows = np.take_along_axis(windows, np.where(frozen, first, frame)[:, :, None], axis=1)
    step = (INPUT_RANGE[1] - INPUT_RANGE[0]) / 255
    return windows + (rng.random(windows.shape, np.float32) - 0.5) * step
