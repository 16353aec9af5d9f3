"""One dongle, from whatever state it is found in to the point where it runs a NEF's models."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic

from streamer.backends.kneron import firmware
from streamer.backends.kneron.chips import KL520, KL730
from streamer.backends.kneron.link import COMMAND_S, Link
from streamer.backends.kneron.nef import Nef
from streamer.backends.kneron.protocol import (
    COMMAND_MAGIC,
    INFERENCE_MAGIC,
    REQUEST,
    TENSOR_JOB,
    Command,
    Control,
    Queues,
    command,
    status_error,
)
from streamer.backends.kneron.tensor import LARGEST_BYTES
from streamer.core.errors import DeviceFault, DeviceLost, SpecError

#: A dongle that sends nothing for this long has nothing left to send.
QUIET_S = 0.2
MODEL_S = 20.0
_LIKE_A_COMMAND = struct.pack("<I", COMMAND_MAGIC)


class Dongle:
    serial = version = ""
    queues: Queues

    def __init__(self, link: Link, firmware_folder: Path | None) -> None:
        self.link, self.chip, self._firmware = link, link.plugged.chip, firmware_folder

    def start(self, nef: Nef) -> None:
        if nef.chip is not self.chip:
            raise SpecError(
                f"{nef.path} is for a {nef.chip}, and cannot run on {self.link.plugged}. "
                f"Compile the model for the {self.chip}, or choose another dongle by serial."
            )
        self._connect()
        if self._has_model():  # it takes one NEF for each boot
            if self.link.state == "booted over USB" and not self._firmware:
                raise SpecError(
                    f"{self.link.plugged} already holds a model, and would lose its firmware in "
                    f"the restart that clears it. {firmware.advice(self.chip)}"
                )
            self._reboot()
        self._load(nef)
        self.queues = self._make_queues(nef)

    def reset(self, timeout_s: float = COMMAND_S) -> None:
        """Discards whatever is under way, and makes sure that the dongle answers."""
        with suppress(DeviceFault):
            for _ in range(8):
                self.link.read(LARGEST_BYTES, QUIET_S)
        self.link.control(Control.EMPTY_QUEUES, timeout_s=timeout_s)
        self._identify(timeout_s)

    def send(self, model: int, number: int, payloads: Sequence[bytes], deadline: float) -> None:
        for index, payload in enumerate(payloads):
            if payload.startswith(_LIKE_A_COMMAND) and not self.chip.linux:
                # The firmware would drop it without a word. One value moves by one step.
                payload = bytes([payload[0] ^ 1]) + payload[1:]
            size = len(payload)
            about = (len(payloads), index, number, model, size)
            header = REQUEST.pack(INFERENCE_MAGIC, REQUEST.size + size, TENSOR_JOB, 0, *about)
            self.link.write(header, deadline - monotonic())
            self.link.write(payload, deadline - monotonic())

    def receive(self, deadline: float) -> bytes:
        return self.link.read(self.queues.result_size, deadline - monotonic())

    def _connect(self) -> None:
        if self.link.state == "loader":
            self._boot()
        elif self.chip is KL520 and self.link.state == "booted over USB" and self._firmware:
            self._reboot()  # an upload that was cut short leaves one of its two processors idle
        else:
            try:
                self.reset()
            except DeviceLost:
                raise
            except DeviceFault:
                self._reboot()

    def _reboot(self) -> None:
        if self._firmware:  # a wrong folder must not cost the dongle the firmware that it has
            firmware.read_firmware(self.chip, self._firmware)
        with suppress(DeviceFault):  # it may leave the bus before it answers
            self.link.control(Control.REBOOT)
        self.link.reopen()
        self._boot()

    def _boot(self) -> None:
        if self.link.state == "loader":
            if not self._firmware:
                raise SpecError(
                    f"{self.link.plugged} has no firmware. {firmware.advice(self.chip)}"
                )
            firmware.upload(self.link, firmware.read_firmware(self.chip, self._firmware))
        self._identify(COMMAND_S)

    def _identify(self, timeout_s: float) -> None:
        self.link.write(command(Command.SYSTEM_INFO, 0), timeout_s)
        serial, version, _ = self._reply(3, timeout_s)
        self.serial = f"{serial:08X}"
        self.version = ".".join(map(str, version.to_bytes(4, "little")[1:]))

    def _has_model(self) -> bool:
        """The reply goes on to describe the models, and all of it must be read."""
        self.link.write(command(Command.MODEL_INFO, 0, 1))
        if self.link.read_words(3)[0]:
            return False
        if self.chip is not KL730:
            self.link.read(1 << 16)
        (left,) = self._reply(1)
        while left > 0:
            (size,) = self._reply(1)
            left -= len(self.link.read(size)) or left
        return True

    def _load(self, nef: Nef) -> None:
        if self.chip.linux:
            self.link.write(command(Command.LOAD_NEF, 16, len(nef.content)))
            self._reply(0)
            self.link.write(nef.content, MODEL_S)
            self._reply(0, MODEL_S)
        else:
            sizes = len(nef.all_models), len(nef.fw_info)
            self.link.write(command(Command.LOAD_MODEL, 20 + sizes[1], *sizes) + nef.fw_info)
            self._reply(0)
            self.link.write(nef.all_models, MODEL_S)

    def _make_queues(self, nef: Nef) -> Queues:
        self.link.write(command(Command.MEMORY_MAP, 12))
        _, end, model_end, exist = self.link.read_words(4)
        if exist:
            self.link.write(command(Command.QUEUE_SETUP, 12))
            return Queues(*self.link.read_words(4))
        queues = Queues.sized_for(nef, end - model_end)
        self.link.control(Control.SET_HEAP, model_end >> 16, model_end & 0xFFFF)
        self.link.control(Control.CREATE_QUEUES, *queues.encoded())
        return queues

    def _reply(self, words: int, timeout_s: float = COMMAND_S) -> list[int]:
        """The words that follow a status of success."""
        status, *rest = self.link.read_words(1 + words, timeout_s)
        if status:
            raise status_error(status)
        return rest
