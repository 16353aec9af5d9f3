"""Ways of writing that leave no half of anything on a disk that fills."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamer.core.errors import SpecError

_MOST_HELD_BYTES = 1 << 16


class Appender:
    """Adds to a file. Whatever was given between two flushes is written whole or not at all."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._file, self._held = path, path.open("ab", buffering=0), bytearray()

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    @property
    def moved(self) -> bool:
        """Whether its path now leads elsewhere, or nowhere."""
        try:
            return not os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        except OSError:
            return True

    def write(self, content: bytes) -> None:
        self._held += content
        if len(self._held) > _MOST_HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        held, self._held, done = memoryview(self._held), bytearray(), 0
        try:
            while done < len(held):
                done += self._file.write(held[done:])
        except OSError:
            with suppress(OSError):  # a pipe takes nothing back
                self._file.truncate(self.size - done)
            raise

    def close(self) -> None:
        with self._file:
            self.flush()


def replace_file(path: Path, content: bytes, spare_name: str) -> None:
    """A reader, or the next run, finds the old content or the new."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    spare = path.with_name(spare_name)
    try:
        spare.write_bytes(content)
        spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)


@contextmanager
def writing(name: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpecError(
            f"{name} cannot be written: {error.strerror}. Check its folder, permissions and space."
        ) from None
