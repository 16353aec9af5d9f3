"""The model's input, computed by the stage that computes it in a pipeline."""

import numpy as np

from corpus import RATE_HZ, Floats
from streamer.testing import run_stage

FRAME, STEP = 640, 320  # samples
WINDOW_FRAMES, COEFFICIENTS = 49, 10


def mfcc_frames(sounds: Floats) -> Floats:
    """From [sounds, samples] to [sounds, frames, 10], with a frame every 20 ms.

    Any 49 frames in a row are one input of the model. `samples` is a multiple of STEP.
    """
    # With this hop, each window's first frame follows the last frame of the window before.
    stage = {"type": "mfcc", "preset": "arm_kws", "hop_s": WINDOW_FRAMES * STEP / RATE_HZ}
    packets = run_stage(stage, np.pad(sounds.ravel(), (0, RATE_HZ)), rate_hz=RATE_HZ)
    frames = np.concatenate([packet.tensor for packet in packets])[: sounds.size // STEP]
    return frames.reshape(len(sounds), -1, COEFFICIENTS)[:, :-1]  # the last spans two sounds
