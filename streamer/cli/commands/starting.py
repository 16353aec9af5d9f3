"""Finding a pipeline or component to start from."""

from typing import Annotated

import typer

from streamer.cli.commands.arguments import Json

app = typer.Typer()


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
