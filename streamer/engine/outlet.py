"""The far end of a lane: records, queued for a sink or for a Python caller."""

from collections.abc import Sequence

from streamer.core.batch import Batch
from streamer.core.result import Result, results_of
from streamer.engine.queue import Inbox
from streamer.engine.taps import Tap


class Outlet:
    """Makes only the records that its reader will use, and queues them."""

    def __init__(self, tap: Tap, inbox: Inbox[Result], reader: str) -> None:
        self._tap = tap
        name = f"{tap.lane.label} -> {reader}"
        self._queue = inbox.add(
            name, tap.lane.stream.name, tap.queue, lambda result: result.event or result.error
        )

    async def put(self, items: Sequence[Batch]) -> None:
        tap = self._tap
        events_only = tap.events_only or not tap.wanted()
        if events_only and _uneventful(items):
            return
        results = [
            result
            for batch in items
            for result in results_of(batch, tap.lane.name, events_only=events_only, bulky=tap.bulky)
        ]
        await self._queue.put(results)

    def close(self) -> None:
        self._queue.close()


def _uneventful(batches: Sequence[Batch]) -> bool:
    """Nearly every live block is. Plain loops find that out sooner than generators do."""
    for batch in batches:
        for found in batch.findings:
            if found.events or batch.error:
                return False
    return True
