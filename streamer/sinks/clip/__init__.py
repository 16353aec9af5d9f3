"""The video or sound around each event."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Le

from streamer.core.errors import SpecError
from streamer.core.footage import Footage, Piece, Recorder
from streamer.core.options import NonNegative
from streamer.core.result import Result
from streamer.core.sink import SinkContext
from streamer.sinks.allowance import LimitedSink
from streamer.sinks.clip.cutter import Cutter, Span
from streamer.sinks.clip.pieces import Pieces
from streamer.sinks.disk import writing
from streamer.sinks.reels import Reel, SoundReel, VideoReel

#: Past this, or half of `max_mb`, a clip goes on in a new file.
LARGEST_BYTES = 1 << 30


@dataclass(kw_only=True)
class Clip(LimitedSink, Recorder):
    """Saves the source's video or sound around each event. Events that overlap share a clip."""

    before_s: Annotated[NonNegative, Le(600), "How much to keep before an event's start."] = 5.0
    after_s: Annotated[NonNegative, "How much after its end, or its start if it has none."] = 5.0

    def bind(self, context: SinkContext) -> None:
        specs = context.specs
        if any("event" not in spec.members for spec in specs.values()):
            raise SpecError("it saves what is around events. Read flows with a trigger or alert.")
        sound = {spec.data.kind == "sound" for spec in specs.values()}
        if len(sound) > 1:
            raise SpecError("its inputs are both sound and pictures. Give each a sink of its own.")
        for spec in specs.values() if False in sound else ():
            spec.need_pictures()
        self._bind_path(context, (".wav",) if True in sound else (".mp4", ".mkv"))
        self._ending = {key for key, spec in specs.items() if spec.events == "starts and ends"}
        self._pieces = {stream: Pieces(spec.data) for (_, stream), spec in specs.items()}
        self._cutters = {stream: Cutter(self.before_s, self.after_s) for stream in context.streams}
        self._reels: dict[Span, Reel] = {}

    def write(self, result: Result) -> None:
        if event := result.event:
            lasts = event.track is not None or (result.flow, result.stream) in self._ending
            self._cutters[result.stream].mark(result, lasts)
            self._save(result.stream)
            self._refuse_while_offline()

    def record(self, footage: Footage) -> None:
        stream = footage.origin.stream
        self._cutters[stream].add(footage, self._pieces[stream].of(footage))
        self._save(stream)

    def close(self) -> None:
        with ExitStack() as stack:
            for stream in self._cutters:
                stack.callback(self._save, stream, last=True)

    def _under_way(self) -> list[Path]:
        return [reel.path for reel in self._reels.values()]

    def _save(self, stream: str, last: bool = False) -> None:
        for span, pieces in self._cutters[stream].cuts(last):
            with writing(self.path.fill(span.result)):
                if pieces:
                    self._add(span, pieces)
                else:
                    self._finish(span)

    def _add(self, span: Span, pieces: list[Piece]) -> None:
        """`pieces` have one coding, and only the first can be a place to begin a video."""
        first, largest = pieces[0], min(LARGEST_BYTES, self._allowance.most_bytes / 2)
        if first.key and span in self._reels and self._reels[span].size > largest:
            self._finish(span)
        if span not in self._reels:
            if not first.key:
                return
            self._allowance.make_room(sum(len(piece.content) for piece in pieces))
            path = self._new_path(self.path.fill(span.result))
            coding = first.coding
            self._reels[span] = (
                SoundReel(path, coding) if isinstance(coding, int) else VideoReel(path)
            )
        reel = self._reels[span]
        try:
            self._allowance.grow(reel.path, reel.size + sum(len(piece.content) for piece in pieces))
            reel.add(pieces)
        except Exception:
            self._finish(span)
            raise
        if reel.size:
            self.health.recover()

    def _finish(self, span: Span) -> None:
        if reel := self._reels.pop(span, None):
            try:
                reel.close()
            finally:
                self._allowance.finish(reel.path)
