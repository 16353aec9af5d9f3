"""Proving a pipeline: its agreement with another, its accuracy and its speed."""

from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.commands.arguments import File, Inputs, Json, Output, Settings

app = typer.Typer()

Require = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CONDITION",
        help="Exit 3 unless a figure of the JSON passes, as in 'accuracy>=0.9'. Repeatable.",
    ),
]
Page = Annotated[
    Path | None,
    typer.Option(metavar="FILE.html", help="Write a page with plots and the worst inputs."),
]


@app.command()
def compare(
    file: File,
    inputs: Inputs = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIANT", help="KEY=VALUE as for --set, a model, or a pipeline. Repeatable."
        ),
    ] = None,
    against_outputs: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Outputs saved on a board.")
    ] = None,
    save_inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Write the model's inputs, to run on a board."),
    ] = None,
    random: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use N random tensors as the input.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For --random.")] = 0,
    min_cosine: Annotated[
        float | None,
        typer.Option(
            metavar="X", min=0, max=1, help="By default 0.999, or 0.98 if quantized. 0 tests none."
        ),
    ] = None,
    settings: Settings = None,
    require: Require = None,
    report: Page = None,
    json: Json = False,
) -> None:
    """See whether another model, device or runtime agrees."""
    from streamer.cli.proving import prove, show_comparisons
    from streamer.tools import comparison

    options = {
        "against": against or [],
        "against_outputs": against_outputs,
        "save_inputs": save_inputs,
        "random": random,
        "seed": seed,
        "min_cosine": min_cosine,
        "report": report,
    }
    show = None if json else show_comparisons
    raise typer.Exit(prove(comparison.compare, file, inputs, settings, require, options, show))


@app.command("eval")
def evaluate(
    file: File,
    inputs: Inputs = None,
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Timed labels (Audacity, CSV) or COCO JSON. By default, each file's folder.",
        ),
    ] = None,
    flow: Annotated[
        str | None, typer.Option(metavar="NAME", help="The flow to score. By default, the last.")
    ] = None,
    late: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0, help="How long after a label its event may come."),
    ] = 1.0,
    settings: Settings = None,
    require: Require = None,
    report: Page = None,
    json: Json = False,
) -> None:
    """Score a pipeline on labelled data."""
    from streamer.cli.proving import prove, show_scores
    from streamer.tools import evaluation

    options = {"truth": truth, "flow": flow, "late_s": late, "report": report}
    show = None if json else show_scores
    raise typer.Exit(prove(evaluation.evaluate, file, inputs, settings, require, options, show))


@app.command()
def bench(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A .toml pipeline, a model, or builtin:NAME.")
    ],
    inputs: Inputs = None,
    output: Output = None,
    settings: Settings = None,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="By default: files to their end, 10 if live, 2 for a model."
        ),
    ] = None,
    require: Require = None,
    json: Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Time a pipeline and name its bottleneck, or time a model."""
    from streamer.cli.benching import show_csv, show_timings
    from streamer.cli.proving import prove
    from streamer.tools import timing

    if json and csv:
        raise typer.BadParameter("give --json or --csv, not both.")
    options = {"output": output, "duration_s": duration}
    show = None if json else show_csv if csv else show_timings
    raise typer.Exit(prove(timing.bench, file, inputs, settings, require, options, show))
