"""What every source of files shares: finding them."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from streamer.core.errors import SpecError
from streamer.core.source import STANDARD_INPUT, Block, Blocks, Source


@dataclass(kw_only=True)
class FileSource(Source):
    path: Annotated[
        Path | list[Path],
        "A file, a folder with its subfolders, a glob, or a list. They are sorted.",
    ]
    loop: Annotated[bool, "Start again after the last file."] = False
    realtime: Annotated[bool, "Pace the files by the clock, which makes them live."] = False

    #: What a folder gives.
    suffixes: ClassVar[tuple[str, ...]]

    def files(self) -> Sequence[Path]:
        paths = self.path if isinstance(self.path, list) else [self.path]
        if not paths:
            raise SpecError("path is an empty list. Name a file, a folder or a glob.")
        if self.loop and STANDARD_INPUT in paths:
            raise SpecError("standard input can be read only once. Remove loop.")
        return sorted(file for path in paths for file in self._expand(path))

    def _expand(self, path: Path) -> list[Path]:
        if path == STANDARD_INPUT:
            return [path]
        if not (matches := [path] if os.path.lexists(path) else _glob(path)):
            raise SpecError(f"there is no file at {path}. Check the path.")
        files = [
            file for each in matches for file in (self._walk(each) if each.is_dir() else [each])
        ]
        if not files:
            raise SpecError(f"{path} holds no {', '.join(self.suffixes)} file. Check the path.")
        return files

    def _walk(self, folder: Path) -> Iterator[Path]:
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            for name in names:
                if not name.startswith(".") and name.lower().endswith(self.suffixes):
                    yield Path(parent, name)


def naming(file: Path, blocks: Iterable[Block], lacking: str) -> Blocks:
    """Passes on a file's blocks, and puts its name on any error. An empty file is one too."""
    name, some = "standard input" if file == STANDARD_INPUT else file, False
    try:
        for block in blocks:
            some = True
            yield block
    except SpecError as error:
        raise SpecError(f"{name} cannot be read{' to its end' if some else ''}: {error}") from None
    if not some:
        raise SpecError(f"{name} holds no {lacking}")


def _glob(pattern: Path) -> list[Path]:
    """The part of the pattern that exists is taken literally, brackets and all."""
    if (suffix := pattern.suffix[1:]).isascii() and suffix.isalnum():  # recorders write .WAV
        pattern = pattern.with_suffix("." + "".join(f"[{c.lower()}{c.upper()}]" for c in suffix))
    root = next(parent for parent in pattern.parents if parent.is_dir())
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    paths = {root / name for name in found}
    return [path for path in paths if paths.isdisjoint(path.parents)]
