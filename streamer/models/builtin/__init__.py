"""The files that `builtin:NAME` stands for."""

from pathlib import Path

from streamer.core.errors import SpecError, unknown

_PREFIX = "builtin:"


def builtin_path(text: str) -> Path | None:
    """The file for a name that begins with "builtin:", and None for any other text."""
    if not text.startswith(_PREFIX):
        return None
    folder = Path(__file__).parent
    files = {_PREFIX + path.stem: path for path in sorted(folder.glob("[a-z]*.*"))}
    if text not in files:
        raise SpecError(unknown("built-in file", text, files))
    return files[text]
