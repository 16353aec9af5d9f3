"""The .pb that MACE's converter writes: one graph up to release 1.0, and a list of them since."""

from math import isfinite

from streamer.core.quantization import Quantization
from streamer.models.budget import Malformed
from streamer.models.graphs.network import Network, Node, Port, shape_from
from streamer.models.protobuf import Message

_OPERATORS, _ARGUMENTS, _GRAPHS, INPUTS, _OUTPUTS = 1, 2, 3, 100, 101
_MADE, _NAME, _TYPE, _MADE_SHAPES = 2, 3, 4, 7
_DIMS, _DTYPE, _LAYOUT, _SCALE, _ZERO_POINT = 3, 5, 6, 7, 8
_DTYPES = {
    1: "float32", 2: "uint8", 3: "float16", 4: "int32", 5: "float16", 6: "bfloat16", 7: "int16",
}  # fmt: skip
_LAYOUTS = {1: "NHWC", 2: "NCHW"}
_RUNTIMES = {0: "cpu", 2: "gpu", 3: "dsp", 4: "hta", 5: "apu", 6: "htp"}


def read(root: Message) -> Network:
    single = _OPERATORS in root
    graphs = [root] if single else list(root.messages(_GRAPHS))
    sides = []
    for side in (INPUTS, _OUTPUTS):
        ports = {port.name: port for graph in graphs for port in map(_port, graph.messages(side))}
        names = list(ports) if single else root.texts(side)
        if not names or not all(name in ports for name in names):
            raise Malformed("it does not describe its inputs and outputs")
        sides.append([ports[name] for name in dict.fromkeys(names)])
    nodes, inferred = [], {}
    for operator in (each for graph in graphs for each in graph.messages(_OPERATORS)):
        nodes.append(Node(operator.text(_NAME), operator.text(_TYPE)))
        for name, shape in zip(
            operator.texts(_MADE), operator.messages(_MADE_SHAPES), strict=False
        ):
            inferred[name] = shape_from(shape.numbers(1))
    runtimes = {
        _RUNTIMES.get(argument.number(3))
        for graph in graphs
        for argument in graph.messages(_ARGUMENTS)
        if argument.text(1) == "runtime_type"
    }
    runtime = runtimes.pop() if len(runtimes) == 1 else None
    return Network("MACE", sides[0], sides[1], nodes, inferred=inferred, runtime=runtime)


def _port(info: Message) -> Port:
    dtype, scale = _DTYPES.get(info.number(_DTYPE, 1)), next(iter(info.floats(_SCALE)), 0)
    # A float input of a quantized graph has a scale too, which the graph applies itself.
    quantized = dtype in ("uint8", "int16") and scale > 0 and isfinite(scale)
    return Port(
        info.text(1),
        shape_from(info.numbers(_DIMS)),
        dtype,
        Quantization((scale,), (info.number(_ZERO_POINT),)) if quantized else None,
        _LAYOUTS.get(info.number(_LAYOUT, 1)),
    )
