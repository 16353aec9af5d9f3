"""Spares the models frames in which nothing has moved."""

from dataclasses import dataclass
from math import inf
from typing import Annotated

import cv2
import numpy as np

from streamer.core.batch import Batch
from streamer.core.errors import SpecError
from streamer.core.options import Fraction, NonNegative, Positive
from streamer.core.packet import Array
from streamer.core.picture import Picture
from streamer.core.spec import Spec
from streamer.core.stage import Context, Stage
from streamer.stages.vision.clock import Clock

#: Frames are compared at this size, with each pixel the mean of 4 x 4 samples.
_THUMBNAIL = (96, 72)


@dataclass(kw_only=True)
class Motion(Stage):
    """Marks still frames, on which no model then runs. `track` repeats what it last saw on them."""

    contrast: Annotated[
        Positive, "A pixel has changed if its brightness, of 255, differs by more."
    ] = 15
    area: Annotated[Fraction, "There is motion if this share of the picture has changed."] = 0.002
    after_s: Annotated[NonNegative, "Keep looking for this long after motion stops."] = 1.0
    refresh_s: Annotated[Positive, "Look at one frame this often, whatever happens."] = 5.0

    def bind(self, spec: Spec, context: Context) -> Spec:
        spec.need_pictures()
        if spec.input_size:
            raise SpecError("this comes too late to save any work. Put it before resize.")
        self._clock = Clock()
        self._moved_at = self._looked_at = -inf
        # The last frame with motion, not the last frame, so that slow movement adds up.
        self._reference: Array | None = None
        return spec

    def process(self, batch: Batch) -> Batch:
        still = [
            (moment, True) for moment in range(len(batch.data)) if self._is_still(batch, moment)
        ]
        return batch.with_findings("skipped", still) if still else batch

    def flush(self) -> None:
        self._reference = None

    def _is_still(self, batch: Batch, moment: int) -> bool:
        clock, small = self._clock, _thumbnail(batch.picture(moment))
        clock.advance(batch, moment)
        if self._changed(small):
            self._reference, self._moved_at = small, clock.now
        settled = clock.has_passed(self.after_s, self._moved_at) and clock.now > self._moved_at
        if settled and not clock.has_passed(self.refresh_s, self._looked_at):
            return True
        self._looked_at = clock.now
        return False

    def _changed(self, small: Array) -> bool:
        if self._reference is None:
            return True
        return bool(np.mean(cv2.absdiff(small, self._reference) > self.contrast) >= self.area)


def _thumbnail(picture: Picture) -> Array:
    planes, (width, height) = picture.planes(), _THUMBNAIL
    samples = cv2.resize(
        planes.y if planes else picture.rgb(),
        (width * 4, height * 4),
        interpolation=cv2.INTER_NEAREST,
    )
    small = cv2.resize(samples, _THUMBNAIL, interpolation=cv2.INTER_AREA)
    return small if planes else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
