"""Reads a pipeline file into plain tables."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamer.core.errors import PipelineError, Problems, explain, unknown

KINDS = ("sources", "devices", "models", "flows", "sinks")
LARGEST_BYTES = 1 << 20
DEEPEST = 32
_TOO_DEEP = f"its values are nested too deeply, past the limit of {DEEPEST} levels. Flatten them."
# tomllib takes time and memory by the square of a dotted key's length, so this is looked for first.
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{DEEPEST}}}")

#: For each kind, its tables by name.
Document = dict[str, dict[str, dict[str, Any]]]


def read_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_BYTES + 1)
        if len(content) > LARGEST_BYTES:
            raise PipelineError(f"{path} is over 1 MB, which no pipeline file is. Is it a model?")
        text = content.decode("utf-8-sig")
        if _LONG_KEY.search(text) or _depth(raw := tomllib.loads(text)) > DEEPEST:
            raise PipelineError(f"{path}: {_TOO_DEEP}")
        return raw
    except FileNotFoundError:
        raise PipelineError(f"{path}: no such file. `streamer init` lists ready ones.") from None
    except OSError as error:
        raise PipelineError(explain(error)) from None
    except UnicodeDecodeError:
        raise PipelineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise PipelineError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise PipelineError(f"{path}: this is not TOML: {error}. {_advice(error, text)}") from None


def tables_of(raw: Mapping[str, Any], problems: Problems) -> Document:
    """A copy of the well-formed part, which overrides are free to change."""
    document: Document = {kind: {} for kind in KINDS}
    for kind, tables in raw.items():
        if kind not in KINDS:
            problems.add(kind, unknown("kind of table", kind, KINDS))
        elif not isinstance(tables, Mapping):
            problems.add(kind, f"each needs a table with a name, such as [{kind}.main].")
        else:
            for name, table in tables.items():
                if isinstance(table, Mapping):
                    document[kind][name] = _copied(table)
                else:
                    problems.add(
                        kind, f"{name} stands outside any table. Begin one with [{kind}.NAME]."
                    )
    return document


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) in (list, tuple) else value


def _advice(error: ValueError, text: str) -> str:
    """The line itself is never shown, as it may hold a password."""
    number = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    if "\r" in line.rstrip():
        return "Its lines end in CR alone. Save it with LF or CRLF line endings."
    if line.startswith("```"):
        return "Remove the lines of backticks that were copied with it."
    if re.search(r"[^\S \t\r]|[\u200b\ufeff]", line):
        return "That line holds a no-break or invisible space. Type it again."
    if "\\" in line:
        return "For a path with backslashes, use forward slashes, or on Windows 'single quotes'."
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return "Replace its curly quotes with straight ones."
    if re.search(r"=\s*(True|False)\b", line):
        return "Write true and false in lower case."
    if re.search(r"=\s*(\d+,\d|\.\d)", line):
        return "Write a number as 0.5."
    if "twice" in str(error) or "overwrite" in str(error):
        return "Give each table and key once."
    return "Check the quotes, commas and brackets there and on the line before."
