"""The simulated dongle's bulk endpoints: packets in, whole messages out, and the other way."""

import errno
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from streamer.backends.kneron.protocol import END_WORD
from streamer.backends.kneron.simulator.bus import usb_error


@dataclass
class Outgoing:
    content: bytes
    #: For a result: when its inference ends, and how many input buffers it holds until then.
    ready_at: float = 0.0
    inputs: int = 0


class Pipes:
    """They last until the dongle leaves the bus. Time is reckoned, so the NPU needs no thread."""

    def __init__(self, packet: int, *, strips_any_end: bool) -> None:
        self._packet, self._strips_any_end = packet, strips_any_end
        self._changed = threading.Condition()
        self._incoming = bytearray()
        self._cut = False
        self.outgoing: deque[Outgoing] = deque()

    def take(self, transfer: bytes) -> bytes | None:
        """The message that this transfer completes. Only a short packet ends one."""
        self._incoming += transfer
        if len(transfer) % self._packet == 0:
            return None
        message, self._incoming = bytes(self._incoming), bytearray()
        if self._strips_any_end or len(message) % self._packet == len(END_WORD):
            return message.removesuffix(END_WORD)
        return message

    def post(self, message: Outgoing) -> None:
        with self._changed:
            self.outgoing.append(message)
            self._changed.notify_all()

    def give(self, size: int, timeout_s: float) -> bytes:
        with self._changed:
            self.wait(
                lambda now: bool(self.outgoing) and self.outgoing[0].ready_at <= now, timeout_s
            )
            first = self.outgoing[0]
            if len(first.content) > size and size % self._packet:
                raise usb_error(errno.EOVERFLOW)
            piece, first.content = first.content[:size], first.content[size:]
            # After a full buffer of full packets there is more to come, if only an empty packet.
            if len(piece) < size or size % self._packet:
                self.outgoing.popleft()
                self._changed.notify_all()
            return piece

    def wait(self, condition: Callable[[float], bool], timeout_s: float) -> None:
        deadline = monotonic() + timeout_s
        with self._changed:
            while not self._cut:
                if condition(now := monotonic()):
                    return
                if now >= deadline:
                    raise usb_error(errno.ETIMEDOUT)
                ends = [each.ready_at for each in self.outgoing if each.ready_at > now]
                self._changed.wait(min([deadline, *ends]) - now)
        raise usb_error(errno.EIO)

    def empty(self) -> None:
        with self._changed:
            self.outgoing.clear()
            self._incoming.clear()

    def cut(self) -> None:
        with self._changed:
            self._cut = True
            self._changed.notify_all()
