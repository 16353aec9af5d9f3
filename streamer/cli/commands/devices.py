"""The hardware on this machine."""

import typer

from streamer.cli.commands.arguments import Json

app = typer.Typer()


@app.command()
def devices(json: Json = False) -> None:
    """List the microphones and cameras here."""
    from streamer.cli.hardware import list_hardware

    list_hardware(json)
