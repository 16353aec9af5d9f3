"""Writes a trained network as a .tflite file, in int8 or in float.

The graph is written directly, not converted, so that it holds only five plain operators, which
old runtimes such as Arm NN 20.08 parse: CONV_2D, ADD, AVERAGE_POOL_2D, RESHAPE and SOFTMAX.
"""

import io
import zipfile
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from corpus import Floats
from network import INPUT_RANGE, POOL, Block, Convolution, Network, convolve, halve

Activation = schema.ActivationFunctionType
CEILINGS = {Activation.RELU: None, Activation.RELU6: 6.0}


@dataclass(frozen=True)
class Node:
    """A tensor of the file, and the values that the calibration windows give it."""

    index: int
    values: Tensor
    scale: float
    zero_point: int


@torch.no_grad()
def to_tflite(network: Network, labels: list[str], calibration: Floats, *, int8: bool) -> bytes:
    """`calibration` holds typical windows, which set the range of each int8 tensor."""
    network.eval()
    graph = Graph(int8)
    features = graph.node(torch.from_numpy(calibration), INPUT_RANGE, "mfcc")
    x = graph.conv(features, network.rescale.kernel, network.rescale.bias, Activation.RELU6)
    x = _convolution(graph, x, network.stem, Activation.RELU)
    for block in network.blocks:
        assert isinstance(block, Block)
        x = graph.halve(x)
        inner = _convolution(graph, x, block.first, Activation.RELU)
        inner = _convolution(graph, inner, block.second, Activation.NONE)
        x = graph.add_relu(inner, _convolution(graph, x, block.shortcut, Activation.NONE))
    weight, bias = network.classifier.weight[:, None, :], network.classifier.bias
    logits = graph.conv(graph.average(x), weight, bias, Activation.NONE)
    scores = graph.softmax(graph.flatten(logits), "scores")
    return _with_labels(graph.serialize(features, scores), labels)


def _convolution(graph: "Graph", x: Node, layer: Convolution, activation: int) -> Node:
    return graph.conv(x, *layer.folded(), activation)


def _with_labels(model: bytes, labels: list[str]) -> bytes:
    """Appends a ZIP archive, as TFLite's metadata tools do. Runtimes ignore it."""
    file = io.BytesIO(model)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "".join(f"{name}\n" for name in labels))
    return file.getvalue()


