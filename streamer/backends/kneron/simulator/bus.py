"""A pyusb backend whose devices are Python objects."""

import errno
import os
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from usb.backend import IBackend
from usb.core import USBError

from streamer.backends.kneron.protocol import VENDOR


class Gadget(Protocol):
    """The device's side of the cable."""

    product: int
    release: int
    serial: str
    port: str
    packet: int
    endpoints: tuple[int, int]
    #: Changes whenever it leaves the bus, and is None while it is away.
    address: int | None

    def write(self, endpoint: int, data: bytes, timeout_s: float) -> int: ...

    def read(self, endpoint: int, size: int, timeout_s: float) -> bytes: ...

    def control(self, kind: int, request: int, value: int, index: int) -> None: ...


def usb_error(code: int, reason: str = "") -> Exception:
    error: Exception = USBError(reason or os.strerror(code), None, code)
    return error


def string_descriptor(gadget: Gadget, index: int) -> bytes:
    """The first lists the languages, and the only other is the serial number."""
    text = gadget.serial.encode("utf-16-le") if index else b"\x09\x04"
    return bytes([2 + len(text), 3]) + text


class _Descriptor:
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> int:
        return 0


@dataclass(eq=False)
class _Entry:
    """A gadget as it was when it was listed. It is its own handle."""

    gadget: Gadget
    address: int | None

    @property
    def live(self) -> Gadget:
        if self.gadget.address != self.address:
            raise usb_error(errno.ENODEV)
        return self.gadget


class SimulatedBus(IBackend):  # type: ignore[misc]
    def __init__(self, *gadgets: Gadget) -> None:
        self.gadgets = gadgets
        self._claims: dict[tuple[str, int | None], _Entry] = {}

    def enumerate_devices(self) -> Iterator[_Entry]:
        return (_Entry(each, each.address) for each in self.gadgets if each.address is not None)

    def get_device_descriptor(self, entry: _Entry) -> _Descriptor:
        bus, _, ports = entry.gadget.port.partition("-")
        return _Descriptor(
            idVendor=VENDOR,
            idProduct=entry.gadget.product,
            bcdDevice=entry.gadget.release,
            iSerialNumber=1,
            bNumConfigurations=1,
            bus=int(bus),
            port_numbers=tuple(map(int, ports.split("."))),
            speed=4 if entry.gadget.packet == 1024 else 3,
        )

    def get_configuration_descriptor(self, *_: Any) -> _Descriptor:
        return _Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(self, entry: _Entry, _: int, setting: int, __: int) -> _Descriptor:
        if setting:
            raise IndexError(setting)
        return _Descriptor(bNumEndpoints=2)

    def get_endpoint_descriptor(self, entry: _Entry, index: int, *_: int) -> _Descriptor:
        return _Descriptor(bEndpointAddress=entry.gadget.endpoints[index], bmAttributes=2)

    def open_device(self, entry: _Entry) -> _Entry:
        return entry

    def close_device(self, entry: _Entry) -> None:
        pass

    def get_configuration(self, entry: _Entry) -> int:
        return 1

    def claim_interface(self, entry: _Entry, _: int) -> None:
        if self._claims.setdefault((entry.live.port, entry.address), entry) is not entry:
            raise usb_error(errno.EBUSY)

    def release_interface(self, entry: _Entry, _: int) -> None:
        del self._claims[entry.gadget.port, entry.address]

    def bulk_write(self, entry: _Entry, endpoint: int, _: int, data: Any, timeout_ms: int) -> int:
        return entry.live.write(endpoint, data.tobytes(), timeout_ms / 1000)

    def bulk_read(self, entry: _Entry, endpoint: int, _: int, buffer: Any, timeout_ms: int) -> int:
        return _fill(buffer, entry.live.read(endpoint, len(buffer), timeout_ms / 1000))

    def ctrl_transfer(
        self, entry: _Entry, kind: int, request: int, value: int, index: int, buffer: Any, _: int
    ) -> int:
        if (kind, request, value >> 8) == (0x80, 6, 3):
            return _fill(buffer, string_descriptor(entry.live, value & 0xFF))
        entry.live.control(kind, request, value, index)
        return 0


def _fill(buffer: Any, data: bytes) -> int:
    buffer[: len(data)] = array("B", data)
    return len(data)
