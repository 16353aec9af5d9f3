"""The model's input, computed by the stage that computes it in a pipeline."""

import numpy as np

from corpus import RATE_HZ, Floats
from streamer.testing import run_stage

FRAME, STEP = 640, 320  # samples
WINDOW_FRAMES, COEFFICIENTS = 49, 10


def mfcc_frames(samples: Floats) -> Floats:
    """Gives [frames, 10], a frame every 20 ms. Any 49 in a row are one input of the model."""
    # With this hop, each window's first frame follows the last frame of the window before.
    stage = {"type": "mfcc", "preset": "arm_kws", "hop_s": WINDOW_FRAMES * STEP / RATE_HZ}
    return np.concatenate([packet.tensor for packet in run_stage(stage, samples, rate_hz=RATE_HZ)])
