"""The microphones and cameras on this machine."""

from typing import Any

from streamer.config import registry
from streamer.core.errors import explain


def hardware() -> list[dict[str, Any]]:
    """For each type of source that can look for its hardware: what it `found`, or its `problem`."""
    report = []
    for name in registry.names("source"):
        try:
            discover = getattr(registry.find("source", name), "discover", lambda: None)
            if (found := discover()) is not None:
                report.append({"type": name, "found": found, "problem": None})
        except Exception as error:
            report.append({"type": name, "found": [], "problem": explain(error)})
    return report
