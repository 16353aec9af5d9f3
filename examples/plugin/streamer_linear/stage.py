from typing import Annotated

import numpy as np

from streamer import Packet


def softmax(packet: Packet, temperature: Annotated[float, "Higher is flatter."] = 1.0) -> Packet:
    """Turns scores into probabilities."""
    raised = np.exp((packet.tensor - packet.tensor.max()) / temperature)
    return packet.replace(tensor=raised / raised.sum())
