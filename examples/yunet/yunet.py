"""A decoder from outside the package: YuNet's twelve outputs, as faces with five points each."""

import cv2
import numpy as np

from streamer import Detection, Keypoint, Packet, Spec, SpecError

STRIDES = (8, 16, 32)
POINTS = ("right_eye", "left_eye", "nose", "right_mouth", "left_mouth")


class Faces:
    def __init__(self, threshold: float = 0.6, iou: float = 0.3) -> None:
        self.threshold, self.iou = threshold, iou

    def bind(self, spec: Spec) -> Spec:
        wanted = {
            f"{part}_{stride}" for part in ("cls", "obj", "bbox", "kps") for stride in STRIDES
        }
        if missing := wanted - {tensor.name for tensor in spec.tensors}:
            raise SpecError(f"this is not YuNet: it has no {min(missing)}. Check the model.")
        self.size = spec.input_size
        return spec.adding("detections", "detections.keypoints")

    def process(self, packet: Packet) -> Packet:
        if not packet.tensors:  # a frame that `motion` skipped
            return packet
        levels = [self._decode(packet, stride) for stride in STRIDES]
        scores, boxes, points = map(np.concatenate, zip(*levels, strict=True))
        sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        faces = [
            Detection(0, "face", scores[i], boxes[i], keypoints=_named(points[i], scores[i]))
            for i in cv2.dnn.NMSBoxes(sized, scores, self.threshold, self.iou)
        ]
        return packet.replace(detections=faces)

    def _decode(self, packet: Packet, stride: int) -> tuple[np.ndarray, ...]:
        """The cells of one grid that score enough, in source pixels."""
        cls, obj, bbox, kps = (
            packet.tensors[f"{p}_{stride}"] for p in ("cls", "obj", "bbox", "kps")
        )
        scores = np.sqrt(cls.clip(0, 1) * obj.clip(0, 1)).ravel()
        found = np.flatnonzero(scores >= self.threshold)
        cells = np.column_stack(np.divmod(found, self.size[0] // stride)[::-1])
        centres, halves = cells + bbox[found, :2], np.exp(bbox[found, 2:]) / 2
        boxes = np.hstack([centres - halves, centres + halves]) * stride / (self.size * 2)
        points = (kps[found].reshape(-1, 5, 2) + cells[:, None]) * stride / self.size
        return scores[found], packet.to_source(boxes), packet.to_source(points)


def _named(points: np.ndarray, score: float) -> tuple[Keypoint, ...]:
    return tuple(Keypoint(name, x, y, score) for name, (x, y) in zip(POINTS, points, strict=True))
