"""Paints a picture or video in another picture's style, with Magenta's two models (Apache-2.0).

    python examples/style_transfer/stylize.py STYLE.jpg INPUT OUTPUT.png|OUTPUT.mp4

The first model turns the style into a vector, once. The second takes that vector as a constant,
beside each frame.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import streamer

URL = (
    "https://storage.googleapis.com/download.tensorflow.org/models/tflite/task_library/"
    "style_transfer/android/magenta_arbitrary-image-stylization-v1-256_int8_{}_1.tflite"
)
PREDICT = {
    "url": URL.format("prediction"),
    "sha256": "af6ad4b2e7aeba0675f32636082ab915ced5375229a3f8aff7e714c6213f5ed2",
}
TRANSFER = {
    "url": URL.format("transfer"),
    "sha256": "7a1550643cf034a4d813c0aa276976cd15da4141b4f1ec3631db1d0d9c8e2cd1",
}


def pipeline(path: str, model: dict, *stages: object, **tables: dict) -> streamer.Pipeline:
    first = [{"type": "resize"}, {"type": "infer", "model": "model"}]
    return streamer.Pipeline(
        sources={"pictures": {"type": "video_file", "path": path}},
        models={"model": model},
        flows={"run": {"inputs": ["pictures"], "stages": [*first, *stages]}},
        **tables,
    )


async def style_vector(path: str) -> np.ndarray:
    async with pipeline(path, PREDICT).start() as run:
        result = await anext(run.results("run", fields=["tensors"]))
    if result.error:
        sys.exit(1)
    return next(iter(result.tensors.values()))


def as_frame(packet: streamer.Packet) -> streamer.Packet:
    """Puts the model's picture in the place of the source's, at the same size."""
    painted = np.rint(packet.tensor.clip(0, 1) * 255).astype(np.uint8)
    return packet.replace(data=cv2.resize(painted, packet.data.shape[1::-1]))


def main(style: str, path: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.save(vector := Path(folder, "style.npy"), asyncio.run(style_vector(style)))
        model = TRANSFER | {"constants": {"mobilenet_conv/Conv/BiasAdd": vector}}
        kind = "video" if output.endswith(".mp4") else "snapshot"
        sinks = {"out": {"type": kind, "path": output, "inputs": ["run"]}}
        pipeline(path, model, as_frame, sinks=sinks).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
