"""What happens to sound between a mouth and a file: rooms, microphones, noise and gain."""

import numpy as np
from numpy.random import Generator

from corpus import RATE_HZ, Floats

DIGITAL_SILENCE = -200  # a first MFCC below this comes from a frame of zeros


def amplitude(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def rms(samples: Floats) -> float:
    return max(float(samples.std()), 1e-6)


def change_speed(samples: Floats, speed: float) -> Floats:
    """Shifts pitch and formants together, which sounds like another speaker."""
    positions = np.arange(0, len(samples) - 1.01, speed, dtype=np.float32)
    before = np.minimum(positions.astype(np.int32), len(samples) - 2)
    first, second = samples[before], samples[before + 1]
    return np.asarray(first + (second - first) * (positions - np.floor(positions)), np.float32)


def fade(samples: Floats) -> Floats:
    """Takes the clicks off the ends of an excerpt."""
    ramp = np.linspace(0, 1, min(RATE_HZ // 50, len(samples) // 2), dtype=np.float32)
    faded = samples.copy()
    faded[: len(ramp)] *= ramp
    faded[len(faded) - len(ramp) :] *= ramp[::-1]
    return faded


def excerpt(recording: Floats, length: int, rng: Generator) -> Floats:
    """Starts anywhere, and goes round again if the recording is too short."""
    start = rng.integers(len(recording))
    if start + length <= len(recording):
        return recording[start : start + length]
    return np.resize(np.roll(recording, -start), length)


def reverberate(samples: Floats, rng: Generator) -> Floats:
    """A room, as the direct sound and then decaying noise."""
    decay_s = rng.uniform(0.15, 0.9)  # the time to fall by 60 dB
    time_s = np.arange(int(0.7 * decay_s * RATE_HZ)) / RATE_HZ
    response = rng.standard_normal(len(time_s)) * 10 ** (-3 * time_s / decay_s)
    response[: rng.integers(30, 300)] = 0
    response *= amplitude(rng.uniform(-14, 5)) / np.linalg.norm(response)
    response[0] = 1
    response /= np.linalg.norm(response)
    size = -(-(len(samples) + len(response)) // 2**14) * 2**14  # a length that is quick to FFT
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(response.astype(np.float32), size)
    return np.asarray(np.fft.irfft(spectrum)[: len(samples)], np.float32)


def synthetic_noise(rng: Generator) -> Floats:
    """Two seconds that loop: hiss of any colour from blue to brown, sometimes with a hum."""
    hz = np.fft.rfftfreq(2 * RATE_HZ, 1 / RATE_HZ)
    spectrum = np.fft.rfft(rng.standard_normal(2 * RATE_HZ))
    spectrum /= np.maximum(hz, 20) ** rng.uniform(-0.3, 1.1)
    if rng.random() < 0.2:
        pitch = int(100 * 30 ** rng.random())
        spectrum[pitch : pitch * rng.integers(2, 12) : pitch] *= rng.uniform(10, 300)
    return np.asarray(np.fft.irfft(spectrum), np.float32)


def digitize(samples: Floats, rng: Generator) -> Floats:
    """Clips at full scale, and usually rounds to 16 bits."""
    clipped = np.clip(samples, -1, 1)
    return np.asarray(np.round(clipped * 2**15) / 2**15 if rng.random() < 0.7 else clipped)


def colour(frames: Floats, rng: Generator) -> Floats:
    """A microphone's frequency response, which adds a constant to each MFCC."""
    spread = rng.uniform(0, 1.5) / np.arange(1, frames.shape[1]) ** 0.7
    offset = np.concatenate([[0], rng.normal(0, spread)]).astype(np.float32)
    return np.where(frames[:, :1] < DIGITAL_SILENCE, frames, frames + offset)
