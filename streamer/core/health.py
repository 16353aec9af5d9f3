"""Whether a sink is working, for the statistics and the log."""

from time import monotonic

from streamer.core.errors import StreamerError
from streamer.core.secrets import log, redact

#: Trouble can come and go for months. After a burst of messages, there is one a minute at most.
_BURST, _INTERVAL_S = 5, 60.0


class Undelivered(StreamerError):
    """A sink has given up one record, and is ready for the next."""


class Health:
    """A sink that knows better than `write` does whether it works keeps one as `health`."""

    def __init__(self, sink: str) -> None:
        self._place = f"sinks.{sink}"
        #: Why it is not working.
        self.trouble: str | None = None
        self._told: str | None = None
        self._quiet_until = 0.0

    def fail(self, reason: str) -> None:
        self.trouble, now = redact(reason), monotonic()
        if reason != self._told and self._quiet_until - now < (_BURST - 1) * _INTERVAL_S:
            self._told, self._quiet_until = reason, max(self._quiet_until, now) + _INTERVAL_S
            log.warning(f"{self._place} is offline, and will be tried again: {reason}")

    def recover(self) -> None:
        if self._told:
            log.warning(f"{self._place} is back online")
        self.trouble = self._told = None
