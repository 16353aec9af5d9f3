"""Android devices, through the user's `adb`."""

import shutil
import subprocess

from streamer.core.errors import SpecError

_LISTING_S = 10
_ADVICE = {
    "unauthorized": "unlock it, and allow USB debugging",
    "offline": "it is offline: plug it in again",
    "no": "no permission: install android-sdk-platform-tools-common, and join plugdev",
}


def adb_shell(serial: str | None) -> list[str]:
    """With no terminal, which would alter the bytes."""
    return [_adb(), *(("-s", serial) if serial else ()), "shell", "-T", "sh"]


def adb_devices() -> list[dict[str, str]]:
    command = [_adb(), "devices", "-l"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_LISTING_S, errors="replace")
    except subprocess.TimeoutExpired:
        raise SpecError("adb does not answer. Run: adb kill-server") from None
    if done.returncode:
        raise SpecError(f"adb failed: {' '.join(done.stderr.split())}")
    found = []
    for line in done.stdout.partition("List of devices attached")[2].splitlines():
        if len(words := line.split()) > 1:
            serial, state, *details = words
            model = [each.removeprefix("model:") for each in details if each.startswith("model:")]
            use = f'type = "mace", target = "adb", serial = "{serial}"'
            found.append(
                {
                    "name": " ".join([*model, serial]),
                    "use": use if state == "device" else _ADVICE.get(state, f"it is in {state}"),
                }
            )
    return found


def _adb() -> str:
    if (program := shutil.which("adb")) is None:
        raise SpecError(
            "there is no adb here, for Android devices. Install Android's platform tools, "
            "or run: apt install adb"
        )
    return program
