"""A pipeline's parts and how they are joined, under the names that its statistics use."""

from collections.abc import Sequence
from typing import Any

from streamer.core.stage import DeviceStage
from streamer.engine.graph import Graph
from streamer.engine.lanes import Lane, Stream


def layout(graph: Graph, streams: Sequence[Stream]) -> dict[str, Any]:
    """Each flow comes after its inputs."""
    lanes = [lane for stream in streams for lane in stream.lanes]
    return {
        "sources": [
            {
                "name": stream.name,
                "type": graph.sources[stream.name].type,
                "gives": str(stream.lanes[0].spec.data),
            }
            for stream in streams
        ],
        "flows": [
            _flow(name, [lane for lane in lanes if lane.name == name]) for name in graph.flows
        ],
        "sinks": [
            {
                "name": name,
                "type": node.type,
                "inputs": [
                    _edge(each, f"sinks.{name}") for each in lanes if each.name in node.inputs
                ],
            }
            for name, node in graph.sinks.items()
        ],
    }


def _flow(name: str, lanes: list[Lane]) -> dict[str, Any]:
    return {
        "name": name,
        "inputs": [_edge(lane.parent, name) for lane in lanes if lane.parent],
        "stages": [
            {
                "name": bound.place,
                "label": bound.label,
                "model": bound.stage.model if isinstance(bound.stage, DeviceStage) else None,
            }
            for bound in lanes[0].stages
        ],
    }


def _edge(lane: Lane, reader: str) -> dict[str, str]:
    return {"from": lane.name, "stream": lane.stream.name, "queue": f"{lane.label} -> {reader}"}
