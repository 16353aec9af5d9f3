"""The command line."""

import os
import sys
from typing import Annotated

import typer

from streamer.cli.commands import devices, models, pipelines, proofs, starting

app = typer.Typer(
    help="Runs quantized models on microphones, cameras, sensors and files.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would show local variables, secrets among them
    context_settings={"help_option_names": ["-h", "--help"]},
)
for subject in (pipelines, starting, devices, models, proofs):
    app.add_typer(subject.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"streamer {version('streamer-engine')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the release.")
    ] = False,
) -> None:
    pass


def keep_libraries_to_one_thread() -> None:
    """Our arithmetic is too small for BLAS or OpenCV to share out, and their idle threads spin."""
    for pool in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")


def main() -> None:
    keep_libraries_to_one_thread()
    from streamer.cli.exiting import exit_status
    from streamer.cli.logging import show_log

    show_log()
    sys.exit(exit_status(lambda: app(prog_name="streamer")))
