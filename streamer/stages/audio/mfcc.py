"""Mel-frequency cepstral coefficients."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Le

from streamer.core.options import Count, Index
from streamer.stages.audio.log_mel import LogMel


@dataclass(kw_only=True)
class Mfcc(LogMel):
    """Gives [frames, coefficients] for each window of sound. An option left out is the preset's."""

    coefficients: Annotated[Count | None, "How many of the DCT's values to keep."] = None
    dct: Annotated[
        Literal["uniform", "orthonormal"] | None, "With uniform, the first is sqrt(2) larger."
    ] = None
    deltas: Annotated[Index | None, Le(2), "Orders of derivative to append to each frame."] = None
    standardize: Annotated[
        bool | None,
        "Give each block of a window mean 0 and deviation 1.",
    ] = None

    _TENSOR: ClassVar[str] = "mfcc"
    _FIXED: ClassVar[dict[str, Any]] = {}
    _WIDTH: ClassVar[str] = "coefficients"
