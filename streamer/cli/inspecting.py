"""`streamer inspect`."""

from typing import Any

from streamer.cli.printing import print_json, print_table
from streamer.tools.inspection import inspect_model

_MOST_LABELS = 20


def show_model(name: str, json: bool) -> None:
    report = inspect_model(name)
    if json:
        print_json(report)
        return
    print_table(
        [("file", f"{report['path']} ({report['bytes']:,} bytes)"), ("sha256", report["sha256"])]
    )
    for model in report["models"]:
        print()
        print_table(
            [
                (side, tensor["name"], tensor["dtype"], tensor["shape"], _quantization(tensor))
                for side in ("input", "output")
                for tensor in model[f"{side}s"]
            ]
        )
        print()
        labels = model["labels"]
        more = f", ... ({len(labels)} in all)" if len(labels) > _MOST_LABELS else ""
        operators = ", ".join(f"{kind} x{count}" for kind, count in model["operators"].items())
        print_table(
            [
                ("labels", ", ".join(labels[:_MOST_LABELS]) + more or "none in the file"),
                ("operators", operators or "not listed"),
                (
                    "state",
                    "kept inside the model" if model["keeps_state"] else "none inside the model",
                ),
            ]
        )


def _quantization(tensor: dict[str, Any]) -> str:
    if (given := tensor["quantization"]) is None:
        return ""
    if "axis" in given:
        return f"{len(given['scale'])} scales along axis {given['axis']}"
    return f"scale {given['scale']:.8g}, zero point {given['zero_point']}"
