"""A custom stage. It sees one window at a time, and writes a value for `trigger` to watch."""

import numpy as np

from streamer import Packet


def measure(packet: Packet, calibration_db: float = 0.0) -> Packet:
    power = np.mean(np.square(packet.tensor))
    return packet.replace(values={"loudness": 10 * np.log10(power + 1e-10) + calibration_db})
