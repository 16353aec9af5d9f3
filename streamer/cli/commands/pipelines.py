"""Running and checking a pipeline."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.commands.arguments import File, Inputs, Json, Output, Settings

app = typer.Typer()


@app.command()
def run(
    file: File,
    inputs: Inputs = None,
    output: Output = None,
    settings: Settings = None,
    duration: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Stop after this long by the clock."),
    ] = None,
    stats: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write counts and timings here at exit, as JSON."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish an interrupted batch of files.")
    ] = False,
    web: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT", help="Serve a live page, /metrics, /healthz and /events."
        ),
    ] = None,
    debug: Annotated[
        bool, typer.Option("--debug", help="Show the traceback of a failure.")
    ] = False,
) -> None:
    """Run a pipeline."""
    gc.disable()  # it would take a tenth of the start-up, and imports leave it nothing to find
    from streamer.cli.loading import load_pipeline
    from streamer.cli.running import run_pipeline

    pipeline = load_pipeline(file, inputs, output, settings, web)
    gc.freeze()
    gc.enable()
    raise typer.Exit(run_pipeline(pipeline, duration, stats, debug, resume))


@app.command()
def check(
    file: File,
    inputs: Inputs = None,
    output: Output = None,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Show a pipeline's graph, or all its problems."""
    from streamer.cli.checking import check_pipeline

    check_pipeline(file, inputs, output, settings, json)
