"""Answers many requests at once from one loaded model, as a web service would.

python examples/serve_requests.py pipelines/keywords.toml A.wav B.wav ...

The pipeline's source must be named "speech", and the files be mono at 16 kHz.
"""

import asyncio
import sys

import soundfile

import streamer

RATE_HZ = 16000


async def handle(run: streamer.Run, file: str) -> str:
    samples, rate_hz = await asyncio.to_thread(soundfile.read, file, dtype="float32")
    if rate_hz != RATE_HZ or samples.ndim > 1:
        return f"{file}: refused, as it is not mono at {RATE_HZ} Hz"
    results = await run.process("speech", samples)
    return f"{file}: {' '.join(result.event.label for result in results)}"


async def main(pipeline_file: str, *files: str) -> None:
    pushed = {"sources.speech": {"type": "push", "rate_hz": RATE_HZ}}
    async with streamer.load(pipeline_file, set=pushed).start() as run:
        for answer in await asyncio.gather(*(handle(run, file) for file in files)):
            print(answer)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
