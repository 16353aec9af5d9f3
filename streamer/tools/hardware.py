"""The microphones, cameras and accelerators on this machine."""

from typing import Any

from streamer.config import registry
from streamer.core.errors import explain

_KINDS: tuple[registry.Kind, ...] = ("source", "backend")


def hardware() -> list[dict[str, Any]]:
    """For each type that can look for its hardware: what it `found`, or its `problem`."""
    types = [(kind, name) for kind in _KINDS for name in registry.names(kind)]
    return [entry for each in types if (entry := _entry(*each))]


def _entry(kind: registry.Kind, name: str) -> dict[str, Any] | None:
    try:
        found, problem = getattr(registry.find(kind, name), "discover", lambda: None)(), None
    except Exception as error:
        found, problem = [], explain(error)
    entry = {"kind": kind, "type": name, "found": found, "problem": problem}
    return None if found is None else entry
