"""A pipeline's models and devices. Nothing is fetched or read until a stage asks for it."""

import os
from collections.abc import Iterator
from pathlib import Path

from streamer.config.components import factory, label_of, split
from streamer.config.document import Document
from streamer.config.options import options_of
from streamer.config.registry import BACKEND_FOR_SUFFIX
from streamer.config.tables import DeviceTable
from streamer.config.validation import build
from streamer.core.errors import Problems, Reported, SpecError, unknown
from streamer.core.model import Model
from streamer.engine.graph import DeviceNode
from streamer.models.fetch import Progress
from streamer.models.table import ModelTable

MOST_DEFAULT_WORKERS = 4


class Library:
    def __init__(
        self, document: Document, folder: Path, problems: Problems, progress: Progress | None
    ) -> None:
        self._document, self._problems, self._progress = document, problems, progress
        self.devices: dict[str, DeviceNode] = {}
        self._tables: dict[str, ModelTable] = {}
        self._models: dict[str, Model | None] = {}
        for name, table in document["devices"].items():
            shared, own = split(table, DeviceTable)
            keys = DeviceTable()
            with problems.at(f"devices.{name}"):
                keys = build(DeviceTable, shared, folder)
            with problems.at(f"devices.{name}"):
                make = factory("backend", own, folder, tuple(options_of(DeviceTable)))
                self.devices[name] = DeviceNode(label_of(table), make, keys.workers)
        for name, table in document["models"].items():
            with problems.at(f"models.{name}"):
                model: ModelTable = build(ModelTable, table, folder)
                if model.device is not None and model.device not in document["devices"]:
                    raise SpecError(unknown("device", model.device, document["devices"]))
                self._tables[name] = model

    def model(self, name: str) -> Model:
        if name not in self._document["models"]:
            raise SpecError(unknown("model", name, self._document["models"]))
        if name not in self._models:
            self._models[name] = None
            with self._problems.at(f"models.{name}"):
                self._models[name] = self._read(name)
        if (model := self._models[name]) is None:
            raise Reported
        return model

    def files_read(self) -> Iterator[Path]:
        for table in self._tables.values():
            given = (table.path, table.labels, *table.constants.values())
            yield from (path for path in given if isinstance(path, Path))

    def _read(self, name: str) -> Model:
        if (table := self._tables.get(name)) is None:
            raise Reported
        file = table.fetch(self._progress)
        device = table.device or self._default_device(file.path)
        if device not in self.devices:
            raise Reported
        return table.model(name, device, file, self.devices[device].make().describe(file))

    def _default_device(self, path: Path) -> str:
        backend = backend_for(path)
        name = f"{backend} (default)" if backend in self._document["devices"] else backend
        make = factory("backend", {"type": backend}, Path())
        workers = min(os.cpu_count() or 1, MOST_DEFAULT_WORKERS)
        self.devices.setdefault(name, DeviceNode(backend, make, workers, sparing=True))
        return name


def backend_for(path: Path) -> str:
    if (backend := BACKEND_FOR_SUFFIX.get(path.suffix.lower())) is None:
        raise SpecError(
            f"no runtime is known for {path.name}. "
            f"Use a {', '.join(BACKEND_FOR_SUFFIX)} file, or name the model's device."
        )
    return backend
