"""Builds the stand-in libascendcl.so."""

import json
import subprocess
from pathlib import Path


def build(folder):
    library = Path(folder) / "libascendcl.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library, source], check=True
    )
    return library


def ledgers(path):
    """What each process that used the library did with it. See the C file."""
    return [json.loads(line) for line in Path(path).read_text().splitlines()]
