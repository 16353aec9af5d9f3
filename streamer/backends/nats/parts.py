"""Carries a message of any size as several that each fit the server's payload limit."""

from typing import Any

from streamer.remote import wire
from streamer.remote.wire import BadMessage, Message

#: On every part but the last. NATS keeps the order of what one connection sends to one subject.
MORE = {"Streamer-More": "1"}
_HEADER_BYTES = 64
MOST_UNFINISHED = 256


async def send(client: Any, subject: str, message: Message, reply: str = "") -> None:
    content, most = b"".join(wire.encode(message)), client.max_payload - _HEADER_BYTES
    for first in range(0, len(content), most):
        headers = MORE if first + most < len(content) else None
        await client.publish(subject, content[first : first + most], reply, headers)


class Joiner:
    """Holds unfinished messages, within a limit: the oldest give way."""

    def __init__(self) -> None:
        self._held: dict[str, bytearray] = {}

    def add(self, key: str, part: Any) -> Message | None:
        """The message that `part` completes, if it does."""
        earlier = self._held.pop(key, None)
        if not MORE.keys() & (part.headers or {}).keys():
            return wire.decode(earlier + part.data if earlier else part.data)
        content = earlier or bytearray()
        content += part.data
        if len(content) > wire.PREFIX.size + sum(wire.size_of(bytes(content[: wire.PREFIX.size]))):
            raise BadMessage("a message is longer than it says.")
        self._held[key] = content
        while (
            len(self._held) > MOST_UNFINISHED
            or sum(map(len, self._held.values())) > 2 * wire.MOST_BYTES
        ):
            del self._held[next(iter(self._held))]
        return None

    def forget(self, key: str) -> None:
        self._held.pop(key, None)
