"""Paths, topics and URLs that are filled in from each record."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from string import Formatter
from typing import Any, Self
from urllib.parse import quote

from streamer.core.errors import SpecError
from streamer.core.result import BULKY, Result, check_path, full_path

# What divides or steers a path, topic or URL on any system; a dot that would make ".."; and
# Unicode's non-characters, for which a broker hangs up.
_ENDS_OF_PLANES = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_UNSAFE = re.compile(rf'[\x00-\x1f\x7f-\x9f/\\:*?"<>|%#+&\ufdd0-\ufdef{_ENDS_OF_PLANES}]|^[.$]|\.$')
_LONGEST_BYTES = 200
# A value of each type, for trying a format on.
_EXAMPLES = {"t": 0.0, "epoch": 0, "event.id": 1, "event.track": 1, "event.score": 0.0}


class Template:
    """Text with `{name}` or `{name:format}` for members of a record. Each value is one segment."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            parts = list(Formatter().parse(text))
        except ValueError as error:
            raise ValueError(
                f"Its braces do not pair up ({error}). For a brace itself, write two"
            ) from None
        self._parts = [(literal, name, form or "") for literal, name, form, _ in parts]
        self.names = [name for _, name, _ in self._parts if name is not None]

    def __str__(self) -> str:
        return self.text

    @property
    def head(self) -> str:
        """What comes before the first name."""
        first = next(
            (i for i, part in enumerate(self._parts) if part[1] is not None), len(self.text)
        )
        return "".join(literal for literal, _, _ in self._parts[: first + 1])

    @property
    def skeleton(self) -> str:
        """The text with a letter in the place of each name."""
        return "".join(literal + "x" * (name is not None) for literal, name, _ in self._parts)

    def check(self, members: Collection[str]) -> None:
        for _, name, form in self._parts:
            if name is None:
                continue
            check_path(name, members)
            if name.partition(".")[0] in (*BULKY, "classes", "detections") or name in (
                "event",
                "event.box",
                "values",
            ):
                raise SpecError(f"{{{name}}} is not a single value. Try {{label}} or {{stream}}.")
            if name != "time" and not name.startswith("values."):
                try:
                    format(_EXAMPLES.get(name, ""), form)
                except ValueError as error:
                    raise SpecError(f"{{{name}:{form}}} has a wrong format: {error}.") from None

    def fill(self, result: Result | None = None) -> str:
        return "".join(
            literal if name is None else literal + segment(_lookup(result, name), form)
            for literal, name, form in self._parts
        )


class PathTemplate(Template):
    """A template for a file's path. "-" is standard output."""

    @classmethod
    def literal(cls, path: Path) -> Self:
        return cls(str(path).replace("{", "{{").replace("}", "}}"))

    @property
    def folder(self) -> Path:
        """The deepest one that holds every path that this can give."""
        return Path(f"{self.head}_" if self.names else self.head).parent

    def under(self, folder: Path) -> Self:
        if self.text == "-":
            return self
        return type(self)(str(self.literal(folder).text / Path(self.text).expanduser()))


def _lookup(result: Result | None, path: str) -> Any:
    value: Any = result
    for name in full_path(path).split(".", 1):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def segment(value: Any, form: str = "") -> str:
    text = "none" if value is None else format(value, form)
    text = _UNSAFE.sub(lambda match: "%2E" if match[0] == "." else quote(match[0], safe=""), text)
    return text.encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore") or "none"
