"""The ways that detectors lay out their outputs.

Each format is a function of the outputs' shapes and the input's size. It gives None if they are
not its own, or else a `Decoder`.
"""

from collections.abc import Callable, Mapping
from math import ceil
from typing import NamedTuple

import numpy as np

from streamer.core.errors import SpecError
from streamer.core.packet import Array, Tensors
from streamer.core.spec import Shape
from streamer.stages.vision.boxes import corners

Shapes = Mapping[str, Shape]
Size = tuple[int, int]

SSD_ADVICE = "For an SSD, list the model's outputs as boxes, classes, scores, count."


class Candidates(NamedTuple):
    """Boxes as fractions of the model's input, with one class and score each."""

    boxes: Array
    class_ids: Array
    scores: Array


class Decoder(NamedTuple):
    #: Takes one row of the outputs, and the least score that is of interest.
    decode: Callable[[Tensors, float], Candidates]
    #: None where the shapes do not tell.
    classes: int | None = None
    #: Whether the model has already removed overlapping boxes.
    suppressed: bool = False
    #: Whether class 0 stands for nothing, so that a labels file may leave it out.
    background: bool = False


def ssd(shapes: Shapes, size: Size) -> Decoder | None:
    if len(shapes) != 4:
        return None
    # TensorFlow 1's exporter gives the first order, and TensorFlow 2's the second.
    for order in ((0, 1, 2, 3), (1, 3, 0, 2)):
        boxes, classes, scores, count = (list(shapes)[i] for i in order)
        if (
            shapes[boxes] == (*shapes[scores], 4)
            and shapes[classes] == shapes[scores]
            and shapes[count] in ((), (1,))
        ):
            break
    else:
        return None

    def decode(row: Tensors, least: float) -> Candidates:
        if row[scores].max(initial=0) > 1.001:
            raise SpecError(f'"{scores}" holds no scores. {SSD_ADVICE}')
        found = np.flatnonzero(row[scores][: int(row[count].item())] >= least)
        ids = np.rint(row[classes][found]).astype(np.intp)
        return Candidates(row[boxes][found][:, [1, 0, 3, 2]], ids, row[scores][found])

    return Decoder(decode, suppressed=True)


def boxes(shapes: Shapes, size: Size) -> Decoder | None:
    if len(shapes) != 2 or any(len(shape) != 2 for shape in shapes.values()):
        return None
    # With three classes both have four columns. Names then decide, or else scores come first.
    scores, places = sorted(shapes, key=lambda name: (shapes[name][1] == 4, "box" in name.lower()))
    if shapes[places] != (shapes[scores][0], 4):
        return None

    def decode(row: Tensors, least: float) -> Candidates:
        found, ids = np.nonzero(row[scores][:, 1:] >= least)
        return Candidates(row[places][found], ids + 1, row[scores][found, ids + 1])

    return Decoder(decode, shapes[scores][1], background=True)


def yolox(shapes: Shapes, size: Size) -> Decoder | None:
    name, rows, columns = _only(shapes)
    if columns < 6 or (cells := _grid(size, rows)) is None:
        return None

    def decode(row: Tensors, least: float) -> Candidates:
        found, ids, scores = _with_objectness(row[name], least)
        raw, (places, strides) = row[name][found, :4], np.hsplit(cells[found], [2])
        centred = np.hstack([raw[:, :2] + places, np.exp(raw[:, 2:].clip(max=20))]) * strides
        return Candidates(corners(centred) / (size * 2), ids, scores)

    return Decoder(decode, columns - 5)


def yolov5(shapes: Shapes, size: Size) -> Decoder | None:
    name, rows, columns = _only(shapes)
    if columns < 6 or rows % 3 or _grid(size, rows // 3) is None:  # three anchors in each cell
        return None

    def decode(row: Tensors, least: float) -> Candidates:
        found, ids, scores = _with_objectness(row[name], least)
        return Candidates(corners(row[name][found, :4]) / _unit(row[name][:, 0], size), ids, scores)

    return Decoder(decode, columns - 5)


def yolov8(shapes: Shapes, size: Size) -> Decoder | None:
    name, rows, columns = _only(shapes)
    if rows < 5 or _grid(size, columns) is None:
        return None

    def decode(row: Tensors, least: float) -> Candidates:
        table = row[name]
        ids, found = np.nonzero(table[4:] >= least)
        return Candidates(
            corners(table[:4, found].T) / _unit(table[0], size), ids, table[4 + ids, found]
        )

    return Decoder(decode, rows - 4)


def yolo_nms(shapes: Shapes, size: Size) -> Decoder | None:
    name, _, columns = _only(shapes)
    if columns != 6 or yolox(shapes, size) or yolov5(shapes, size):  # as those are with one class
        return None

    def decode(row: Tensors, least: float) -> Candidates:
        table = row[name][row[name][:, 4] >= least]
        ids = np.rint(table[:, 5]).astype(np.intp)
        return Candidates(table[:, :4] / _unit(table[:, :4], size), ids, table[:, 4])

    return Decoder(decode, suppressed=True)


FORMATS = {format.__name__: format for format in (ssd, boxes, yolox, yolov5, yolov8, yolo_nms)}


def _only(shapes: Shapes) -> tuple[str, int, int]:
    """The name, rows and columns of the one output, or zeros if it is not one table."""
    name, shape = next(iter(shapes.items()), ("", ()))
    return (name, shape[0], shape[1]) if len(shapes) == 1 and len(shape) == 2 else (name, 0, 0)


def _grid(size: Size, count: int) -> Array | None:
    """Each cell's x, y and stride, if some usual set of strides gives `count` cells."""
    for strides in ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32)):
        sides = [(ceil(size[0] / stride), ceil(size[1] / stride), stride) for stride in strides]
        if count == sum(across * down for across, down, _ in sides):
            cells = [
                (x, y, s) for across, down, s in sides for y in range(down) for x in range(across)
            ]
            return np.array(cells, np.float32)
    return None


def _with_objectness(table: Array, least: float) -> tuple[Array, Array, Array]:
    likely = np.flatnonzero(table[:, 4] >= least)
    scores = table[likely, 5:] * table[likely, 4:5]
    found, ids = np.nonzero(scores >= least)
    return likely[found], ids, scores[found, ids]


def _unit(coordinates: Array, size: Size) -> tuple[int, ...]:
    """ONNX exports give pixels, and most TFLite ones fractions, with nothing to say which."""
    return size * 2 if coordinates.max(initial=0) > 2 else (1,)
