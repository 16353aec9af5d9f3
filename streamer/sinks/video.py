"""Video with the source's timing, that plays even if the process is killed."""

from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from pathlib import Path
from typing import Annotated

import av
import cv2
import numpy as np
from annotated_types import Le
from av.video.reformatter import VideoReformatter

from streamer.core.errors import SpecError
from streamer.core.options import Index
from streamer.core.picture import Picture, Pixels
from streamer.core.result import Result, full_path
from streamer.core.sink import SinkContext
from streamer.sinks.files import writing
from streamer.sinks.pictures import PictureSink

_TICK = Fraction(1, 90_000)
_BT601 = 6
_LONGEST_SIDE = 8192
#: Each format is told to put what it has on disk at least every half second of video.
_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "frag_duration": "500000"}
_OPTIONS = {
    ".mp4": _FRAGMENTS,
    ".mov": _FRAGMENTS,
    ".mkv": {"cluster_time_limit": "500"},
    ".ts": {},
}


@dataclass(kw_only=True)
class Video(PictureSink):
    """Writes every frame as H.264. A new file begins whenever the path's template changes."""

    quality: Annotated[Index, Le(51), "x264's CRF: lower is better and larger."] = 23

    pictures = "frames"
    suffixes = tuple(_OPTIONS)

    def bind(self, context: SinkContext) -> None:
        super().bind(context)
        if len(context.streams) > 1 and "stream" not in self.path.names:
            raise SpecError("one video cannot hold several streams. Put {stream} in the path.")
        if len(context.specs) > len(context.streams) and "flow" not in self.path.names:
            raise SpecError("one video cannot hold several flows. Put {flow} in the path.")
        for name in self.path.names:
            if full_path(name).startswith("event"):
                raise SpecError(
                    f"only one frame of an event has {{{name}}}. Take it out of the path."
                )
        self._films: dict[tuple[str, str], _Film] = {}

    def write(self, result: Result) -> None:
        if not result.picture:
            return
        name, key = self.path.fill(result), (result.flow, result.stream)
        with writing(name):
            if key in self._films and self._films[key].name != name:
                self._films.pop(key).close()
            if key not in self._films:
                path, size = self._new_path(name), result.picture[0].size
                self._films[key] = _Film(name, path, size, self.quality)
            film = self._films[key]
            if film.picture is not result.picture[0]:  # two events in one frame are two records
                film.picture = result.picture[0]
                film.add(result, self._pixels(result))

    def close(self) -> None:
        with ExitStack() as stack:
            for film in self._films.values():
                stack.enter_context(writing(film.name))
                stack.callback(film.close)


class _Film:
    def __init__(self, name: str, path: Path, size: tuple[int, int], quality: int) -> None:
        self.name = name
        self.picture: Picture | None = None
        width, height = (ceil(side * min(1, _LONGEST_SIDE / max(size))) for side in size)
        self._size = width + width % 2, height + height % 2  # even, as H.264 needs
        options = _OPTIONS[path.suffix.lower()] | {"flush_packets": "1"}
        self._container = av.open(f"file:{path}", "w", options=options)
        settings = {"preset": "veryfast", "tune": "zerolatency", "crf": str(quality), "g": "50"}
        self._stream = stream = self._container.add_stream("libx264", options=settings)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *self._size, "yuv420p"
        stream.time_base = codec.time_base = _TICK
        codec.colorspace = _BT601  # which the conversion uses. Players would guess by the size
        self._reformatter = VideoReformatter()
        self._last: Result | None = None
        # In ticks: the last frame's time in the video, that less its `t`, and its duration.
        self._at, self._offset, self._step = 0, 0, round(1 / _TICK)

    def add(self, result: Result, pixels: Pixels) -> None:
        last, ticks = self._last, round(result.t / _TICK)
        if last and (last.file, last.epoch) == (result.file, result.epoch) and result.t > last.t:
            self._step = max(ticks + self._offset - self._at, 90)  # some formats count milliseconds
            self._at += self._step
        else:  # the next file or connection follows straight on
            self._at += self._step if last else 0
            self._offset = self._at - ticks
        self._last = result
        frame = av.VideoFrame.from_ndarray(_fitted(pixels, self._size), "rgb24")
        frame = self._reformatter.reformat(frame, format="yuv420p")
        frame.pts, frame.time_base = self._at, _TICK
        self._mux(frame)

    def close(self) -> None:
        with self._container:
            self._mux(None)

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step
            self._container.mux(packet)


def _fitted(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """A video keeps its first frame's size, so any other is scaled to fit inside it."""
    (height, width), (wide, high) = pixels.shape[:2], size
    if (width, height) == size:
        return pixels
    if (width + width % 2, height + height % 2) == size:
        return np.pad(pixels, ((0, high - height), (0, wide - width), (0, 0)), "edge")
    scale = min(wide / width, high / height)
    width, height = max(1, round(width * scale)), max(1, round(height * scale))
    top, left, out = (high - height) // 2, (wide - width) // 2, np.zeros((high, wide, 3), np.uint8)
    out[top : top + height, left : left + width] = cv2.resize(pixels, (width, height))
    return out
