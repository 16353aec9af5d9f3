"""The host's share of a Kneron inference, and how busy it keeps a simulated 10 ms dongle."""

import timeit
from pathlib import Path
from time import perf_counter

import anyio
import numpy as np

import streamer
from benchmarks.measuring import interleaved, spread
from streamer.backends.kneron.nef import read_nef
from tests.backends.kneron.nefs import model, tensor, write_nef

INFERENCE_S, FRAMES = 0.01, 300


async def busy_share(pipeline: streamer.Pipeline) -> float:
    """The share of the time, from the end of start-up to the last result, spent in inference."""
    async with pipeline.start() as run:
        began = perf_counter()
        times = [perf_counter() async for _ in run.results("find")]
    return len(times) * INFERENCE_S / (times[-1] - began)


def report(folder: Path) -> None:
    sides = [tensor("image", (1, 3, 224, 224), "4W4C8B", 8)], [tensor("scores", (1, 1000))]
    nef = write_nef(folder / "synthetic.nef", model(1, *sides))
    (image,) = read_nef(nef).models[0].inputs
    pictures = np.random.default_rng(0).integers(0, 256, (FRAMES, 224, 224, 3), np.uint8)
    picture = np.ascontiguousarray(pictures[:1].transpose(0, 3, 1, 2)).view(np.int8)

    def padded() -> bytes:
        return np.pad(picture[0].transpose(1, 2, 0), [(0, 0), (0, 0), (0, 1)]).tobytes()

    assert padded() == image.pack(picture)
    jobs = {"packed": lambda: image.pack(picture), "padded": padded}
    ms = interleaved({k: lambda f=f: timeit.timeit(f, number=200) * 5 for k, f in jobs.items()}, 9)
    print(f"packing a 224 x 224 picture, ms: {spread(ms['packed'])}")
    print(f"packing / numpy's transpose and pad: {spread(ms['packed'] / ms['padded'])}")

    np.save(folder / "pictures.npy", pictures)
    stages = [{"type": "infer", "model": "m"}, {"type": "classify"}]
    pipeline = streamer.Pipeline(
        sources={"pictures": {"type": "tensor_file", "path": folder / "pictures.npy"}},
        devices={"dongle": {"type": "kneron", "simulate": True, "inference_s": INFERENCE_S}},
        models={"m": {"path": nef, "device": "dongle"}},
        flows={"find": {"inputs": ["pictures"], "stages": stages}},
    )
    shares = np.array([anyio.run(busy_share, pipeline) for _ in range(5)])
    print(f"share of the time that the simulated dongle is busy: {spread(shares)}")
