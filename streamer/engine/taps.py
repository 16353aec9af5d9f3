"""Which records a sink or a subscription takes from its lanes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from streamer.core.errors import Problems, SpecError, unknown
from streamer.core.result import BULKY, check_path
from streamer.core.sink import Sink
from streamer.core.spec import CUSTOM
from streamer.engine.graph import QueueOverride, Records
from streamer.engine.lanes import Lane, queue_rule
from streamer.engine.queue import QueueRule

QUEUED_RECORDS = 1000
QUEUED_FRAMES = 8


@dataclass(frozen=True)
class Tap:
    lane: Lane
    events_only: bool
    #: The members that are put into a record only when they are asked for.
    bulky: frozenset[str]
    queue: QueueRule
    #: Whether its reader has a use, just now, for more than events.
    wanted: Callable[[], bool]


def taps_for(
    lanes: list[Lane],
    problems: Problems,
    place: str,
    records: Records | None = None,
    fields: Sequence[str] | None = None,
    queue: QueueOverride | None = None,
    sink: Sink | None = None,
) -> list[Tap]:
    members, taps = members_of(lanes), []
    if records == "events" and "event" not in members:
        problems.add(place, 'records = "events", but no input has a trigger or alert. Use "all".')
    for path in fields or ():
        with problems.at(f"{place}.fields"):
            check_path(path, members)
            member, _, name = path.partition(".")
            known = {tensor.name for lane in lanes for tensor in lane.spec.tensors}
            if member == "tensors" and name and name not in known and CUSTOM not in members:
                raise SpecError(unknown("tensor", name, known))
    named = frozenset(path.partition(".")[0] for path in fields or ()).intersection(BULKY)
    records = records or ("all" if sink and sink.pictures == "frames" else None)
    for lane in lanes:
        events_only = records == "events" if records else "event" in lane.spec.members
        bulky = named.union(sink.extras(lane.spec) if sink else ())
        wanted = partial(sink.wants, lane.name, lane.stream.name) if sink else lambda: True
        frames = "picture" in bulky or (bulky and lane.spec.data.kind == "pictures")
        with problems.at(f"{place}.queue"):
            size = QUEUED_FRAMES if frames else QUEUED_RECORDS
            rule = queue_rule(lane.stream, size, queue or QueueOverride(), blocks=bool(frames))
            taps.append(Tap(lane, events_only, bulky, rule, wanted))
    return taps


def members_of(lanes: list[Lane]) -> frozenset[str]:
    members = {name for lane in lanes for name in lane.spec.members}
    if CUSTOM in members or any(lane.spec.tensors for lane in lanes):
        members.add("tensors")
    return frozenset(members)
