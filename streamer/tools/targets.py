"""The operators that a target lacks, known before anything is converted or loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamer.core.errors import SpecError, unknown


@dataclass(frozen=True)
class Target:
    title: str
    format: str
    operators: str


TARGETS = {
    "armnn": Target(
        "Arm NN 20.08",
        "TFLite",
        """ADD AVERAGE_POOL_2D BATCH_TO_SPACE_ND CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE
        DIV EXP FULLY_CONNECTED HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOGISTIC MAX_POOL_2D MAXIMUM
        MEAN MINIMUM MUL NEG PACK PAD QUANTIZE RELU RELU6 RESHAPE RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR SLICE SOFTMAX SPACE_TO_BATCH_ND SPLIT SPLIT_V SQUEEZE STRIDED_SLICE
        SUB TANH TFLite_Detection_PostProcess TRANSPOSE TRANSPOSE_CONV UNPACK""",
    ),
    "omg": Target(
        "omg",
        "Caffe",
        """AbsVal ArgMax BatchNorm ChannelAxpy Concat Convolution ConvolutionDepthwise Correlation
        Correlation_V2 Crop Deconvolution Detectpostprocess Dropout ELU Eltwise FSRDetectionOutput
        Flatten FreespaceExtract InnerProduct Input Interp LRN LSTM Log NetOutput Normalize PReLU
        PSROIPooling Permute Pooling Power PriorBox Proposal ProposalSigmoid ROIAlign ROIPooling
        ReLU Region Reorg Reshape Reverse SSDDetectionOutput Scale ShuffleChannel Sigmoid Slice
        Softmax SpatialTransform TanH Upsample Yolo YoloDetectionOutput""",
    ),
}


def check_target(name: str, path: Path, model: Mapping[str, Any]) -> dict[str, Any]:
    """`model` is one of an inspection's models."""
    if (target := TARGETS.get(name.lower())) is None:
        raise SpecError(unknown("target", name, TARGETS))
    if model["format"] != target.format:
        raise SpecError(
            f"--target {name} checks {target.format} models, and {path.name} is "
            f"{model['format']}. Give it the model in {target.format} form."
        )
    known = target.operators.split()
    lacking = {kind: count for kind, count in model["operators"].items() if kind not in known}
    return {"name": name.lower(), "title": target.title, "unsupported": lacking}
