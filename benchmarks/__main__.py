"""python -m benchmarks [NAME ...]"""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from streamer.cli import keep_libraries_to_one_thread

NAMES = [
    "from_file",
    "live",
    "streams",
    "pass_through",
    "motion",
    "scaling",
    "footprint",
    "gate",
    "proofs",
    "video",
    "cameras",
    "arrivals",
    "transports",
    "kneron",
    "vendors",
    "page",
]


def main(names: list[str]) -> None:
    keep_libraries_to_one_thread()  # as the command line does. The numpy loop gains from it too
    from benchmarks.measuring import SHARED

    if not SHARED.is_dir() or not set(names) <= set(NAMES):
        sys.exit(f"Choose from {', '.join(NAMES)}. They need the test data in {SHARED}.")
    os.environ["STREAMER_MODEL_PATH"] = str(SHARED / "models")
    for name in names:
        benchmark = import_module(f"benchmarks.{name}")
        print(f"\n{name}: {benchmark.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            benchmark.report(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
