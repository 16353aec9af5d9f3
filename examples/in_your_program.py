"""Runs a pipeline inside your own asyncio program.

python examples/in_your_program.py pipelines/keywords.toml [INPUT]
"""

import asyncio
import sys

import streamer


async def main(file: str, *inputs: str) -> None:
    pipeline = streamer.load(file, inputs=inputs)
    async with pipeline.start() as run:
        async for result in run.results("spot"):
            if result.event:
                print(f"heard {result.event.label} at {result.t:.1f} s")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
