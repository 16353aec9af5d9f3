"""Working with model files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamer.cli.commands.arguments import Json

app = typer.Typer()


@app.command()
def inspect(
    model: Annotated[str, Argument(metavar="MODEL", help="A model file, or builtin:NAME.")],
    target: Annotated[
        str | None, Option(metavar="armnn|omg", help="List the operators that this lacks.")
    ] = None,
    json: Json = False,
) -> None:
    """Show a model's tensors, labels and operators."""
    from streamer.cli.inspecting import show_model

    show_model(model, target, json)


@app.command()
def convert(
    models: Annotated[
        list[Path],
        Argument(metavar="MODEL...", help="An .onnx, .pb or .prototxt; or .nef files to combine."),
    ],
    to: Annotated[
        str | None, Option(metavar="om|nef", help="By default, the suffix of the output.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="By default, the model's name, here."),
    ] = None,
    soc: Annotated[str | None, Option(metavar="CHIP", help="The chip: Ascend310B4.")] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="The .caffemodel, unless it is beside the model.")
    ] = None,
    input_shape: Annotated[
        list[str] | None,
        Option(metavar="[NAME:]SIZES", help="For an open size: x:1,3,224,224. Repeatable."),
    ] = None,
    input_format: Annotated[
        str | None, Option(metavar="ORDER", help="The inputs' axes: NCHW, NHWC, ND.")
    ] = None,
    output_node: Annotated[
        list[str] | None, Option(metavar="NAME", help="End the model here. Repeatable.")
    ] = None,
    output_type: Annotated[
        str | None, Option(metavar="TYPE", help="Of the outputs: FP32, FP16, UINT8, INT8.")
    ] = None,
    precision: Annotated[
        str | None, Option(metavar="MODE", help="fp16 (atc's default), origin, mixed_float16.")
    ] = None,
    aipp: Annotated[
        Path | None, Option(metavar="FILE", help="Settings for preparing pictures on the chip.")
    ] = None,
    plugin: Annotated[
        Path | None, Option(metavar="FOLDER", help="Your own operators, built and installed.")
    ] = None,
    converter: Annotated[
        str | None, Option(metavar="PROGRAM", help="By default atc, or else omg, from PATH.")
    ] = None,
    flag: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Any other flag of the converter's. Repeatable."),
    ] = None,
    any_opset: Annotated[
        bool, Option("--any-opset", help="Try an ONNX opset that atc is not known to take.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the converter's command, and stop.")
    ] = False,
    json: Json = False,
) -> None:
    """Convert a model for Ascend, or combine Kneron models."""
    from streamer.cli.converting import convert_models
    from streamer.tools.conversion import Request

    request = Request(
        models=models,
        to=to,
        output=output,
        soc=soc,
        weights=weights,
        input_shapes=input_shape or (),
        input_format=input_format,
        output_nodes=output_node or (),
        output_type=output_type,
        precision=precision,
        aipp=aipp,
        plugin=plugin,
        converter=converter,
        flags=flag or (),
        any_opset=any_opset,
        dry_run=dry_run,
    )
    raise typer.Exit(convert_models(request, json))
