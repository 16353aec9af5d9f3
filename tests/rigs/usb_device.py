"""Runs a command in which real libusb finds one USB device, served by whoever listens on SOCKET.

    umockdev-wrapper /usr/bin/python3 usb_device.py SOCKET COMMAND...

Each call over the socket is a tuple of a name and arguments, and is answered by (errno, value).
Offsets are those of the 64-bit `struct usbdevfs_urb`.
"""

import errno
import os
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Client

import gi

gi.require_version("UMockdev", "1.0")
from gi.repository import UMockdev  # noqa: E402

SUBMIT, DISCARD, REAP, REAP_NOW, CAPABILITIES = 10, 11, 12, 13, 26
SYSFS, NODE = "/devices/usb1/1-1", "bus/usb/001/002"

far_end, lock = Client(sys.argv[1]), threading.RLock()
testbed = UMockdev.Testbed.new()
#: For each open handle: the device's address when it was opened, and its waiting and ended URBs.
handles = {}
listed = {"address": None}


def call(*request):
    with lock:
        far_end.send(request)
        return far_end.recv()


def follow_device():
    """Lists the device, or takes it off the list, as it comes and goes."""
    with lock:
        address, speed, descriptors = call("describe")[1]
        if address == listed["address"]:
            return
        if listed["address"]:
            testbed.remove_device(f"/sys{SYSFS}")
        listed["address"] = address
        if address:
            attributes = {"busnum": 1, "devnum": 2, "speed": speed, "bConfigurationValue": 1}
            lines = [f"P: {SYSFS}", f"N: {NODE}={descriptors}", f"H: descriptors={descriptors}"]
            lines += ["E: SUBSYSTEM=usb", "E: DEVTYPE=usb_device", f"E: DEVNAME=/dev/{NODE}"]
            lines += [rf"A: {name}={value}\n" for name, value in attributes.items()]
            testbed.add_from_string("\n".join([*lines, ""]))


class Urb:
    def __init__(self, argument):
        self.pointer = bytes(argument.retrieve())
        self.memory = argument.resolve(0, 56)
        self.endpoint, self.size = struct.unpack_from("xB22xi", bytes(self.memory.retrieve()))
        self.buffer = self.memory.resolve(16, self.size)
        self.content = bytes(self.buffer.retrieve())

    def attempt(self, address):
        """Whether it has ended. The device makes it wait by timing out at once."""
        if self.endpoint & 0x7F == 0:
            code, data = call("control", address, *struct.unpack_from("<2B2H", self.content))
            start = 8
        elif self.endpoint & 0x80:
            code, data, start = *call("read", address, self.endpoint, self.size), 0
        else:
            code, data, start = *call("write", address, self.endpoint, self.content), 0
        if code == errno.ETIMEDOUT:
            return False
        if isinstance(data, bytes):
            self.buffer.update(start, data := data[: self.size - start])
        self.end(code, len(data) if isinstance(data, bytes) else data or 0)
        return True

    def end(self, code, count):
        self.memory.update(4, struct.pack("i", -code))
        self.memory.update(28, struct.pack("i", count))


def handle(_, client):
    number, argument, code = client.get_request() & 255, client.get_arg(), 0
    address, waiting, ended = handles.setdefault(client, (listed["address"], [], []))
    if number == CAPABILITIES:
        argument.resolve(0, 4).update(0, struct.pack("I", 0x1F))
    elif number == SUBMIT and address != listed["address"]:
        code = errno.ENODEV
    elif number == SUBMIT:
        waiting.append(Urb(argument))
    elif number == DISCARD:
        code = errno.EINVAL
        for urb in [urb for urb in waiting if urb.pointer == bytes(argument.retrieve())]:
            urb.end(errno.ENOENT, code := 0)
            waiting.remove(urb)
            ended.append(urb)
    elif number in (REAP, REAP_NOW):
        for urb in [urb for urb in waiting if urb.attempt(address)]:
            waiting.remove(urb)
            ended.append(urb)
        if ended:
            argument.resolve(0, 8).set_ptr(0, ended.pop(0).memory)
        else:
            code = errno.EAGAIN
            time.sleep(0.002 if waiting else 0)  # libusb asks again at once
    client.complete(-1 if code else 0, code)
    return True


def keep_following():
    with suppress(EOFError, OSError):
        while True:
            follow_device()
            time.sleep(0.05)


follow_device()
handler = UMockdev.IoctlBase()
handler.connect("handle-ioctl", handle)
testbed.attach_ioctl(f"/dev/{NODE}", handler)
threading.Thread(target=keep_following, daemon=True).start()
environment = {**os.environ, "UMOCKDEV_DIR": testbed.get_root_dir()}
sys.exit(subprocess.run(sys.argv[2:], env=environment).returncode)
