"""Finding a pipeline or component to start from."""

from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.commands.arguments import Json

app = typer.Typer()


@app.command()
def init(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The pipeline to copy, or to make with --from."),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Start from MACE's deployment file. Give it again for the devices file.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """List the ready pipelines, or copy one here."""
    from streamer.cli.starting import copy_pipeline, import_deployment, list_pipelines

    if files:
        import_deployment(files, name, json)
    elif name:
        copy_pipeline(name, json)
    else:
        list_pipelines(json)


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
