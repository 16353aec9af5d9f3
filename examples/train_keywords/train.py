"""Trains a keyword model on a folder of clips, and writes it as int8 and float .tflite files."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from corpus import FIRST_WORD, UNKNOWN, Corpus, CorpusError, load_corpus
from export import to_tflite
from fitting import fit, predict
from network import Network
from scenes import RUNNING, UNLABELLED, Scenes, make_scenes

THRESHOLD = 0.8  # for the progress report only
CALIBRATION_WINDOWS = 2000


def main() -> None:
    args = _arguments()
    try:
        corpus, held_out = load_corpus(args.folder, args.words)
        args.output.parent.mkdir(parents=True, exist_ok=True)
    except (CorpusError, OSError) as error:
        sys.exit(f"error: {error}")
    for word, clips in corpus.words.items():
        print(f"{word}: {len(clips)} clips to train on, {len(held_out.words[word])} held out")

    torch.manual_seed(args.seed)
    torch.set_num_threads(1)  # the sums, and so the model, would vary with the number of cores
    rng = np.random.default_rng(args.seed)
    network = Network(len(corpus.labels))
    unseen = _held_out_scenes(corpus, held_out, rng)
    for number, loss in enumerate(fit(network, corpus, args.rounds, args.seed), start=1):
        report = f"round {number} of {args.rounds}: loss {loss:.3f}"
        if unseen and (number % 10 == 0 or number == args.rounds):
            report += f"; {_measure(network, unseen)}"
        print(report, flush=True)

    scenes = make_scenes(corpus, 200, rng)
    starts = rng.choice(np.flatnonzero(scenes.labels != UNLABELLED), CALIBRATION_WINDOWS)
    for path, int8 in (
        (args.output, True),
        (args.output.with_stem(f"{args.output.stem}_float"), False),
    ):
        size = path.write_bytes(
            to_tflite(network, corpus.labels, scenes.windows(starts), int8=int8)
        )
        print(f"wrote {path} ({size / 1000:.0f} KB)")


def _held_out_scenes(corpus: Corpus, held_out: Corpus, rng: np.random.Generator) -> Scenes | None:
    if not any(held_out.words.values()):
        return None
    if not held_out.speech:
        print("Too few files of speech to hold any out: false windows will be underestimated.")
    return make_scenes(replace(held_out, speech=held_out.speech or corpus.speech), 400, rng)


def _measure(network: Network, scenes: Scenes) -> str:
    """Single windows of noisy scenes: a pipeline's trigger does better on both counts."""
    starts = np.flatnonzero((scenes.labels >= UNKNOWN) | (scenes.labels == RUNNING))[::5]
    labels, scores = scenes.labels[starts], predict(network, scenes.windows(starts))
    keyword = labels >= FIRST_WORD
    heard = np.mean(scores[keyword, labels[keyword]] >= THRESHOLD)
    false = np.mean(scores[~keyword, FIRST_WORD:].max(axis=1) >= THRESHOLD)
    return f"held-out windows: {heard:.1%} of keywords heard, {false:.2%} of others false"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the training folder (see README.md)")
    parser.add_argument("output", type=Path, help="NAME.tflite; NAME_float.tflite goes beside it")
    parser.add_argument("--words", nargs="+", help="in label order (default: all, sorted)")
    parser.add_argument("--rounds", type=int, default=30, help="length of training (default: 30)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.output.suffix != ".tflite" or args.output.is_dir():
        parser.error(f"the output must be a .tflite file, not {args.output}")
    if args.rounds < 1 or args.seed < 0:
        parser.error("--rounds must be at least 1, and --seed at least 0")
    return args


if __name__ == "__main__":
    main()
