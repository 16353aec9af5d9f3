"""`streamer compare` and `streamer eval`, and what `bench` shares with them."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from streamer.cli.exiting import BAD_USAGE, FAILED, MISSED
from streamer.cli.loading import Downloads
from streamer.cli.printing import print_json, print_table
from streamer.config.overrides import parse_setting
from streamer.core.text import printable
from streamer.engine.run import Run
from streamer.tools import wording
from streamer.tools.trial import Report

_MOST_WORST = 3
_WIDEST_MATRIX = 16


def prove(
    tool: Callable[..., Report],
    file: Path | str,
    inputs: list[str] | None,
    settings: list[str] | None,
    require: list[str] | None,
    options: Mapping[str, Any],
    show: Callable[[Report], None] | None,
) -> int:
    """Prints the report, as JSON unless there is a `show`, and returns the exit status."""
    with ExitStack() as stack:

        def on_start(run: Run) -> None:
            stack.close()  # a terminal has room for one display, and downloads are done
            if sys.stderr.isatty():
                from streamer.cli.status import status_display

                stack.enter_context(status_display(run))

        changes = dict(map(parse_setting, settings or ()))
        common = {"inputs": inputs or (), "set": changes, "require": require or ()}
        report = tool(file, **common, **options, progress=Downloads(stack), on_start=on_start)
    (show or print_json)(report)
    sys.stdout.flush()
    for each in report.get("comparisons", ()):
        for text in wording.failures(each):
            _tell(f"failed: against {each['against']}: {text}")
    for met, text in wording.verdicts(report):
        _tell(text if met else f"failed: {text}")
    if any(verdict["problem"] for verdict in report["requirements"]):
        return BAD_USAGE
    if report["unreadable"]:
        _tell(f"error: {report['unreadable']} of the files could not be read to the end")
        return FAILED
    return 0 if report["passed"] else MISSED


def show_comparisons(report: Report) -> None:
    for number, each in enumerate(report["comparisons"]):
        print("\n" * bool(number) + printable(f"{report['file']} against {each['against']}"))
        print_table(wording.outputs(each), indent=2)
        print()
        worst = [
            *each["worst"][:_MOST_WORST],
            *each.get("events", {}).get("unmatched", ())[:_MOST_WORST],
        ]
        print_table([*wording.agreement(each), *map(_worst, worst)], indent=2)


def show_scores(report: Report) -> None:
    print_table(wording.summary(report))
    tables = [wording.classes(report)]
    if matrix := report.get("confusion"):
        rows = zip(matrix["truth"], matrix["counts"], strict=True)
        grid = [("true \\ given", *matrix["given"])]
        grid += [(label, *(count or "." for count in counts)) for label, counts in rows]
        tables.append(
            grid if len(matrix["given"]) <= _WIDEST_MATRIX else wording.confusions(report)
        )
    if report.get("sweep"):
        tables.append(wording.sweep(report))
    for table in tables:
        if len(table) > 1:
            print()
            print_table(table)
    if report["worst"]:
        print()
        print_table([_worst(spot) for spot in report["worst"][:_MOST_WORST]])


def _worst(spot: Report) -> tuple[str, str]:
    return "worst", f"{wording.place(spot)}: {wording.remark(spot)}"


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)
