import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.data import ROOT


def fuzz(name, seconds):
    """libFuzzer ends the process, and saves any input that fails in the current folder."""
    import atheris

    with atheris.instrument_imports(include=["streamer"]):
        from tests.fuzz.parsers import PARSERS

    logging.disable()
    Path("corpus").mkdir()
    for number, seed in enumerate(PARSERS[name].corpus()):
        Path(f"corpus/{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=1024"]
    atheris.Setup([name, "corpus", *limits], PARSERS[name].feed)
    atheris.Fuzz()


def main(seconds="300", *names):
    from tests.fuzz.parsers import PARSERS

    failed = False
    for name in names or PARSERS:
        folder, environment = tempfile.mkdtemp(prefix=f"fuzz-{name}-"), {"PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-m", "tests.fuzz", "--one", name, seconds]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | environment, capture_output=True
        )
        said = (done.stderr + done.stdout).decode(errors="replace").splitlines()
        print(
            f"{name}, in {folder}:", *said[-30 if done.returncode else -1 :], sep="\n  ", flush=True
        )
        failed |= bool(done.returncode)
    sys.exit(failed)


if __name__ == "__main__":
    fuzz(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main(*sys.argv[1:])
