"""Live sound from a URL."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from streamer.core.errors import SourceLost, SpecError
from streamer.core.options import Positive
from streamer.core.source import Blocks, Reading, Source
from streamer.sources.sound import Chunk, SoundOptions, regrouped


@dataclass(kw_only=True)
class AudioStream(SoundOptions, Source):
    """The sound of a live RTSP or HTTP stream, as mono. It reconnects when the stream is lost."""

    url: Annotated[str, "The stream's address."]
    timeout_s: Annotated[Positive, "Count the stream as lost after this long with no data."] = 5.0

    @property
    def live(self) -> bool:
        return True

    def read(self, reading: Reading) -> Blocks:
        return regrouped(self._converted(self._chunks(reading)), reading.block_size)

    def _chunks(self, reading: Reading) -> Iterator[Chunk]:
        import av

        from streamer.sources.ffmpeg_sound import QUICK_START, decoded

        options = QUICK_START | {"rtsp_transport": "tcp"}
        try:
            with av.open(self.url, options=options, timeout=self.timeout_s) as container:
                if (container.size or 0) > 0:
                    raise SpecError(f"{self.url} is a file, not a live stream. Download it first.")
                yield from decoded(container, reading)
        except av.error.ProtocolNotFoundError:
            raise SpecError(f"{self.url} has an unknown scheme. Use rtsp:// or http://.") from None
        except av.FFmpegError as error:  # its own text holds the URL, password and all
            reason = "no data in time" if isinstance(error, av.error.ExitError) else error.strerror
            raise SourceLost(f"{self.url}: {reason}.") from None
