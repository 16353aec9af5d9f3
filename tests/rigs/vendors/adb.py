"""Stands in for adb. Its devices are folders of this machine."""

import os
import subprocess
import sys

from tests.rigs.vendors import record


def main(arguments, calls, devices, home):
    """`devices` has the rest of each serial's line in `adb devices -l`."""
    record(calls, arguments=arguments)
    if arguments == ["devices", "-l"]:
        print("List of devices attached", *map("\t".join, devices.items()), "", sep="\n")
        return 0
    chosen = list(devices)
    if arguments[0] == "-s":
        chosen, arguments = [each for each in devices if each == arguments[1]], arguments[2:]
    if len(chosen) != 1:
        sys.exit(f"adb: {'more than one device/emulator' if chosen else 'device not found'}")
    if not (state := devices[chosen[0]]).startswith("device"):
        sys.exit(f"adb: device {state.split()[0]}")
    if arguments[:2] != ["shell", "-T"]:
        sys.exit("adb: only shell -T is free of a terminal's changes")
    # It joins the words without quoting. The device is beyond the reach of local signals.
    shell = subprocess.Popen(
        ["sh", "-c", " ".join(arguments[2:])],
        stdin=subprocess.PIPE,
        bufsize=0,
        cwd=home,
        start_new_session=True,
    )
    record(calls, shell=shell.pid)
    if os.fork() == 0:
        os.close(1)
        try:
            while block := os.read(0, 1 << 16):
                os.write(shell.stdin.fileno(), block)
        finally:
            os._exit(0)
    shell.stdin.close()
    shell.wait()
    return 0  # as when the device goes away
