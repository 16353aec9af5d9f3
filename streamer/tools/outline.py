"""A checked pipeline's graph, with the spec and queue of each edge."""

from typing import Any

from streamer.config.pipeline import Pipeline, plan_of
from streamer.core.secrets import redact


def outline(pipeline: Pipeline) -> dict[str, Any]:
    plan = plan_of(pipeline)
    graph, streams = plan.graph, {stream.name: stream for stream in plan.streams}
    return {
        "sources": [
            {
                "name": name,
                "type": graph.sources[name].type,
                "live": stream.live,
                "files": len(stream.files),
                "gives": str(stream.lanes[0].spec),
            }
            for name, stream in streams.items()
        ],
        "models": [
            {
                "name": name,
                "path": redact(str(model.file.path)),
                "device": model.device,
                "type": graph.devices[model.device].type,
                "inputs": [str(tensor) for tensor in model.inputs],
                "labels": len(model.labels),
            }
            for name, model in plan.models.items()
        ],
        "flows": [
            {
                "name": name,
                "stream": lane.stream.name,
                "input": lane.parent.label,
                "queue": lane.queue._asdict(),
                "stages": [{"name": each.label, "gives": str(each.spec)} for each in lane.stages],
            }
            for name in graph.flows
            for lane in plan.lanes(name)
            if lane.parent
        ],
        "sinks": [
            {
                "name": sink.name,
                "type": graph.sinks[sink.name].type,
                "input": tap.lane.label,
                "records": "events" if tap.events_only else "all",
                "queue": tap.queue._asdict(),
            }
            for sink in plan.sinks
            for tap in sink.taps
        ],
        "unused": [f"sources.{name}" for name in graph.sources if name not in streams],
    }
