import subprocess
import sys

from tests.support import data
from tests.support.running import records, streamer, write_pipeline

EXAMPLES = data.ROOT / "examples"


def example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=50
    ).stdout.splitlines()


def test_in_your_program(tone_model):
    lines = example("in_your_program.py", write_pipeline(), data.low_then_high())
    assert [line.split()[1] for line in lines if "heard" in line] == ["low", "high"]


def test_loudness():
    done = streamer(
        "run", EXAMPLES / "loudness/loudness.toml", "--input", data.low_then_high(), "--output", "-"
    )
    found = [(record["t"], record["event"]["kind"]) for record in records(done.stdout)]
    assert found == [(1.1, "start"), (3.2, "end"), (3.8, "start"), (5.9, "end")]


def test_push_sensor():
    assert example("push_sensor.py") == ["3.25 s: vibration starts", "4.75 s: vibration ends"]


def test_serve_requests(tone_model):
    files = [data.low_then_high("a.wav"), data.write_sound("b.wav", data.tone(3000))]
    assert example("serve_requests.py", write_pipeline(), *files) == [
        "a.wav: low high",
        "b.wav: high",
    ]
