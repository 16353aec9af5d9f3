"""Opens a file, or standard input, with FFmpeg."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from streamer.core.errors import SpecError
from streamer.core.source import STANDARD_INPUT

#: Start after a tenth of a second of a pipe, not FFmpeg's five.
_QUICK_START = {"analyzeduration": "100000", "probesize": "32768"}
#: Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
)


@contextmanager
def opened(file: Path, options: Mapping[str, str], advice: str) -> Iterator[InputContainer]:
    piped = file == STANDARD_INPUT
    url = "pipe:0" if piped else f"file:{file}"  # or a colon in the name would mean a protocol
    options = {**options, **(_QUICK_START if piped else {})}
    try:
        with av.open(url, "r", options=options, **_ANY_TAGS) as container:
            yield container
    except av.FFmpegError as error:
        raise SpecError(f"{error.strerror}. {advice}") from None
