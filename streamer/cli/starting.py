"""`streamer init`."""

import shlex
import sys
from pathlib import Path

from streamer.cli.printing import print_json, print_table
from streamer.config.shipped import shipped_pipelines
from streamer.core.errors import SpecError, explain, unknown
from streamer.core.text import printable


def list_pipelines(json: bool) -> None:
    # Each begins with a comment that says what it does.
    summaries = {
        name: path.read_text("utf-8").partition("\n")[0].lstrip("# ")
        for name, path in shipped_pipelines().items()
    }
    if json:
        print_json([{"name": name, "summary": summary} for name, summary in summaries.items()])
    else:
        print_table(list(summaries.items()))


def copy_pipeline(name: str, json: bool) -> None:
    name, shipped = name.removesuffix(".toml"), shipped_pipelines()
    if name not in shipped:
        raise SpecError(unknown("pipeline", name, shipped))
    _write_new(Path(f"{name}.toml"), shipped[name].read_bytes())
    if json:
        print_json({"file": f"{name}.toml", "notes": []})


def import_deployment(files: list[Path], name: str | None, json: bool) -> None:
    from streamer.tools.deployment import from_deployment

    started = from_deployment(files, name)
    _write_new(Path(started.file_name), started.text.encode(errors="replace"))
    for note in started.notes:
        print(f"To do: {printable(note)}", file=sys.stderr)
    if json:
        print_json({"file": started.file_name, "notes": started.notes})


def _write_new(target: Path, content: bytes) -> None:
    try:
        with target.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise SpecError(f"{target} is already here. Move it away, to get a new copy.") from None
    except OSError as error:
        raise SpecError(explain(error)) from None
    print(f"Wrote {target}. Try: streamer run {shlex.quote(str(target))}", file=sys.stderr)
