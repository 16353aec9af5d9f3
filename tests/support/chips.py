"""A simulated accelerator that can live in another process, and be made to fail from outside."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamer.core.backend import Backend, Instance, ModelInfo
from streamer.core.errors import DeviceFault, DeviceLost, SpecError
from streamer.core.secrets import log
from streamer.core.spec import TensorSpec


@dataclass(kw_only=True)
class Chip(Backend):
    """y = 2x. A file named after a fault and an input, such as abort-7, strikes once."""

    folder: Path = Path()
    shape: tuple[int, ...] = (1, 1)
    delay_s: float = 0.0
    slots: int = 1
    keeps_state: bool = False
    unit: int | None = None
    pool: int = 0

    def describe(self, model):
        x, y = (TensorSpec(name, self.shape) for name in "xy")
        return ModelInfo((x,), (y,), keeps_state=self.keeps_state)

    def units(self):
        return [{"unit": unit} for unit in range(self.pool)]

    def open(self, models):
        if (self.folder / "unplugged").exists() or (self.folder / f"unplugged{self.unit}").exists():
            raise SpecError("no chip is plugged in.")
        print("drivers print")
        log.warning("the firmware is old") if (self.folder / "old").exists() else None
        self.in_flight = self.slots

    def load(self, model):
        return _Loaded(self, self.describe(model))


class _Loaded(Instance):
    where = "a simulated chip"

    def __init__(self, chip, info):
        self._chip, self._info, self._total = chip, info, 0

    def run(self, inputs):
        self._info.check(inputs)
        folder, x = self._chip.folder, int(inputs["x"].flat[0])
        for fault, strike in _FAULTS.items():
            if (folder / f"always-{fault}-{x}").exists() or _taken(folder / f"{fault}-{x}"):
                strike()
        if (folder / "unplugged").exists():
            raise DeviceLost("the chip was unplugged.")
        time.sleep(self._chip.delay_s)
        self._total = self._total * self._chip.keeps_state + inputs["x"] * 2
        return {"y": np.array(self._total)}


def _taken(file):
    try:
        file.unlink()
    except FileNotFoundError:
        return False
    return True


def _raise(error):
    raise error


_FAULTS = {
    "abort": os.abort,
    "hang": lambda: (Path("hanging").touch(), time.sleep(600)),
    "stall": lambda: time.sleep(1.5),
    "fault": lambda: _raise(DeviceFault("the chip gave status 103.")),
    "lost": lambda: _raise(DeviceLost("the chip has gone.")),
}


def on_chip(model=None, **options):
    """Tables for a model "m" on a `Chip`."""
    Path("model.bin").touch()
    return {
        "devices": {"chip": {"type": Chip, **options}},
        "models": {"m": {"path": "model.bin", "device": "chip", **(model or {})}},
    }


def arm(*faults):
    for fault in faults:
        Path(fault).touch()
