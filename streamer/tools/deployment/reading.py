"""MACE's deployment and devices files, which are YAML."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamer.core.errors import SpecError, require

LARGEST_BYTES = 1 << 16
#: An alias repeats any part for a few bytes, so the size alone does not bound the work.
MOST_ITEMS = 100
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Section:
    """A mapping that knows its place, for messages. Keys that nobody asks for are ignored."""

    file: Path
    place: str
    values: Mapping[str, Any]

    def texts(self, key: str) -> list[str]:
        """One value may stand for a list of one."""
        given = self._given(key) or []
        items = given if isinstance(given, list) else [given]
        if not all(isinstance(item, str) for item in items):
            raise self.wrong(key, "must be text, or a list of texts.")
        for unset in filter(None, map(_VARIABLE.search, items)):
            raise self.wrong(key, f"needs the environment variable {unset[1]}. Set it.")
        return [item.strip() for item in items]

    def text(self, key: str, default: str = "") -> str:
        return next(iter(self.texts(key)), default)

    def sections(self, key: str) -> dict[str, "Section"]:
        """Those of a mapping by their names, or of a list by their numbers."""
        given = self._given(key)
        items = dict(enumerate(given)) if isinstance(given, list) else given
        if not items or not isinstance(items, dict):
            raise self.wrong(key, "is missing or empty. Check its spelling and indentation.")
        for name, item in items.items():
            if not isinstance(item, dict):
                raise self.wrong(f"{key}.{name}", "must have keys, indented beneath it.")
        return {
            str(name): Section(self.file, f"{self.place}{key}.{name}.", item)
            for name, item in items.items()
        }

    def wrong(self, key: str, why: str) -> SpecError:
        return SpecError(f"{self.file}: {self.place}{key} {why}")

    def _given(self, key: str) -> Any:
        if isinstance(given := self.values.get(key), list | dict) and len(given) > MOST_ITEMS:
            raise self.wrong(key, f"has over {MOST_ITEMS} entries. Leave some out.")
        return given


def read_yaml(path: Path) -> Section:
    yaml = require("yaml", "mace")
    if not path.is_file():
        raise SpecError(f"there is no file {path}. Check the path.")
    if path.stat().st_size > LARGEST_BYTES:
        raise SpecError(f"{path} is over 64 KB, which no deployment file is. Check the path.")
    try:
        text = _VARIABLE.sub(lambda m: os.environ.get(m[1], m[0]), path.read_text("utf-8-sig"))
        # This loader leaves every value as text, so that a name such as 010 stays as it is.
        values = yaml.load(text, yaml.BaseLoader)
    except UnicodeDecodeError:
        raise SpecError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark, why = getattr(error, "problem_mark", None), getattr(error, "problem", "unreadable")
        line = f", line {mark.line + 1}" if mark else ""
        raise SpecError(f"{path}{line}: this is not YAML ({why}). Correct it.") from None
    if not isinstance(values, dict) or not {"models", "devices"} & values.keys():
        raise SpecError(f"{path} has neither models nor devices. Give one of MACE's own files.")
    return Section(path, "", values)
