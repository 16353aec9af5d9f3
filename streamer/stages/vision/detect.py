"""From a detector's outputs to boxes in source pixels."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from streamer.core.batch import Batch
from streamer.core.errors import SpecError, unknown
from streamer.core.findings import Detection, clipped
from streamer.core.options import Count, Fraction, TensorOption
from streamer.core.packet import Array, Tensors, to_source
from streamer.core.spec import Spec, pick_tensor
from streamer.core.stage import Context, Stage
from streamer.stages.vision.boxes import suppress
from streamer.stages.vision.formats import FORMATS, Shapes

#: The best boxes that go into suppression, whose cost grows with their number.
MOST_CANDIDATES = 3000


@dataclass(kw_only=True)
class Detect(Stage):
    """Writes `detections`, best first."""

    format: Annotated[
        Literal["ssd", "boxes", "yolox", "yolov5", "yolov8", "yolo_nms"],
        "How the model lays out its outputs. yolov8 is also for v9 and 11.",
    ]
    threshold: Annotated[float, "Leave out boxes that score less."] = 0.5
    iou: Annotated[Fraction, "Of two boxes of one class that overlap more, keep the better."] = 0.45
    only: Annotated[list[str] | None, "The labels to keep. By default, all."] = None
    top_k: Annotated[Count, "The most boxes to give."] = 100
    tensor: TensorOption = None

    def bind(self, spec: Spec, context: Context) -> Spec:
        spec.need_resized()
        self._spec, self._labels = spec, spec.labels
        self._shapes: Shapes | None = None
        shapes = {tensor.name: tensor.shape for tensor in spec.tensors}
        if spec.exact and all(-1 not in shape for shape in shapes.values()):
            self._prepare(shapes)
        for label in self.only or ():
            if spec.labels and label not in spec.labels:
                raise SpecError(unknown("label", label, spec.labels))
            if spec.exact and not spec.labels and not label.isdigit():
                raise SpecError(
                    f'the model has no labels, so "{label}" names nothing. Give it labels.'
                )
        detected = spec.detected if spec.crops else tuple(self.only or spec.labels)
        return spec.adding_for_rows("detections").replace(detected=detected)

    def process(self, batch: Batch) -> Batch:
        if not len(batch.rows) or batch.regions is None:
            return batch
        if (
            shapes := {name: array.shape[1:] for name, array in batch.tensors.items()}
        ) != self._shapes:
            self._prepare(shapes)
        real = {name: batch.real(name) for name in batch.tensors}
        found = (
            self._decode(
                {name: array[row] for name, array in real.items()},
                region,
                batch.picture(moment).size,
            )
            for row, (moment, region) in enumerate(
                zip(batch.rows.tolist(), batch.regions, strict=True)
            )
        )
        return batch.with_row_findings("detections", found)

    def _decode(self, row: Tensors, region: Array, size: tuple[int, int]) -> tuple[Detection, ...]:
        boxes, ids, scores = self._decoder.decode(row, self.threshold)
        order = np.argsort(-scores, kind="stable")
        wanted = (
            i for i in order.tolist() if self.only is None or self._label(ids[i]) in self.only
        )
        order = np.fromiter(wanted, np.intp)[:MOST_CANDIDATES]
        order = order[np.isfinite(boxes[order]).all(axis=1)]
        if not self._decoder.suppressed:
            order = order[suppress(boxes[order], ids[order], self.iou, self.top_k)]
        detections = (
            Detection(
                int(ids[i]), self._label(ids[i]), round(float(scores[i]), 6), clipped(box, size)
            )
            for i, box in zip(order, to_source(boxes[order], region), strict=True)
        )
        # Only a box that lies wholly in the padding has nothing left.
        return tuple(d for d in detections if d.box[0] < d.box[2] and d.box[1] < d.box[3])[
            : self.top_k
        ]

    def _label(self, class_id: int) -> str:
        return self._labels[class_id] if 0 <= class_id < len(self._labels) else str(class_id)

    def _prepare(self, given: Shapes) -> None:
        spec, labels = self._spec, self._spec.labels
        size, shapes = spec.input_size or (1, 1), given
        if self.tensor:
            shapes = {self.tensor: given[pick_tensor(given, self.tensor)]}
        if (decoder := FORMATS[self.format](shapes, size)) is None:
            raise SpecError(_misfit(self.format, shapes, size, spec.made_by))
        if decoder.background and len(labels) + 1 == decoder.classes:
            self._labels = ("background", *labels)
        elif labels and decoder.classes not in (None, len(labels)):
            raise SpecError(
                f"there are {len(labels)} labels, but {spec.made_by} gives {decoder.classes} "
                "classes. Give the model one label for each, in its own order."
            )
        self._decoder, self._shapes = decoder, given


def _misfit(format: str, shapes: Shapes, size: tuple[int, int], giver: str) -> str:
    outputs = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
    problem = f'format "{format}" does not fit what {giver} gives ({outputs}).'
    if fitting := [f'"{name}"' for name, fit in FORMATS.items() if fit(shapes, size)]:
        return f"{problem} Formats that fit: {', '.join(fitting)}."
    if len(shapes) == 4:
        return f"{problem} For an SSD, list the model's outputs as boxes, classes, scores, count."
    return f"{problem} No format fits. Pick outputs in the model's table, or write a decoder."
