"""Boots a dongle that waits in its loader. The firmware goes to memory, and never to flash."""

from pathlib import Path
from time import sleep

from streamer.backends.kneron.chips import KL520, KL720, Chip
from streamer.backends.kneron.link import Link
from streamer.backends.kneron.protocol import (
    LOADER_BOOT,
    LOADER_MAGIC,
    LOADER_MESSAGE,
    LOADER_WRITE,
    Command,
    Control,
    command,
    crc16,
)
from streamer.core.errors import DeviceLost, SpecError

_KL520_SCPU, _KL720_SCPU, _KL720_NCPU, _KL720_NCPU_REST = (
    0x10104000,
    0x1FFC0000,
    0x6F000000,
    0x80020000,
)
_FAST_MEMORY, _LARGEST_WRITE = 128 << 10, 0xF0000


def files_of(chip: Chip) -> dict[str, int]:
    """Each file's name, and the most bytes that it can have."""
    if chip.linux:
        return {"kp_firmware.tar": 256 << 20}
    return {"fw_scpu.bin": _FAST_MEMORY, "fw_ncpu.bin": 2 << 20}


def advice(chip: Chip) -> str:
    return (
        f"Set the device's firmware to the folder with {' and '.join(files_of(chip))}, "
        f"which is res/firmware/{chip} in Kneron PLUS."
    )


def read_firmware(chip: Chip, folder: Path) -> list[bytes]:
    """`folder` has the files, or a folder for each chip."""
    if (folder / chip.name).is_dir():
        folder /= chip.name
    for name, largest in files_of(chip).items():
        if not (path := folder / name).is_file():
            raise SpecError(f"there is no file {path}. {advice(chip)}")
        if not 0 < (size := path.stat().st_size) <= largest:
            raise SpecError(f"{path} has {size:,} bytes, so it is not for a {chip}. {advice(chip)}")
    return [(folder / name).read_bytes() for name in files_of(chip)]


def upload(link: Link, files: list[bytes]) -> None:
    chip = link.plugged.chip
    if chip is KL720:
        _through_kl720_loader(link, *files)
    else:
        _send(link, 1, _KL520_SCPU if chip is KL520 else 0, files[0])
    link.reopen(booted=True)
    link.control(Control.EMPTY_QUEUES)
    sleep(0.05)
    if chip is KL520:
        _send(link, 2, 0, files[1])
        sleep(0.01)


def _send(link: Link, processor: int, address: int, content: bytes) -> None:
    size = 88 if link.plugged.chip.linux else 88 + len(content)
    link.write(command(Command.LOAD_FIRMWARE, size, processor, address, len(content), *[0] * 16))
    link.write(content, timeout_s=20)


def _through_kl720_loader(link: Link, scpu: bytes, ncpu: bytes) -> None:
    for address, content in (
        (_KL720_SCPU, scpu),
        (_KL720_NCPU, ncpu[:_FAST_MEMORY]),
        (_KL720_NCPU_REST, ncpu[_FAST_MEMORY:]),
    ):
        for at in range(0, len(content), _LARGEST_WRITE):
            link.write(_message(LOADER_WRITE, address + at, content[at : at + _LARGEST_WRITE]))
            if link.read(84)[:4] != bytes(4):
                raise DeviceLost(f"{link.plugged} refused the firmware. {advice(KL720)}")
    link.write(_message(LOADER_BOOT, _KL720_SCPU))


def _message(operation: int, address: int, data: bytes = b"") -> bytes:
    body = LOADER_MESSAGE.pack(0, 0, operation, address, len(data))[4:] + data
    crc = crc16(body[: len(body) % 65536])  # the loader counts the bytes in 16 bits
    return LOADER_MESSAGE.pack(LOADER_MAGIC, crc, operation, address, len(data)) + data
