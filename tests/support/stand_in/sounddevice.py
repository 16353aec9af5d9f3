"""Stands in for sounddevice, for the faults of a sound card that PulseAudio hides.

cards.json, in the current folder, lists what is plugged in. Each card plays one tone.
"""

import json
import math
import threading
import time
from array import array
from pathlib import Path
from types import SimpleNamespace


def _plugged_in():
    return json.loads(Path("cards.json").read_text())


_CARDS = _plugged_in()  # like PortAudio, this sees only what was there at import
if _CARDS is None:
    raise OSError("PortAudio library not found")
default = SimpleNamespace(device=(0, 0))


class PortAudioError(Exception):
    pass


def query_devices():
    return [
        {
            "name": card["name"],
            "index": i,
            "max_input_channels": 2,
            "default_samplerate": card["rate"],
        }
        for i, card in enumerate(_CARDS)
    ]


class RawInputStream:
    def __init__(self, device, samplerate, channels, dtype, blocksize, callback, finished_callback):
        self._card, self._size = _CARDS[device], blocksize
        self._callback, self._finished = callback, finished_callback
        if samplerate != self._card["rate"]:
            raise PortAudioError("Invalid sample rate [PaErrorCode -9997]")
        if channels != 2:
            raise PortAudioError("Invalid number of channels [PaErrorCode -9998]")

    def start(self):
        threading.Thread(target=self._play, daemon=True).start()

    def _play(self):
        card, block, began = self._card, 0, time.monotonic()
        while card in _plugged_in():
            time.sleep(max(0, began + (block + 1) * self._size / card["rate"] - time.monotonic()))
            frames = range(block * self._size, (block + 1) * self._size)
            wave = [0.5 * math.sin(2 * math.pi * card["hz"] * i / card["rate"]) for i in frames]
            lost = card.get("loses", ())
            if block not in lost:
                status = SimpleNamespace(input_overflow=block - 1 in lost)
                self._callback(
                    array("f", (x for x in wave for _ in "LR")), self._size, None, status
                )
            block += 1
        self._finished()
