"""Runs pipelines, from Python and as a user would."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest

from streamer import Pipeline, PipelineError, load
from tests.support.tflite import TONE_LABELS

COMMAND = [sys.executable, "-m", "streamer"]

TONES = f"""\
[sources.mic]
type = "microphone"

[models.tones]
path = "tones.tflite"
labels = {json.dumps(TONE_LABELS)}

[flows.spot]
inputs = ["mic"]
stages = [
  {{ type = "mfcc", preset = "mlperf", hop_s = 0.1 }},
  {{ type = "infer", model = "tones" }},
  {{ type = "dequantize" }},
  {{ type = "trigger", threshold = 0.9, smooth_s = 0.3 }},
]

[sinks.screen]
type = "console"
inputs = ["spot"]
"""


def write_pipeline(text=TONES, *changes, name="p.toml"):
    """Each change is a pair of old and new text."""
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")
    return name


def one_flow(source, *stages, flow=None, **tables):
    """A pipeline whose source is "in" and whose flow is "out"."""
    flows = {"out": {"inputs": ["in"], "stages": list(stages), **(flow or {})}}
    return Pipeline(sources={"in": source}, flows=flows, **tables)


def audio(path, **options):
    return {"type": "audio_file", "path": str(path), **options}


def results(pipeline, flow="out", **options):
    async def collect():
        async with pipeline.start() as run:
            return [result async for result in run.results(flow, **options)]

    return anyio.run(collect)


def events(found):
    return [result.event.label for result in found if result.event]


def problems(*arguments, make=load, **options):
    """Everything that is wrong with a pipeline, as one text."""
    with pytest.raises(PipelineError) as raised:
        make(*arguments, **options)
    return str(raised.value)


def streamer(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=50,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr or "--debug" in arguments
    return done


@contextmanager
def started(*arguments, **options):
    """A running command, with its output in out.txt and err.txt."""
    with Path("out.txt").open("w") as out, Path("err.txt").open("w") as err:
        options = {"stdout": out, "stderr": err} | options
        with subprocess.Popen([*COMMAND, *map(str, arguments)], **options) as process:
            try:
                yield process
            finally:
                process.kill()


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def text_of(path):
    return Path(path).read_text("utf-8") if Path(path).exists() else ""


def wait_until(condition, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


async def until(condition, timeout_s=20):
    with anyio.fail_after(timeout_s):
        while not condition():
            await anyio.sleep(0.005)


def assert_counts_add_up(queues):
    assert queues
    for queue in queues:
        assert queue["offered"] == queue["delivered"] + queue["dropped"] + queue["queued"], queue
        assert queue["queued"] <= queue["size"], queue
