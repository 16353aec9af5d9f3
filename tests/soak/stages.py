"""The soak's models give back what they are given, so any frame's result can be recognised."""

import numpy as np


def check(packet):
    """Also gives a value that rises each second, for a trigger to raise events on."""
    (given,) = packet.features.values()
    if not np.array_equal(packet.tensor.ravel(), given.ravel()):
        raise AssertionError("a result landed on the wrong frame")
    return packet.replace(values={"beat": float(packet.t % 1 < 0.5)})
