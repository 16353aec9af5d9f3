"""Answers many requests at once from one loaded model, as a web service would.

python examples/serve_requests.py pipelines/keywords.toml A.wav B.wav ...    (16 kHz mono)
"""

import asyncio
import sys

import soundfile

import streamer


async def handle(run: streamer.Run, file: str) -> str:
    samples, _ = await asyncio.to_thread(soundfile.read, file, dtype="float32")
    results = await run.process("mic", samples)
    return f"{file}: {' '.join(result.event.label for result in results)}"


async def main(pipeline_file: str, *files: str) -> None:
    pushed = {"sources.mic": {"type": "push", "rate_hz": 16000}}
    async with streamer.load(pipeline_file, set=pushed).start() as run:
        for answer in await asyncio.gather(*(handle(run, file) for file in files)):
            print(answer)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
