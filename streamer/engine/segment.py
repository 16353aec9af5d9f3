"""Cuts a lane into segments: runs of stages that are called together, with a queue before each."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from streamer.core.batch import Batch, Ending
from streamer.core.errors import RunError
from streamer.core.packet import Origin
from streamer.engine.outputs import Outputs
from streamer.engine.pool import give_way
from streamer.engine.queue import Queue, QueueRule
from streamer.engine.stats import Histogram
from streamer.engine.steps import DeviceStep, Sent, Step


def fuse(steps: Sequence[Step]) -> list[list[Step]]:
    """Groups steps, cutting only where work changes hands: at a device, and at the event loop."""
    groups: list[list[Step]] = [[]]
    for step in steps:
        if groups[-1] and groups[-1][-1].is_async != step.is_async:
            groups.append([])
        groups[-1].append(step)
        if isinstance(step, DeviceStep):
            groups.append([])
    return groups


class Segment:
    """Takes batches from its queue, through its steps, to its outputs."""

    def __init__(self, inbox: Queue[Any], steps: list[Step]) -> None:
        self.inbox, self.steps = inbox, steps
        self.outputs = Outputs()
        #: That of the lane's next segment.
        self.next_queue: Queue[Any] | None = None
        self.is_async = any(step.is_async for step in steps)
        #: From a block's arrival to its leaving here. Kept for the last segment of a lane.
        self.latency: Histogram | None = None
        self.moments = 0

    async def run(self) -> None:
        while (item := await self.inbox.get()) is not None:
            await self._advance(self._received(item))
            # Until there is room, the next batch is better left in the inbox, where a newer one
            # can take its place.
            if self.next_queue:
                await self.next_queue.room()
            await give_way()
        await self._advance(self._closing())

    def close(self) -> None:
        self.inbox.abandon()
        self.outputs.close()

    def _received(self, item: Any) -> list[Batch]:
        return [item]

    def _closing(self) -> list[Batch]:
        return []

    async def _advance(self, batches: list[Any]) -> None:
        failed = None
        for step in self.steps:
            given, batches = batches, []
            try:
                for batch in given:
                    await step.feed(batch, batches)
            except RunError as error:  # what the step had made by then still goes on
                failed = failed or error
        if self.latency and (moments := sum(map(len, batches))):
            self.moments += moments
            self.latency.add(perf_counter() - batches[0].origin.arrived)
        if batches:
            await self.outputs.put(batches)
        if failed:
            raise failed


class FirstSegment(Segment):
    """Also sees the gaps in its own input, and ends whatever its input leaves open."""

    _origin: Origin | None = None
    _expected: int | None = None

    def _received(self, batch: Batch) -> list[Batch]:
        last, expected = self._origin, self._expected
        if batch.ending:
            self._origin = None if batch.ending is Ending.FINISHED else batch.origin
            self._expected = None
            return [batch]
        if not len(batch.data):
            return [batch]
        self._origin, self._expected = batch.origin, batch.start + len(batch.data)
        # A dropped frame leaves no hole: nothing is ever made of two pictures.
        hole = expected != batch.start and batch.data.dtype != object
        if last and expected is not None and (hole or last.epoch != batch.origin.epoch):
            return [Batch.bare(last, ending=Ending.BROKEN), batch]
        return [batch]

    def _closing(self) -> list[Batch]:
        # A run that is stopped has no end of file to pad, but its open events must end.
        endings = (Ending.BROKEN, Ending.FINISHED)
        return [Batch.bare(self._origin, ending=e) for e in endings] if self._origin else []


class InFlight(Queue[Sent | Batch]):
    """Requests in the order sent. Each is given out once it has its answer."""

    def __init__(self, name: str, stream: str, rule: QueueRule) -> None:
        super().__init__(
            name, stream, rule, ready=lambda i: isinstance(i, Batch) or i.answer.done()
        )

    async def put(self, items: Sequence[Sent | Batch]) -> None:
        for item in items:
            if isinstance(item, Sent):
                item.answer.add_done_callback(self.readable.ring)
        await super().put(items)


class ReceivingSegment(Segment):
    """Follows a device."""

    def __init__(self, inbox: InFlight, sender: DeviceStep, steps: list[Step]) -> None:
        super().__init__(inbox, steps)
        self._sender = sender

    def _received(self, item: Sent | Batch) -> list[Batch]:
        return [self._sender.receive(item)]


def is_precious(batch: Batch) -> bool:
    return bool(batch.ending or batch.error or any(found.events for found in batch.findings))
