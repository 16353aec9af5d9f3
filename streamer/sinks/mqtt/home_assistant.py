"""Events as Home Assistant's entities: www.home-assistant.io/integrations/mqtt/#mqtt-discovery"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from streamer.core.errors import SpecError
from streamer.core.result import Result
from streamer.core.spec import Spec

#: Payloads by topic.
Retained = dict[str, str]


class HomeAssistant:
    """One device, with an `event` for each trigger and a `binary_sensor` for what starts and ends.

    Each has a topic of its own, so the sink's `topic` and `fields` are free to be anything.
    """

    def __init__(
        self, name: str, base: str, prefix: str, specs: Mapping[tuple[str, str], Spec]
    ) -> None:
        self._name, self._base, self._prefix = name, base, prefix
        self._specs = {key: spec for key, spec in specs.items() if "event" in spec.members}
        if not self._specs:
            raise SpecError("home_assistant announces events. Add a trigger or alert to the flow.")
        #: Where Home Assistant says that it has started, and where the sensors' states are.
        self.birth_topic, self.states = f"{prefix}/status", f"{base}/binary_sensor/"
        self._labels: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._open: dict[str, set[tuple[str, int]]] = {}

    def announce(self) -> Retained:
        """The entities that are known before any event."""
        retained: Retained = {}
        for (flow, stream), spec in self._specs.items():
            alerts = "event.track" in spec.members
            if spec.watched and not alerts:
                retained |= self._event_entity(flow, stream, *spec.watched)
            for label in spec.watched if spec.events == "starts and ends" else ():
                for zone in spec.zones if "event.zone" in spec.members else [None]:
                    retained |= self._sensor(stream, label, zone, alerts)
        return retained

    def update(self, result: Result) -> Retained:
        """What changes with this record. A label that was not foreseen is announced now."""
        if not (event := result.event):
            return {}
        flow, stream, alerts = result.flow, result.stream, event.track is not None
        retained: Retained = {}
        if not alerts and event.label not in self._labels[flow, stream]:
            retained |= self._event_entity(flow, stream, event.label)
        if alerts or self._specs[flow, stream].events == "starts and ends":
            topic = self.states + self._id(stream, event.label, event.zone)
            if topic not in self._open:
                retained |= self._sensor(stream, event.label, event.zone, alerts)
            present = self._open[topic]
            (present.add if event.kind == "start" else present.discard)((flow, event.id))
            retained[topic] = "ON" if present else "OFF"
        return retained

    def event(self, result: Result) -> tuple[str, bytes] | None:
        """The topic and payload that fire a trigger's entity."""
        event = result.event
        if not event or event.kind != "start" or event.track is not None:
            return None
        payload = {"event_type": event.label, "score": event.score, "id": event.id}
        topic = f"{self._base}/event/{self._id(result.stream, result.flow)}"
        return topic, json.dumps(payload).encode()

    def _event_entity(self, flow: str, stream: str, *labels: str) -> Retained:
        known = self._labels[flow, stream]
        known += dict.fromkeys(labels)
        return self._config("event", (stream, flow), event_types=known)

    def _sensor(self, stream: str, label: str, zone: str | None, alerts: bool) -> Retained:
        parts = stream, label, zone
        topic = self.states + self._id(*parts)
        self._open[topic] = set()
        kind = {"device_class": "occupancy"} if alerts else {}
        return self._config("binary_sensor", parts, **kind) | {topic: "OFF"}

    def _config(self, component: str, parts: tuple[str | None, ...], **more: Any) -> Retained:
        unique = self._id(*parts)
        config = {
            "name": " ".join(filter(None, parts)),
            "unique_id": unique,
            "state_topic": f"{self._base}/{component}/{unique}",
            "availability_topic": f"{self._base}/status",
            "device": {"identifiers": [self._id()], "name": self._name, "model": "streamer"},
            "origin": {"name": "streamer"},
        }
        return {f"{self._prefix}/{component}/{unique}/config": json.dumps(config | more)}

    def _id(self, *parts: str | None) -> str:
        """Only ASCII letters, digits, _ and - may be used. The hash tells apart what they blur."""
        words = ["streamer", self._name, *parts]
        digest = hashlib.sha256(json.dumps(words).encode()).hexdigest()[:8]
        return re.sub(r"[^a-zA-Z0-9-]+", "_", f"{'_'.join(filter(None, words))[:100]}_{digest}")
