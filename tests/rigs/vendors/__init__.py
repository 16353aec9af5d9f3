"""Strict stand-ins for Huawei's and Xiaomi's programs, and for adb.

They show that streamer agrees with the published flags and calls, and nothing about real hardware.
"""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def install(path, module, **settings):
    """Writes a program that runs `module`'s main. It still works when it is copied elsewhere."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    settings = {"calls": str(path.with_name(f"{path.name}.calls")), **settings}
    path.write_text(
        f"#!{sys.executable}\n"
        f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
        f"from {__name__}.{module} import main\n"
        f"sys.exit(main(sys.argv[1:], **{settings!r}))\n"
    )
    path.chmod(0o755)
    return path


def record(calls, **call):
    with Path(calls).open("a") as file:
        file.write(json.dumps(call) + "\n")


def calls_of(program):
    log = program.with_name(f"{program.name}.calls")
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def alive(pid):
    """A container may have nobody to reap an orphan."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
