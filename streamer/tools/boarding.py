"""The far end of an `ssh` device: keeps the models that it is sent, and runs them on a device."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamer.config.library import backend_for, device_node
from streamer.core.errors import PipelineError, SpecError
from streamer.core.hashing import sha256_of
from streamer.core.packet import Array
from streamer.engine.lent import Lent
from streamer.models.fetch import cache_folder
from streamer.remote.service import Service
from streamer.remote.wire import Message


class Board(Service):
    def do_create(self, table: Mapping[str, Any]) -> Message:  # type: ignore[override]
        self._table = table
        if table:
            self._lend(table)
        return {}

    def do_find(self, folder: str, name: str, sha256: str) -> Message:
        """Says whether it has a file. If not, `add` and `keep` follow."""
        self._target, self._sha256 = cache_folder() / folder / name, sha256
        if not self._table:
            self._table = {"type": backend_for(self._target)}
            self._lend(self._table)
        if not (whole := self._target.is_file() and sha256_of(self._target) == sha256):
            self._target.parent.mkdir(parents=True, exist_ok=True)
            self._part = self._target.with_name(f".{os.getpid()}.part")
            self._part.write_bytes(b"")
        return {"path": str(self._target), "whole": whole}

    def do_add(self, piece: Array) -> Message:
        with self._part.open("ab") as file:
            file.write(piece.data)
        return {}

    def do_keep(self) -> Message:
        if sha256_of(self._part) != self._sha256:
            self._part.unlink()
            raise SpecError(f"{self._target.name} changed while it was being sent. Run again.")
        self._part.replace(self._target)
        return {}

    def _lend(self, table: Mapping[str, Any]) -> None:
        try:
            self._backend = Lent("remote", device_node(table, Path.home()))
        except (PipelineError, SpecError) as error:
            raise SpecError(f"remote: {error}") from None
