"""Puts a simulated dongle behind real libusb, with umockdev in place of the kernel."""

import os
import shutil
import signal
import struct
import subprocess
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Listener

import pytest

from streamer.backends.kneron.protocol import VENDOR
from streamer.backends.kneron.simulator.bus import _Entry, string_descriptor
from tests.support.data import ROOT

RIG = ["umockdev-wrapper", "/usr/bin/python3", ROOT / "tests/rigs/usb_device.py"]
PROBE = "import gi; gi.require_version('UMockdev', '1.0')"


def run_with(dongle, *command, timeout_s=100):
    """Runs a command that must succeed."""
    if not shutil.which(RIG[0]) or subprocess.run([RIG[1], "-c", PROBE]).returncode:
        pytest.skip("needs umockdev, gir1.2-umockdev-1.0, python3-gi and libusb-1.0-0")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with tempfile.TemporaryDirectory() as folder, Listener(f"{folder}/usb") as listener:
        threading.Thread(target=_serve, args=(listener, dongle), daemon=True).start()
        environment = {**os.environ, "TMPDIR": folder, "PYTHONPATH": str(ROOT)}
        arguments = [*RIG, listener.address, *map(str, command)]
        with subprocess.Popen(arguments, env=environment, start_new_session=True, **pipes) as rig:
            try:
                out, err = rig.communicate(timeout=timeout_s)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(rig.pid, signal.SIGKILL)
    assert rig.returncode == 0, err
    return out, err


def _serve(listener, dongle):
    with suppress(EOFError, OSError), listener.accept() as connection:
        while True:
            request = connection.recv()
            try:
                reply = 0, _answer(dongle, *request)
            except OSError as error:
                reply = error.errno, None
            connection.send(reply)


def _answer(dongle, name, address=None, *arguments):
    if name == "describe":
        return dongle.address, 5000 if dongle.packet == 1024 else 480, _descriptors(dongle)
    method = getattr(_Entry(dongle, address).live, name)
    if name != "control":
        return method(*arguments, 0)
    if arguments[:2] == (0x80, 6):
        return string_descriptor(dongle, arguments[2] & 0xFF)
    return method(*arguments)


def _descriptors(dongle):
    identity = (VENDOR, dongle.product, dongle.release)
    parts = [
        struct.pack("<BBH4B3H4B", 18, 1, 0x200, 0, 0, 0, 64, *identity, 0, 0, 1, 1),
        struct.pack("<BBH5B", 9, 2, 32, 1, 1, 0, 0x80, 50),
        bytes([9, 4, 0, 0, 2, 255, 0, 0, 0]),
        *(struct.pack("<4BHB", 7, 5, each, 2, dongle.packet, 0) for each in dongle.endpoints),
    ]
    return b"".join(parts).hex().upper()
