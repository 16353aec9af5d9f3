"""The command line. This file only declares it: each command imports what it needs when run."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Runs quantized models on microphones, cameras, sensors and files.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would show local variables, secrets among them
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[Path, typer.Argument(metavar="FILE", help="A pipeline file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="[NAME=]X",
        help="For the source: files, a folder, -, mic[:NAME], camera:N or a URL. Repeatable.",
    ),
]
Output = Annotated[
    str | None,
    typer.Option(
        metavar="PATH",
        help="For the sinks: .jsonl, .csv, .msgpack, .mp4, .jpg, or - for JSON Lines.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change an option: flows.spot.mfcc.hop_s=0.02. Repeatable.",
    ),
]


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
    debug: Annotated[
        bool, typer.Option("--debug", help="Show the traceback of a failure.")
    ] = False,
) -> None:
    """Run a pipeline."""
    from streamer.cli.loading import load_pipeline
    from streamer.cli.running import run_pipeline

    raise typer.Exit(
        run_pipeline(load_pipeline(file, inputs, output, settings), duration, stats, debug)
    )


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


@app.command()
def init(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The pipeline to copy.")
    ] = None,
    json: Json = False,
) -> None:
    """List the ready pipelines, or copy one here."""
    from streamer.cli.starting import copy_pipeline, list_pipelines

    copy_pipeline(name) if name else list_pipelines(json)


@app.command("list")
def list_(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[TYPE]", help="A type such as mfcc, or a kind such as sinks."),
    ] = None,
    json: Json = False,
) -> None:
    """List the components, or the options of one."""
    from streamer.cli.listing import list_components

    list_components(name, json)


@app.command()
def devices(json: Json = False) -> None:
    """List the microphones and cameras here."""
    from streamer.cli.hardware import list_hardware

    list_hardware(json)


@app.command()
def inspect(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or builtin:NAME.")],
    json: Json = False,
) -> None:
    """Show a model's tensors, labels and operators."""
    from streamer.cli.inspecting import show_model

    show_model(model, json)


def main() -> None:
    # Our arithmetic is too small for BLAS to share out, and its idle threads spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from streamer.cli.exiting import exit_status

    sys.exit(exit_status(lambda: app(prog_name="streamer")))
