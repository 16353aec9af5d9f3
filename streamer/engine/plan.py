"""The forward pass: binds every stage for every stream, and every sink."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from streamer.core.errors import Problems, Reported, SpecError
from streamer.core.model import Model, Session
from streamer.core.result import MEMBERS
from streamer.core.sink import Sink, SinkContext
from streamer.core.spec import CUSTOM, Spec
from streamer.core.stage import Context, DeviceStage, Stage
from streamer.engine.claims import Claims
from streamer.engine.graph import Graph, QueueOverride, SinkNode
from streamer.engine.lanes import BoundStage, Lane, Stream, backlog, block_size, queue_rule
from streamer.engine.layout import layout
from streamer.engine.taps import Tap, members_of, taps_for


class Sessions(Protocol):
    def __call__(self, model: Model, live: bool) -> Session: ...


@dataclass(frozen=True)
class BoundSink:
    name: str
    sink: Any
    taps: list[Tap]


class Plan:
    """A fresh, bound instance of every component. Nothing is opened."""

    def __init__(
        self,
        graph: Graph,
        problems: Problems,
        sessions: Sessions | None = None,
        statistics: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        self.graph, self._sessions, self._statistics = graph, sessions or _no_session, statistics
        self.models: dict[str, Model] = {}
        self.streams: list[Stream] = []
        self.sinks: list[BoundSink] = []
        read = {name for node in graph.flows.values() for name in node.inputs}
        read.update(name for node in graph.sinks.values() for name in node.inputs)
        for name, node in graph.sources.items():
            if name in read:
                stream = Stream(name, node.source, node.source.live)
                with problems.at(f"sources.{name}"):
                    stream.files = node.source.files()[graph.files_done.get(name, 0) :]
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
        stream.block_size = block_size(stream)
        for lane in stream.lanes[1:]:
            with problems.at(f"flows.{lane.name}.queue"):
                override = QueueOverride() if stream.private else self.graph.flows[lane.name].queue
                lane.queue = queue_rule(stream, backlog(stream), override, blocks=True)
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
        session = partial(self._sessions, live=stream.live)
        event_ids = count(self.graph.events_done.get((name, stream.name), 0) + 1)
        context = Context(name, stream.name, event_ids, self._model, session)
        around = [None, *stages, None]
        for i, stage in enumerate(stages):
            place, given = f"flows.{name}, {places[i]}", lane.spec
            # After a refusal anything may follow, so that later stages report only their own.
            lane.spec = given.adding(*MEMBERS, CUSTOM).replace(exact=False, labels=())
            with problems.at(place):
                if stage is None:
                    raise Reported
                model = partial(self._next_model, stages[i + 1 :])
                here = replace(
                    context, next_model=model, previous=around[i], following=around[i + 2]
                )
                lane.spec = bind(stage, given, here)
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
        except SpecError:
            raise Reported from None  # that stage will say why

    def _bind_sink(self, name: str, node: SinkNode, problems: Problems) -> BoundSink:
        lanes = [lane for flow in node.inputs for lane in self.lanes(flow)]
        if not lanes:
            raise Reported
        streams, sink, place = {lane.stream for lane in lanes}, node.make(), f"sinks.{name}"
        asking = sink if isinstance(sink, Sink) else None
        taps = taps_for(lanes, problems, place, node.records, node.fields, node.queue, asking)
        context = SinkContext(
            name=name,
            members=members_of(lanes),
            fields=node.fields,
            live=any(stream.live for stream in streams),
            files=sum(len(stream.files) for stream in streams),
            specs={(lane.name, lane.stream.name): lane.spec for lane in lanes},
            claim=partial(self.claims.claim, place),
            layout=partial(layout, self.graph, self.streams),
            statistics=self._statistics,
            pipeline=self.graph.file and Path(self.graph.file).stem,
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
    return (declared or spec.replace(exact=False)).adding("values", CUSTOM)


def _no_session(model: Model, live: bool) -> Session:
    raise SpecError(
        f'model "{model.name}" is not running yet. Open a session in process, not bind.'
    )
