"""The hardware on this machine, and lending it to others."""

from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.commands.arguments import File, Json, Settings

app = typer.Typer()


@app.command()
def devices(json: Json = False) -> None:
    """List the microphones, cameras and accelerators here."""
    from streamer.cli.hardware import list_hardware

    list_hardware(json)


@app.command()
def serve(
    file: File,
    nats: Annotated[
        str,
        typer.Option(
            metavar="URL", envvar="NATS_URL", help="nats://[user:password@]host:4222, or tls://."
        ),
    ],
    settings: Settings = None,
    credentials: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .creds file, or an nkey seed's.")
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate that signed the server's.")
    ] = None,
    cert_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A certificate to show to the server.")
    ] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key.")] = None,
) -> None:
    """Offer a file's models to pipelines on other machines."""
    from streamer.backends.nats.connection import Server
    from streamer.cli.serving import serve_models

    server = Server(
        url=nats, credentials=credentials, ca_file=ca_file, cert_file=cert_file, key_file=key_file
    )
    serve_models(file, settings, server)


@app.command(hidden=True)
def worker() -> None:
    """What an ssh device starts on the other machine."""
    from streamer.tools.boarding import Board

    Board().serve()
