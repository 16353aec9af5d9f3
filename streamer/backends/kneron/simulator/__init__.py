"""A simulated dongle, which the driver reaches through pyusb as it would a real one."""

from collections.abc import Mapping

from streamer.backends.kneron.chips import Chip
from streamer.backends.kneron.ports import Bus
from streamer.backends.kneron.simulator.bus import SimulatedBus
from streamer.backends.kneron.simulator.device import SimulatedDongle
from streamer.backends.kneron.simulator.twin import Twin


def simulated_bus(
    chip: Chip, twins: Mapping[int, Twin], inference_s: float, serial: str | None, port: str | None
) -> Bus:
    dongle = SimulatedDongle(chip, twins, inference_s)
    dongle.serial, dongle.port = serial or dongle.serial, port or dongle.port
    bus = SimulatedBus(dongle)
    return lambda: bus
