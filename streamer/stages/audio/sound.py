"""What the stages that listen ask of their input."""

import numpy as np

from streamer.core.errors import SpecError
from streamer.core.packet import Array
from streamer.core.spec import Spec, squeezed
from streamer.core.stage import Context
from streamer.stages.window import Window


def check_mono(spec: Spec) -> None:
    if squeezed(spec.data.shape) or spec.data.kind == "pictures":
        raise SpecError(f"this takes mono sound, but the source gives {spec.data}.")


def check_sound(spec: Spec, context: Context, rate_hz: float) -> None:
    """For a stage that makes its own windows of mono sound at one rate."""
    check_mono(spec)
    if spec.data.rate_hz != rate_hz:
        raise SpecError(
            f'this takes sound at {rate_hz:g} Hz, but source "{context.stream}" gives '
            f"{spec.data.rate_hz:g} Hz. Set the source's rate_hz = {rate_hz:g}."
        )
    if isinstance(context.previous, Window):
        raise SpecError("this cuts its own windows. Remove the window stage, and set hop_s here.")


def full_scale(samples: Array) -> Array:
    """Mono float32 in which 1 is full scale, from floats or from signed integers."""
    samples = samples.reshape(-1)
    if samples.dtype.kind == "i":
        return np.multiply(samples, -1 / np.iinfo(samples.dtype).min, dtype=np.float32)
    return samples.astype(np.float32, copy=False)
