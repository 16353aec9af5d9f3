"""Runs a stage by itself, for its author's tests."""

from collections.abc import Mapping
from typing import Any

import anyio
import numpy as np
from numpy.typing import ArrayLike

from streamer.config.pipeline import Pipeline
from streamer.core.batch import Batch
from streamer.core.packet import Packet


def run_stage(
    stage: Any,
    data: ArrayLike,
    *,
    rate_hz: float = 1.0,
    block_size: int | None = None,
    models: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Packet]:
    """Passes `data` through a stage as a file would, and returns the packets that come out.

    `stage` is anything that a flow's `stages` can hold, or a list of them. The first axis of `data`
    counts samples or frames; `block_size` is how many of those arrive at a time.
    """
    items, packets = np.asarray(data), list[Packet]()

    class Collect:
        batched = True

        def process(self, batch: Batch) -> None:
            packets.extend(batch.packets)

    source = {
        "type": "push",
        "shape": items.shape[1:],
        "dtype": items.dtype.name,
        "rate_hz": rate_hz,
    }
    stages = [*(stage if isinstance(stage, list) else [stage]), Collect]
    pipeline = Pipeline(
        sources={"data": source},
        flows={"test": {"inputs": ["data"], "stages": stages}},
        models=models,
    )

    async def feed() -> None:
        size = block_size or max(len(items), 1)
        async with pipeline.start() as run:
            for first in range(0, len(items), size):
                await run.push("data", items[first : first + size])
            await run.end("data")
            await run.wait()

    anyio.run(feed)
    # The pipeline is freed only by the cycle collector, and must not keep the packets until then.
    found = packets.copy()
    packets.clear()
    return found
