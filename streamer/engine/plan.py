"""The forward pass: binds every stage for every stream, and sizes the queues between them."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np

from streamer.core.errors import Problems, Reported, SpecError
from streamer.core.model import Model, Session
from streamer.core.result import MEMBERS, check_path
from streamer.core.sink import SinkContext
from streamer.core.source import Source
from streamer.core.spec import Spec
from streamer.core.stage import Context, DeviceStage, Stage
from streamer.engine.claims import Claims
from streamer.engine.graph import Graph, QueueOverride, Records, SinkNode
from streamer.engine.queue import QueueRule

LIVE_BLOCK_S = 0.1
LIVE_BACKLOG_S = 2.0
FILE_BLOCK_S = 4.0
FILE_BLOCK_MOMENTS = 256
FILE_BLOCK_BYTES = 1 << 20
FILE_QUEUE = 4
SINK_QUEUE = 1000

Sessions = Callable[[Model], Session]


@dataclass(frozen=True)
class BoundStage:
    place: str
    label: str
    stage: Any
    spec: Spec


@dataclass(eq=False)
class Lane:
    """One stream's way through one flow. A stream's first lane is its source, with no stages."""

    name: str
    stream: "Stream"
    spec: Spec
    parent: "Lane | None" = None
    stages: list[BoundStage] = field(default_factory=list)
    skip_errors: bool = False
    queue: QueueRule = field(default=QueueRule(FILE_QUEUE, "block"))

    @property
    def label(self) -> str:
        return self.name if self.name == self.stream.name else f"{self.name}[{self.stream.name}]"


@dataclass(eq=False)
class Stream:
    name: str
    source: Source
    live: bool
    #: True for one caller's data, which no `queue` table may thin out.
    private: bool = False
    files: Sequence[Path] = ()
    lanes: list[Lane] = field(default_factory=list)
    #: Items in each block: about one hop if they are awaited, and many if they lie in a file.
    block_size: int = 1


@dataclass(frozen=True)
class Tap:
    """The records that one sink or subscription takes from one lane."""

    lane: Lane
    events_only: bool
    fields: Sequence[str] | None
    queue: QueueRule


@dataclass(frozen=True)
class BoundSink:
    name: str
    sink: Any
    taps: list[Tap]


class Plan:
    """A fresh, bound instance of every component. Nothing is opened."""

    def __init__(self, graph: Graph, problems: Problems, sessions: Sessions | None = None) -> None:
        self.graph, self._sessions = graph, sessions or _no_session
        self.models: dict[str, Model] = {}
        self.streams: list[Stream] = []
        self.sinks: list[BoundSink] = []
        read = {name for node in graph.flows.values() for name in node.inputs}
        read.update(name for node in graph.sinks.values() for name in node.inputs)
        for name, node in graph.sources.items():
            if name in read:
                stream = Stream(name, node.source, node.source.live)
                with problems.at(f"sources.{name}"):
                    stream.files = node.source.files()
                with problems.at(f"sources.{name}"):
                    self.streams.append(self.bind_stream(stream, problems))
        self.claims = Claims(self._files_read())
        for name, sink in graph.sinks.items():
            with problems.at(f"sinks.{name}"):
                self.sinks.append(self._bind_sink(name, sink, problems))

    def lanes(self, name: str) -> list[Lane]:
        return [lane for stream in self.streams for lane in stream.lanes if lane.name == name]

    def bind_stream(self, stream: Stream, problems: Problems) -> Stream:
        """Gives a stream a lane in each flow that it reaches."""
        members = {"flow", "stream", "t", "error", "data"}
        members.update(["file"] if stream.files else [], ["epoch", "time"] if stream.live else [])
        spec = stream.source.describe().adding(*members).replace(made_by=f'source "{stream.name}"')
        stream.lanes.append(Lane(stream.name, stream, spec))
        for name, flow in self.graph.flows.items():
            for parent in [lane for lane in stream.lanes if lane.name in flow.inputs]:
                stream.lanes.append(self._bind_lane(name, parent, problems))
        stream.block_size = _block_size(stream)
        backlog = max(2, ceil(LIVE_BACKLOG_S * spec.data.rate_hz / stream.block_size))
        for lane in stream.lanes[1:]:
            with problems.at(f"flows.{lane.name}.queue"):
                override = QueueOverride() if stream.private else self.graph.flows[lane.name].queue
                lane.queue = _rule(stream, backlog if stream.live else FILE_QUEUE, override)
        return stream

    def _bind_lane(self, name: str, parent: Lane, problems: Problems) -> Lane:
        flow, stream = self.graph.flows[name], parent.stream
        places = [f"stage {i} ({node.label})" for i, node in enumerate(flow.stages, 1)]
        stages: list[Any] = [None] * len(places)
        for i, node in enumerate(flow.stages):
            with problems.at(f"flows.{name}, {places[i]}"):
                stages[i] = node.make(stream.name)

        spec = parent.spec.replace(members=parent.spec.members - {"event"})
        if parent.parent:
            spec = spec.replace(made_by=f'flow "{parent.name}"')
        lane = Lane(name, stream, spec, parent, skip_errors=flow.skip_errors)
        for i, stage in enumerate(stages):
            place = f"flows.{name}, {places[i]}"
            # After a refusal anything may follow, so that later stages report only their own.
            given, lane.spec = lane.spec, lane.spec.adding(*MEMBERS).replace(exact=False, labels=())
            with problems.at(place):
                if stage is None:
                    raise Reported
                model, previous = self._next_model(stages[i + 1 :]), stages[i - 1] if i else None
                context = Context(name, stream.name, self._model, self._sessions, model, previous)
                lane.spec = bind(stage, given, context)
                if lane.spec.tensors != given.tensors:
                    lane.spec = lane.spec.replace(made_by=places[i])
            lane.stages.append(BoundStage(place, flow.stages[i].label, stage, lane.spec))
        return lane

    def _model(self, name: str) -> Model:
        self.models[name] = self.graph.model(name)
        return self.models[name]

    def _next_model(self, later: list[Any]) -> Model | None:
        stage = next((stage for stage in later if isinstance(stage, DeviceStage)), None)
        try:
            return self._model(stage.model) if stage else None
        except (Reported, SpecError):  # that stage will say why
            return None

    def _bind_sink(self, name: str, node: SinkNode, problems: Problems) -> BoundSink:
        lanes = [lane for flow in node.inputs for lane in self.lanes(flow)]
        if not lanes:
            raise Reported
        taps = tap(lanes, node.records, node.fields, node.queue, problems, f"sinks.{name}")
        streams, sink = {lane.stream for lane in lanes}, node.make()
        context = SinkContext(
            name=name,
            members=_members(lanes),
            fields=node.fields,
            flows=frozenset(node.inputs),
            streams=frozenset(stream.name for stream in streams),
            live=any(stream.live for stream in streams),
            files=sum(len(stream.files) for stream in streams),
            claim=partial(self.claims.claim, f"sinks.{name}"),
        )
        if hasattr(sink, "bind"):
            sink.bind(context)
        return BoundSink(name, sink, taps)

    def _files_read(self) -> Iterator[Path]:
        yield from self.graph.reads
        for stream in self.streams:
            yield from stream.files
        for model in self.models.values():
            yield from (model.file.path, *model.file.files.values())


def bind(stage: Any, spec: Spec, context: Context) -> Spec:
    """Binds any kind of stage. A custom one may leave out `bind`, its context, or its answer."""
    if isinstance(stage, Stage):
        return stage.bind(spec, context)
    declared = None
    if method := getattr(stage, "bind", None):
        declared = method(*(spec, context)[: len(inspect.signature(method).parameters)])
    if not isinstance(declared, Spec | None):
        raise SpecError(f"bind must return a Spec or None, not a {type(declared).__name__}.")
    return (declared or spec.replace(exact=False)).adding("values", "custom")


def tap(
    lanes: list[Lane],
    records: Records | None,
    fields: Sequence[str] | None,
    override: QueueOverride,
    problems: Problems,
    place: str,
) -> list[Tap]:
    members = _members(lanes)
    if records == "events" and "event" not in members:
        problems.add(
            place, 'records = "events", but no input has a trigger. Add one, or use "all".'
        )
    for path in fields or ():
        with problems.at(f"{place}.fields"):
            check_path(path, members)
    taps = []
    for lane in lanes:
        events_only = records == "events" if records else "event" in lane.spec.members
        with problems.at(f"{place}.queue"):
            taps.append(Tap(lane, events_only, fields, _rule(lane.stream, SINK_QUEUE, override)))
    return taps


def _members(lanes: list[Lane]) -> frozenset[str]:
    members = {name for lane in lanes for name in lane.spec.members}
    if "custom" in members or any(lane.spec.tensors for lane in lanes):
        members.add("tensors")
    return frozenset(members)


def _rule(stream: Stream, size: int, override: QueueOverride) -> QueueRule:
    if stream.live and override.when_full == "block":
        raise SpecError(
            f'"block" would stall the live source "{stream.name}". '
            'Use "drop_oldest" or "drop_newest", with a larger size if need be.'
        )
    default = QueueRule(size, "drop_oldest" if stream.live else "block")
    return QueueRule(override.size or default.size, override.when_full or default.when_full)


def _block_size(stream: Stream) -> int:
    data = stream.lanes[0].spec.data
    hops = [bound.spec.hop_s for lane in stream.lanes for bound in lane.stages]
    hop = min((max(1, round(hop_s * data.rate_hz)) for hop_s in hops if hop_s), default=0)
    if stream.live or Path("-") in stream.files:
        most = max(1, round(LIVE_BLOCK_S * data.rate_hz))
        return ceil(hop / ceil(hop / most)) if hop else most  # a whole number of blocks to a hop
    if data.kind == "sound":
        most = round(FILE_BLOCK_S * data.rate_hz)
        return min(most, FILE_BLOCK_MOMENTS * hop or most)
    item_bytes = max(1, prod(data.shape) * np.dtype(data.dtype).itemsize)
    return max(1, min(FILE_BLOCK_BYTES // item_bytes, FILE_BLOCK_MOMENTS * (hop or 1)))


def _no_session(model: Model) -> Session:
    raise SpecError(
        f'model "{model.name}" is not running yet. Open a session in process, not bind.'
    )
