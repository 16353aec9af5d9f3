"""What is asked of a conversion, and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

#: Called several times a second while a converter runs, with the last line that it printed.
Progress = Callable[[str], object]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `streamer convert`, under their own names."""

    models: Sequence[Path]
    to: str | None = None
    output: Path | None = None
    soc: str | None = None
    weights: Path | None = None
    input_shapes: Sequence[str] = ()
    input_format: str | None = None
    output_nodes: Sequence[str] = ()
    output_type: str | None = None
    precision: str | None = None
    aipp: Path | None = None
    plugin: Path | None = None
    converter: str | None = None
    flags: Sequence[str] = ()
    any_opset: bool = False
    dry_run: bool = False


@dataclass(kw_only=True)
class Conversion:
    #: The file that was written; or else, unless it was a dry run, why there is none.
    output: str | None = None
    problem: str | None = None
    command: list[str] = field(default_factory=list)
    #: What the command needs beyond this process's environment.
    environment: dict[str, str] = field(default_factory=dict)
    log: str | None = None
    notes: list[str] = field(default_factory=list)
    #: For each type of operator and cause: `type`, `count`, `cause` and `examples`.
    unsupported: list[dict[str, Any]] = field(default_factory=list)
