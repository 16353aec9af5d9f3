"""The conformance suite, as a plug-in's own tests would call it."""

import numpy as np

from streamer.testing import check_backend

weights, bias = np.array([[1, -1], [2, 0.5]]), np.array([0, 1])
np.savez("linear.npz", weights=weights, bias=bias)
for isolation in ("thread", "process"):
    check_backend(
        {"type": "linear", "isolation": isolation},
        "linear.npz",
        lambda inputs: {"scores": inputs["x"] @ weights + bias},
        tolerance=1e-6,
    )
