"""The numbers of Kneron's USB protocol, KDP2. Everything is little-endian."""

import struct
from dataclasses import dataclass
from enum import IntEnum

from streamer.backends.kneron.chips import KL520, KL720, round_up
from streamer.backends.kneron.nef import Nef
from streamer.core.errors import DeviceFault, DeviceLost, SpecError, StreamerError

VENDOR = 0x3231
COMMAND_MAGIC = 0xAB67CD13
INFERENCE_MAGIC = 0x11FF22AA
#: Ends a message that would otherwise end with a full packet.
END_WORD = struct.pack("<I", 0x11223344)
#: The job that takes tensors as they are, with no resizing or scaling on the dongle.
TENSOR_JOB = 17
#: Magic, length with the payload, job, unused, inputs in all, this one's index, inference number,
#: model id, length of the payload.
REQUEST = struct.Struct("<9I")
NO_MODEL = 109

#: The KL720's loader has endpoints and messages of its own: magic, CRC, operation, address, length.
LOADER_OUT, LOADER_IN = 0x01, 0x82
LOADER_MESSAGE = struct.Struct("<2H3I")
LOADER_MAGIC, LOADER_WRITE, LOADER_BOOT = 0xA583, 2, 0x1005

#: Where memory for models and buffers begins and ends, and how much of it the firmware keeps.
MEMORY = {KL520: (0x60000000, 0x63FCFFFF), KL720: (0x80220000, 0x87FFA000)}
RESERVED_BYTES = 15 << 20
#: The dongle's buffers are measured in these.
BLOCK = 10240
MOST_BUFFERS = 8


class Command(IntEnum):
    """All that the driver can send. The firmware's others include writes to flash and to keys."""

    LOAD_MODEL = 0xA01
    SYSTEM_INFO = 0xA04
    MODEL_INFO = 0xA05
    LOAD_FIRMWARE = 0xA06
    MEMORY_MAP = 0xA0E
    LOAD_NEF = 0xA0F
    QUEUE_SETUP = 0xA13


class Control(IntEnum):
    EMPTY_QUEUES = 0x80
    CREATE_QUEUES = 0x82
    SET_HEAP = 0x84
    REBOOT = 0xFF


def command(kind: Command, size: int, *words: int) -> bytes:
    """`size` is whatever Kneron's library puts there, which is not always the length."""
    return struct.pack(f"<{3 + len(words)}I", COMMAND_MAGIC, size, kind, *words)


def crc16(data: bytes) -> int:
    """CRC-16/ARC."""
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc


@dataclass(frozen=True)
class Queues:
    """The dongle's buffers for inputs and for results."""

    input_count: int
    input_size: int
    result_count: int
    result_size: int

    @classmethod
    def sized_for(cls, nef: Nef, free_bytes: int) -> "Queues":
        """As Kneron's library sizes them."""
        heap = free_bytes - (0 if nef.chip.linux else RESERVED_BYTES)
        largest = max(model.largest_result(nef.chip) for model in nef.models)
        result_size = round_up(largest + 1024, BLOCK)
        needed = min(max(len(model.inputs) for model in nef.models), MOST_BUFFERS)
        for least_inputs, results in ((3, 3), (3, 2), (2, 2), (2, 1)):
            inputs = max(least_inputs, needed)
            share = (heap - results * result_size) // inputs // BLOCK * BLOCK
            if share > 406 * BLOCK:
                break
        if share < BLOCK or result_size > 8192 * BLOCK:
            raise SpecError(
                f"{nef.path} leaves the {nef.chip} no memory for inputs and results. "
                "Use a smaller model, or fewer in one file."
            )
        return cls(inputs, min(share, 1621 * BLOCK), results, result_size)

    def encoded(self) -> tuple[int, int]:
        return (
            (self.input_size // BLOCK - 1) << 3 | self.input_count - 1,
            (self.result_size // BLOCK - 1) << 3 | self.result_count - 1,
        )


_RECOMPILE = "Compile the model again, for this chip and firmware."
_STATUSES: dict[int, tuple[type[StreamerError], str, str]] = {
    21: (SpecError, "the model is not valid", _RECOMPILE),
    35: (DeviceLost, "the model is not loaded", ""),
    100: (SpecError, "the firmware cannot run ready-made tensors", "Update it with Kneron's DFUT."),
    101: (DeviceFault, "the inference failed", ""),
    102: (DeviceFault, "it is out of memory", ""),
    103: (DeviceFault, "the inference took more than the firmware's 2 s", ""),
    104: (SpecError, "the model did not load", _RECOMPILE),
    NO_MODEL: (DeviceLost, "no model is loaded", ""),
    110: (SpecError, "the number of inputs is wrong", _RECOMPILE),
    131: (SpecError, "the firmware lacks one of the model's CPU nodes", "Cut it from the model."),
    132: (SpecError, "the firmware takes no constant inputs", "Fold them into the model."),
    136: (SpecError, "the model's toolchain is too new", "Update the firmware with Kneron's DFUT."),
    **dict.fromkeys((107, 108, 111, 112, 201, 202), (DeviceFault, "preprocessing failed", "")),
    **dict.fromkeys((203, 204), (SpecError, "an operator is missing", _RECOMPILE)),
}


def status_error(status: int) -> StreamerError:
    kind, meaning, advice = _STATUSES.get(status, (DeviceFault, "something failed", ""))
    return kind(f"the dongle says that {meaning} (status {status}). {advice}".rstrip())
