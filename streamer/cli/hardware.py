"""`streamer devices`."""

from streamer.cli.printing import print_json, print_table
from streamer.tools.hardware import hardware


def list_hardware(json: bool) -> None:
    report = hardware()
    if json:
        print_json(report)
        return
    for kind in report:
        print(kind["type"])
        rows = [(each["name"], each["use"]) for each in kind["found"]]
        print_table(rows or [(kind["problem"] or "none found",)], indent=2)
