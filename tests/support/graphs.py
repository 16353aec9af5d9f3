"""Writes small TensorFlow, Caffe, MACE and ONNX files."""

import struct
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

#: Everything that a shell would act on. If one does, a file called "ran" appears.
AWKWARD = """a b'c"d$(touch ran)$HOME"""

CAFFE = """\
name: "net"  # a comment with { and "
input: "data"
input_shape { dim: 1 dim: 3 dim: 8 dim: 8 }
layer {
  name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 4 kernel_size: 3 }
}
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer {
  name: "mix/1" type: "Mixer" bottom: "conv" top: "mixed"
  mixer_param { mode: SOFT ratio: [0.5, 2] tied: true filler { type: "xavier" } }
}
"""


def _varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def encoded(message):
    """A protocol buffer, from a dict of field numbers. A list repeats its field."""
    parts = []
    for field, given in message.items():
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, int):
                parts.append(_varint(field << 3) + _varint(value))
            elif isinstance(value, float):
                parts.append(_varint(field << 3 | 5) + struct.pack("<f", value))
            else:
                value = encoded(value) if isinstance(value, dict) else value
                value = value.encode() if isinstance(value, str) else value
                parts.append(_varint(field << 3 | 2) + _varint(len(value)) + value)
    return b"".join(parts)


def tensorflow(path, shape=(1, 8, 8, 3)):
    def sizes(given):
        return {2: [{1: size} for size in given]}

    def node(name, kind, inputs=(), **attributes):
        return {1: name, 2: kind, 3: list(inputs), 5: [{1: k, 2: v} for k, v in attributes.items()]}

    nodes = [
        node("in", "Placeholder", dtype={6: 1}, shape={7: sizes(shape) if shape else {3: 1}}),
        node("w", "Const", value={8: {2: sizes([3, 3, 3, 4])}}),
        node("w/read", "Identity", ["w"]),
        node("warp", "Warp", ["in:0", "w/read"], strides={1: {3: [1, 2]}}, mode={2: "edge"}),
    ]
    Path(path).write_bytes(encoded({1: nodes}))
    return Path(path)


def caffe(path):
    blobs = [{7: {1: [4, 4]}}, {1: 1, 2: 1, 3: 1, 4: 4}]
    Path(path).with_suffix(".caffemodel").write_bytes(encoded({100: {1: "mix/1", 7: blobs}}))
    Path(path).write_text(CAFFE)
    return Path(path)


def custom_onnx(path, inputs=None, opset=13, kind="Warp", names=("warp",)):
    """A chain of nodes of one kind, each with two attributes and a weight."""
    inputs = inputs or {"x": [1, 3, 8, 8]}
    tensors = [next(iter(inputs)), *(f"{name}.out" for name in names)]
    nodes = [
        helper.make_node(kind, [tensors[i], "w"], [tensors[i + 1]], name, alpha=0.1, pads=[1, -2])
        for i, name in enumerate(names)
    ]
    described = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (*inputs.items(), ("w", [4, 3]), (tensors[-1], None))
    ]
    weights = [numpy_helper.from_array(np.zeros((4, 3), "f4"), "w")]
    graph = helper.make_graph(nodes, "test", described[:-1], described[-1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path)
    return Path(path)


def mace_sum(path, inputs=("x",), outputs=("y",), shape=(1, 4), dtype=1, old=False, gives=None):
    """Each output is the sum of the inputs. `old` is the form of releases before 1.1."""

    def infos(names, shape):
        return [{1: name, 3: list(shape), 5: dtype, 6: int(len(shape) == 4)} for name in names]

    shapes = {1: list(shape)}
    operators = [{1: list(inputs), 2: name, 3: name, 4: "AddN", 7: shapes} for name in outputs]
    graph = {1: operators, 100: infos(inputs, shape), 101: infos(outputs, gives or shape)}
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(graph if old else {3: graph, 100: [*inputs], 101: [*outputs]}))
    path.with_suffix(".data").write_bytes(b"none")
    return path
