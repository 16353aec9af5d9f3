"""Converts models for an accelerator."""

from collections.abc import Callable
from pathlib import Path

from streamer.core.errors import SpecError, unknown
from streamer.tools.conversion.om import to_om
from streamer.tools.conversion.request import Conversion, Progress, Request

__all__ = ["Conversion", "Request", "convert"]


def convert(request: Request, progress: Progress = lambda line: None) -> Conversion:
    """A converter's failure is a result. A request that cannot be tried raises `SpecError`."""
    to = (request.to or (request.output or Path()).suffix).lower().removeprefix(".")
    if not to:
        raise SpecError(f"say what to make, with --to. Choose from: {', '.join(_FORMATS)}.")
    if to not in _FORMATS:
        raise SpecError(unknown("format", to, _FORMATS))
    output = request.output or Path(f"{request.models[0].stem}.{to}")
    if output.suffix.lower() != f".{to}" or output.is_dir():
        raise SpecError(f"-o {output} must name a file that ends in .{to}.")
    if not output.parent.is_dir():
        raise SpecError(f"there is no folder {output.parent}. Make it, or change -o.")
    for model in request.models:
        if not model.is_file():
            raise SpecError(f"there is no file {model}. Check the path.")
        if output.exists() and output.samefile(model):
            raise SpecError(f"{output} is one of the models. Give another name with -o.")
    return _FORMATS[to](request, output, progress)


def _to_nef(request: Request, output: Path, progress: Progress) -> Conversion:
    from streamer.backends.kneron.combine import combine

    if request != Request(models=request.models, to=request.to, output=request.output):
        raise SpecError("--to nef takes only the models and -o. Leave the other options out.")
    return Conversion(output=str(output), notes=combine(list(request.models), output))


_FORMATS: dict[str, Callable[[Request, Path, Progress], Conversion]] = {"om": to_om, "nef": _to_nef}