class Graph:
    """A TFLite model in the making. Each operator also runs in PyTorch, to find its range."""

    def __init__(self, int8: bool) -> None:
        self._int8 = int8
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._codes: list[int] = []
        self._buffers = [schema.BufferT()]  # the first stands for "no data"

    def node(self, values: Tensor, span: tuple[float, float] | None = None, name: str = "") -> Node:
        """Adds a tensor that is computed at run time. Its int8 form covers `span`."""
        # Rare extremes saturate, so that all other values get finer steps.
        low, high = span or np.quantile(values.numpy(), [1e-5, 1 - 1e-5]).tolist()
        scale = max(max(high, 0) - min(low, 0), 1e-6) / 255
        return self._node(values, scale, round(-128 - min(low, 0) / scale), name)

    def conv(self, x: Node, weight: Tensor, bias: Tensor, activation: int) -> Node:
        y = convolve(x.values, weight) + bias
        if activation != Activation.NONE:
            y = y.clamp(0, CEILINGS[activation])
        kernel, offsets = weight.detach().numpy()[:, :, None, :], bias.detach().numpy()
        # One scale for each output channel. The floor keeps a dead channel's bias within int32.
        scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / 127, 1e-6)
        if self._int8:
            kernel = np.round(kernel / scales[:, None, None, None]).astype(np.int8)
            offsets = np.round(offsets / (scales * x.scale)).astype(np.int32)
        inputs = [
            x.index,
            self._constant(kernel, scales),
            self._constant(offsets, scales * x.scale),
        ]
        options = schema.Conv2DOptionsT()
        options.padding, options.fusedActivationFunction = schema.Padding.SAME, activation
        options.strideH, options.strideW = 1, 1
        return self._operator("CONV_2D", options, inputs, self.node(y))

    def add_relu(self, a: Node, b: Node) -> Node:
        options = schema.AddOptionsT()
        options.fusedActivationFunction = Activation.RELU
        y = self.node((a.values + b.values).relu())
        return self._operator("ADD", options, [a.index, b.index], y)

    def halve(self, x: Node) -> Node:
        options = schema.Pool2DOptionsT()
        options.padding, options.strideH, options.strideW = schema.Padding.SAME, 2, 1
        options.filterHeight, options.filterWidth = POOL, 1
        y = self._node(halve(x.values), x.scale, x.zero_point)
        return self._operator("AVERAGE_POOL_2D", options, [x.index], y)

    def average(self, x: Node) -> Node:
        options = schema.Pool2DOptionsT()
        options.padding, options.strideH, options.strideW = schema.Padding.VALID, 1, 1
        options.filterHeight, options.filterWidth = x.values.shape[1], 1
        y = self._node(x.values.mean(dim=1, keepdim=True), x.scale, x.zero_point)
        return self._operator("AVERAGE_POOL_2D", options, [x.index], y)

    def flatten(self, x: Node) -> Node:
        y = self._node(x.values.flatten(1), x.scale, x.zero_point)
        options = schema.ReshapeOptionsT()
        options.newShape = [1, y.values.shape[1]]
        shape = self._constant(np.array(options.newShape, np.int32))
        return self._operator("RESHAPE", options, [x.index, shape], y)

    def softmax(self, x: Node, name: str) -> Node:
        options = schema.SoftmaxOptionsT()
        options.beta = 1.0
        y = self._node(x.values.softmax(dim=1), 1 / 256, -128, name)  # as TFLite requires
        return self._operator("SOFTMAX", options, [x.index], y)

    def serialize(self, first: Node, last: Node) -> bytes:
        subgraph = schema.SubGraphT()
        subgraph.name, subgraph.inputs, subgraph.outputs = "main", [first.index], [last.index]
        subgraph.tensors, subgraph.operators = self._tensors, self._operators
        model = schema.ModelT()
        model.version, model.description = 3, "Keywords from arm_kws MFCCs"
        model.subgraphs, model.buffers, model.operatorCodes = [subgraph], self._buffers, []
        for code in self._codes:
            entry = schema.OperatorCodeT()
            entry.builtinCode = entry.deprecatedBuiltinCode = code  # old parsers read the second
            model.operatorCodes.append(entry)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _node(self, values: Tensor, scale: float, zero_point: int, name: str = "") -> Node:
        tensor = self._tensor("int8" if self._int8 else "float32", name, [scale], zero_point)
        tensor.shape = [1, *values.shape[1:]]
        if values.ndim == 3:
            tensor.shape.insert(2, 1)  # CONV_2D takes a picture: this one is one column wide
        return Node(len(self._tensors) - 1, values, scale, zero_point)

    def _constant(self, array: NDArray[Any], scales: ArrayLike | None = None) -> int:
        tensor = self._tensor(array.dtype.name, "", scales, 0)
        tensor.shape, tensor.buffer = list(array.shape), len(self._buffers)
        self._buffers.append(schema.BufferT())
        self._buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return len(self._tensors) - 1

    def _tensor(self, dtype: str, name: str, scales: ArrayLike | None, zero_point: int) -> Any:
        tensor = schema.TensorT()
        tensor.name = name or f"tensor_{len(self._tensors)}"
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if self._int8 and scales is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.asarray(scales, np.float32)
            tensor.quantization.zeroPoint = np.full(np.shape(scales), zero_point, np.int64)
        self._tensors.append(tensor)
        return tensor

    def _operator(self, name: str, options: Any, inputs: list[int], output: Node) -> Node:
        code = getattr(schema.BuiltinOperator, name)
        if code not in self._codes:
            self._codes.append(code)
        operator = schema.OperatorT()
        operator.opcodeIndex = self._codes.index(code)
        operator.inputs, operator.outputs = inputs, [output.index]
        operator.builtinOptions = options
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        self._operators.append(operator)
        return output
