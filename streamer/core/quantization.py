"""Affine quantization: real = scale * (stored - zero_point)."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True)
class Quantization:
    """One scale and zero point for a tensor, or one for each position along `axis`."""

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int = -1  # negative, so that it holds whatever row axes are put in front
    #: For hardware whose rule is real = stored / divisor. `scale` is then its reciprocal, by which
    #: the last bit can differ.
    divisor: tuple[float, ...] = ()

    @classmethod
    def dividing_by(cls, divisor: tuple[float, ...], axis: int = -1) -> Self:
        return cls(tuple(1 / each for each in divisor), (0,) * len(divisor), axis, divisor)

    def quantize(self, real: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        """Rounds to the nearest step, and saturates."""
        with np.errstate(over="ignore"):
            if self.divisor:
                steps = np.asarray(real * self._along_axis(self.divisor))
            else:
                steps = np.asarray(real / self._along_axis(self.scale))
        np.rint(steps, out=steps)
        steps += self._along_axis(self.zero_point)
        return saturate(steps, dtype)

    def dequantize(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        real = stored.astype(np.float32)
        real -= self._along_axis(self.zero_point)
        if self.divisor:
            real /= self._along_axis(self.divisor)
        else:
            real *= self._along_axis(self.scale)
        return real

    def _along_axis(self, values: tuple[float, ...]) -> Any:
        if len(values) == 1:
            return np.float32(values[0])
        return np.array(values, np.float32).reshape((-1,) + (1,) * (-self.axis - 1))


def saturate(whole: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Casts whole numbers to an integer type, holding them to its range. NaN gives the lowest."""
    low, high = _limits(np.dtype(dtype))
    return np.asarray(np.fmin(np.fmax(whole, low), high)).astype(dtype)


@cache
def _limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    info = np.iinfo(dtype)
    if dtype.itemsize <= 2:
        return info.min, info.max
    # float32 rounds these limits up, past the range. An array makes the arithmetic float64.
    return np.array([info.min], np.float64), np.array([min(info.max, 2**53)], np.float64)
