"""Frames from video files, and pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamer.core.errors import SpecError
from streamer.core.source import Blocks, Frame, Reading
from streamer.sources.files import STANDARD_INPUT, FileSource, naming
from streamer.sources.video.frames import LIMITS, Decoding, PictureOptions

if TYPE_CHECKING:
    from av import Packet

STILLS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
VIDEOS = (
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".ts",
    ".mts",
    ".m2ts",
    ".mpg",
    ".mpeg",
    ".flv",
    ".wmv",
    ".3gp",
    ".gif",
    ".h264",
    ".h265",
    ".hevc",
    ".mjpeg",
)
_ADVICE = "Check that it is a whole video, or convert it to H.264 in MP4."
#: Containers whose header gives their length, where others have it guessed.
_KNOW_THEIR_LENGTH = ("mov", "matroska")


@dataclass(kw_only=True)
class VideoFile(PictureOptions, FileSource):
    """Videos and pictures, upright. A picture is one frame. The path - is standard input."""

    suffixes = (*VIDEOS, *STILLS)

    def read(self, reading: Reading) -> Blocks:
        assert reading.file
        return naming(reading.file, self._frames(reading.file, reading), f"picture. {_ADVICE}")

    def _frames(self, file: Path, reading: Reading) -> Blocks:
        if file.suffix.lower() in STILLS:
            from streamer.sources.video.stills import read_still

            yield Frame(0.0, read_still(file))
            return
        import av

        url = "pipe:0" if file == STANDARD_INPUT else f"file:{file}"
        try:
            with av.open(url, options=dict(LIMITS), metadata_errors="ignore") as container:
                decoding, reached_s = Decoding(container, self.fps, live=False), 0.0
                start_s, length_s = (
                    (x or 0) / av.time_base for x in (container.start_time, container.duration)
                )

                def packets() -> Iterator["Packet[Any]"]:
                    nonlocal reached_s
                    for packet in container.demux():
                        if packet.pts is not None and packet.time_base:
                            end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                            reached_s = max(reached_s, end_s)
                            reading.progress = (
                                min(max(reached_s - start_s, 0) / length_s, 1) if length_s else 0
                            )
                        if packet.stream is decoding.stream:
                            yield packet

                yield from decoding.frames(packets())
                # With several decoding threads, a cut at the end raises nothing.
                if (
                    container.format.name.startswith(_KNOW_THEIR_LENGTH)
                    and reached_s < length_s - 1
                ):
                    raise SpecError(
                        f"it is damaged, and ends at {reached_s:.1f} s of {length_s:.1f}. {_ADVICE}"
                    )
                if decoding.damaged:
                    raise SpecError(f"it is damaged, and some frames are lost. {_ADVICE}")
        except av.FFmpegError as error:
            raise SpecError(f"{error.strerror}. {_ADVICE}") from None
