"""Writes reference.md from the components' own classes. A test checks that it is current."""

from pathlib import Path

from streamer.config.registry import BUILT_IN
from streamer.tools.catalogue import catalogue

PAGE = Path(__file__).with_name("reference.md")
TITLES = {
    "source": "Sources",
    "stage": "Stages",
    "backend": "Backends",
    "sink": "Sinks",
    "table": "Keys that every table of a kind takes",
}


def section(entry: dict) -> list[str]:
    lines = [f"### {entry['type']}", "", entry["summary"], ""]
    if entry["options"]:
        lines += ["| Option | Takes | Default | Means |", "|---|---|---|---|"]
        lines += [*map(row, entry["options"]), ""]
    return lines


def row(option: dict) -> str:
    default = f"`{option['default']}`" if option["default"] else "required" * option["required"]
    cells = (f"`{option['name']}`", option["takes"], default, option["help"])
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def reference() -> str:
    lines = ["# Reference", "", "`streamer list TYPE` prints the same.", ""]
    lines += ["<!-- Written by write_reference.py. Change the classes, and run that. -->", ""]
    for kind, title in TITLES.items():
        entries = [e for e in catalogue(kind) if kind == "table" or e["type"] in BUILT_IN[kind]]
        links = ", ".join(f"[{entry['type']}](#{entry['type']})" for entry in entries)
        lines += [f"## {title}", "", links, ""]
        lines += [line for entry in entries for line in section(entry)]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
