"""Arithmetic on [n, 4] arrays of x1, y1, x2, y2."""

import numpy as np

from streamer.core.packet import Array


def corners(centred: Array) -> Array:
    """From centre x, centre y, width, height."""
    half = centred[:, 2:] / 2
    return np.hstack([centred[:, :2] - half, centred[:, :2] + half])


def overlaps(first: Array, second: Array) -> Array:
    """Intersection over union, [len(first), len(second)]."""
    a, b = first[:, None], second[None]
    shared = (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    )
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return np.asarray(shared / np.maximum(areas - shared, 1e-12))


def suppress(boxes: Array, classes: Array, iou: float, most: int) -> list[int]:
    """Of boxes that come best first, those that no better one of their class overlaps."""
    kept, left = list[int](), np.arange(len(boxes))
    while len(left) and len(kept) < most:
        best, left = int(left[0]), left[1:]
        kept.append(best)
        left = left[
            (classes[left] != classes[best]) | (overlaps(boxes[[best]], boxes[left])[0] <= iou)
        ]
    return kept
