"""Quantizes resnet18.onnx to int8, calibrated on the model's own inputs: python quantize.py NPZ"""

import sys
from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

HERE = Path(__file__).parent


class Calibration(CalibrationDataReader):
    """Reads what `streamer compare --save-inputs` wrote."""

    def __init__(self, path):
        self._pictures = iter(np.load(path)["picture"])

    def get_next(self):
        picture = next(self._pictures, None)
        return None if picture is None else {"picture": picture}


quantize_static(
    HERE / "resnet18.onnx",
    HERE / "resnet18_int8.onnx",
    Calibration(sys.argv[1]),
    per_channel=True,
    activation_type=QuantType.QUInt8,
    weight_type=QuantType.QInt8,
)
