"""Builds the running parts of one stream from its lanes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from streamer.engine.feed import Feed
from streamer.engine.lanes import Lane, Stream
from streamer.engine.outputs import Outputs
from streamer.engine.queue import Queue, QueueRule
from streamer.engine.segment import (
    FirstSegment,
    InFlight,
    Intake,
    JoiningSegment,
    ReceivingSegment,
    Segment,
    fuse,
)
from streamer.engine.stats import Histogram
from streamer.engine.steps import DeviceStep, step_for

#: Between two segments of one lane. A backlog belongs in the lane's own queue, where it is counted.
HAND_OVER = QueueRule(2, "block")


class Wiring:
    def __init__(self, stream: Stream, capacity: Callable[[str], int]) -> None:
        """`capacity` says how many requests of a model can run at once."""
        self.feed, self._capacity = Feed(stream), capacity
        self.segments: list[Segment] = []
        self._last: dict[Lane, Segment] = {}
        for lane in stream.lanes[1:]:
            assert lane.parent
            outputs = self.outputs(lane.parent)
            for segment in self._segments(lane, f"{lane.parent.label} -> {lane.name}"):
                outputs.add(segment.inbox)
                if lane in self._last:
                    self._last[lane].next_queue = segment.inbox
                outputs, self._last[lane] = segment.outputs, segment
                self.segments.append(segment)
            self._last[lane].latency = Histogram()

    def outputs(self, lane: Lane) -> Outputs:
        return self._last[lane].outputs if lane.parent else self.feed.outputs

    def flow_statistics(self) -> Iterator[dict[str, Any]]:
        for lane, last in self._last.items():
            assert last.latency
            yield {
                "name": lane.name,
                "stream": lane.stream.name,
                "moments": last.moments,
                "latency": last.latency.statistics(),
            }

    def _segments(self, lane: Lane, queue_name: str) -> Iterator[Segment]:
        stream = lane.stream.name
        first, *rest = fuse([step_for(bound, lane) for bound in lane.stages])
        intake, source = Intake(queue_name, stream, lane.queue), lane.stream.lanes[0]
        regroups = first and getattr(first[0].stage, "regroups", False)
        if regroups and lane.stream.live and lane.parent is source:
            yield JoiningSegment(intake, first, source.spec.data)
        else:
            yield FirstSegment(intake, first)
        for before, steps in zip([first, *rest], rest, strict=False):
            name = f"{lane.label} after {before[-1].label}"
            if isinstance(sender := before[-1], DeviceStep):
                in_flight = InFlight(name, stream, partial(self._capacity, sender.stage.model))
                yield ReceivingSegment(in_flight, sender, steps)
            else:
                yield Segment(Queue(name, stream, HAND_OVER), steps)
