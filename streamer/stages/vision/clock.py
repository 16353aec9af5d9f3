"""Time for stages that remember things across a short break."""

from streamer.core.batch import Batch


class Clock:
    """Media time that stands still over a reconnect, where `t` itself begins again."""

    def __init__(self) -> None:
        self.now = 0.0
        self._epoch: int | None = None
        self._offset = 0.0

    def advance(self, batch: Batch, moment: int) -> float:
        """Returns the time since the frame before."""
        t, before = float(batch.t[moment]), self.now
        if batch.origin.epoch != self._epoch:
            self._epoch, self._offset = batch.origin.epoch, before - t
        self.now = t + self._offset
        return self.now - before

    def has_passed(self, seconds: float, since: float) -> bool:
        return self.now - since >= seconds - 1e-6
