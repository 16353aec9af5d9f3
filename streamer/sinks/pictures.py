"""What the sinks that save pictures share: drawing, and choosing a path that overwrites nothing."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from streamer.core.errors import SpecError
from streamer.core.findings import Findings
from streamer.core.picture import Pixels
from streamer.core.result import Result
from streamer.core.sink import Sink, SinkContext
from streamer.core.template import PathTemplate
from streamer.drawing.painter import Painter


@dataclass(kw_only=True)
class PictureSink(Sink):
    path: Annotated[PathTemplate, "A template over the record. Its suffix gives the format."]
    annotate: Annotated[bool, "Draw what was found, unless an annotate stage has."] = False
    if_exists: Annotated[
        Literal["number", "replace", "error"] | None,
        "By default, add a number to the name with a live source, and replace otherwise.",
    ] = None

    suffixes: ClassVar[tuple[str, ...]]

    def bind(self, context: SinkContext) -> None:
        for spec in context.specs.values():
            spec.need_pictures()
        self.path.check(context.members)
        if not self.path.text.lower().endswith(self.suffixes):
            raise SpecError(f"the path's suffix names no format. Use {', '.join(self.suffixes)}.")
        if context.fields:
            raise SpecError("a picture has no fields. Remove them.")
        self._claim = context.claim
        self._mode = self.if_exists or ("number" if context.live else "replace")
        self._painters = {key: Painter(spec.zones) for key, spec in context.specs.items()}
        self._written: set[Path] = set()
        # A batch of files must not write over its own results. Live, that is what replace is for.
        self._keeps_own = self._mode != "number" and not context.live
        if not self.path.names:
            self._check(Path(self.path.fill()))

    def _pixels(self, result: Result) -> Pixels:
        assert result.picture
        picture, mask = result.picture
        if self.annotate and not picture.annotated:
            found = Findings(result.classes, result.detections, mask)
            picture = self._painters[result.flow, result.stream].paint(picture, found)
        return picture.rgb()

    def _new_path(self, name: str) -> Path:
        path = Path(name)
        if self._is_taken(path):
            path = self._numbered(path)
        self._check(path)
        if self._keeps_own:
            self._written.add(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _is_taken(self, path: Path) -> bool:
        return path in self._written or (self._mode == "number" and path.exists())

    def _numbered(self, path: Path) -> Path:
        """A free number just after a taken one, found without trying months of them in turn."""

        def is_free(number: int) -> bool:
            return not self._is_taken(path.with_stem(f"{path.stem}-{number}"))

        free = next(2**power for power in count(1) if is_free(2**power))
        number = bisect_left(range(free), True, free // 2 + 1, key=is_free)
        return path.with_stem(f"{path.stem}-{number}")

    def _check(self, path: Path) -> None:
        self._claim(path)
        if self._mode == "error" and path.exists():
            raise SpecError(f'{path} exists. Move it, or set if_exists to "number" or "replace".')
