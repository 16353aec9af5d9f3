"""Pictures and videos of our own making, and ways to compare boxes."""

import json
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from streamer import Detection
from streamer.core.picture import Picture
from streamer.core.source import Frame, Source
from streamer.core.spec import DataSpec, Spec
from tests.support.data import SHARED


def scene(width=160, height=120, box=None, color=(255, 0, 0)):
    """A grey picture, perhaps with one coloured rectangle."""
    pixels = np.full((height, width, 3), 60, np.uint8)
    if box:
        pixels[box[1] : box[3], box[0] : box[2]] = color
    return pixels


def red_box(pixels):
    """Where the red rectangle is, or None."""
    ys, xs = np.nonzero((pixels[..., 0] > 160) & (pixels[..., 1] < 100))
    return (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) if len(xs) else None


def find_red(packet):
    """A detector, for a flow that has resized its picture."""
    if not packet.tensors:
        return packet
    height, width = packet.tensor.shape[:2]
    boxes = [
        packet.to_source(np.divide(box, (width, height) * 2))
        for box in [red_box(packet.tensor)]
        if box
    ]
    return packet.replace(detections=[Detection(0, "red", 0.9, box) for box in boxes])


def write_picture(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_video(path, frames, times=None, display=None):
    """At ten frames a second, unless `times` says otherwise."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"crf": "12", "bf": "0"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        if display:
            stream.set_display_rotation(**display)
        for i, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = (
                round(1000 * (times[i] if times else i / 10)),
                Fraction(1, 1000),
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_video(path):
    """Each frame's time and pixels."""
    with av.open(str(path)) as container:
        return [
            (frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)
        ]


def video(path, **options):
    return {"type": "video_file", "path": str(path), **options}


@dataclass
class Cameras(Source):
    """A live source. Each connection is a list of times and pixels; after the last it says so."""

    connections: list
    ended: bool = False
    live = True

    def describe(self):
        return Spec(DataSpec("pictures"))

    def read(self, reading):
        for t, pixels in self.connections.pop(0):
            yield Frame(t, Picture(pixels))
        if not self.connections:
            self.ended = True
            reading.stopping.wait()


def golden(name):
    return json.loads((SHARED / f"data/goldens/vision/{name}.json").read_text())


def iou(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def matches(detections, expected, size, least_score, least_iou):
    """For each expected box that scores enough, whether it was found."""
    return [
        any(
            found.label == each.get("label", found.label)
            and iou(found.box, np.clip(each["box"], 0, [*size, *size])) >= least_iou
            and abs(found.score - each["score"]) <= 0.1
            for found in detections
        )
        for each in expected
        if each["score"] >= least_score
    ]
