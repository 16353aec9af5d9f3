"""Working with model files."""

from typing import Annotated

import typer

from streamer.cli.commands.arguments import Json

app = typer.Typer()


@app.command()
def inspect(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or builtin:NAME.")],
    json: Json = False,
) -> None:
    """Show a model's tensors, labels and operators."""
    from streamer.cli.inspecting import show_model

    show_model(model, json)
