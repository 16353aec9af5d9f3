"""Feeds an accelerometer's samples through `push`, and reports when it is shaken.

The sensor here is simulated: it lies still, but for a shake after three seconds.
"""

import asyncio

import numpy as np

import streamer

RATE_HZ = 100


def vibration(packet: streamer.Packet) -> streamer.Packet:
    return packet.replace(values={"vibration": packet.tensor.std(axis=0).max()})


async def read_sensor(run: streamer.Run) -> None:
    random = np.random.default_rng(0)
    for sample in range(6 * RATE_HZ):
        shaking = 3 <= sample / RATE_HZ < 4
        await run.push("sensor", random.normal([0, 0, 9.8], 5 if shaking else 0.05))
    await run.end("sensor")


async def main() -> None:
    stages = [
        {"type": "window", "length_s": 0.5, "hop_s": 0.25},
        vibration,
        {"type": "trigger", "value": "vibration", "threshold": 1, "end_after_s": 0.5},
    ]
    pipeline = streamer.Pipeline(
        sources={"sensor": {"type": "push", "shape": [3], "rate_hz": RATE_HZ}},
        flows={"shake": {"inputs": ["sensor"], "stages": stages}},
    )
    async with pipeline.start() as run, asyncio.TaskGroup() as tasks:
        results = run.results("shake")
        tasks.create_task(read_sensor(run))
        async for result in results:
            print(f"{result.t:.2f} s: {result.event.label} {result.event.kind}s")


if __name__ == "__main__":
    asyncio.run(main())
