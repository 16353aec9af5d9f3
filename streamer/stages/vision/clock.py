"""Time for stages that remember things from frame to frame."""

from math import inf

from streamer.core.batch import Batch

#: A gap in the frames counts as a long break, as one in a live stream does, from this length.
LONG_GAP_S = 5.0


class Clock:
    """Media time that stands still over a reconnect, where `t` itself begins again."""

    def __init__(self) -> None:
        self.now = 0.0
        #: How much time the latest frame stands for. It does not stand for a gap before it.
        self.step_s = 0.0
        self.after_long_gap = False
        self._epoch: int | None = None
        self._offset, self._usual_s = 0.0, inf

    def advance(self, batch: Batch, moment: int) -> None:
        t, before = float(batch.t[moment]), self.now
        if batch.origin.epoch != self._epoch:
            self._epoch, self._offset = batch.origin.epoch, before - t
        self.now = t + self._offset
        elapsed_s = self.now - before
        self.step_s = min(elapsed_s, 3 * self._usual_s)
        self.after_long_gap = elapsed_s > max(self.step_s, LONG_GAP_S)
        if elapsed_s > 1e-6:
            self._usual_s = elapsed_s

    def has_passed(self, seconds: float, since: float) -> bool:
        return self.now - since >= seconds - 1e-6
