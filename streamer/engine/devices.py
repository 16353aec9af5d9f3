"""All the devices of one run."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

from streamer.core.model import Model, Session
from streamer.engine.device import Device
from streamer.engine.graph import DeviceNode


class Devices:
    def __init__(self, nodes: Mapping[str, DeviceNode], models: Mapping[str, Model]) -> None:
        self._models = models
        self._devices = {
            name: Device(name, node, used)
            for name, node in nodes.items()
            if (used := [model for model in models.values() if model.device == name])
        }

    async def open(self) -> None:
        for device in self._devices.values():
            await device.open()

    def session(self, model: Model, live: bool) -> Session:
        return self._devices[model.device].session(model)

    def capacity(self, model: str) -> int:
        """How many of a model's requests can run at once."""
        return self._devices[self._models[model].device].node.workers

    def statistics(self) -> list[dict[str, Any]]:
        return [device.statistics() for device in self._devices.values()]

    def close(self) -> Iterator[threading.Thread]:
        """Lets its threads end, and yields them."""
        for device in self._devices.values():
            device.close()
            yield from device.threads
