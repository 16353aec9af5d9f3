import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.core.errors import SpecError
from streamer.models.graphs import read_network
from streamer.models.graphs.network import Port
from streamer.models.om import read_om_header
from tests.rigs.vendors.om import header
from tests.support import graphs
from tests.support.data import ROOT

TINY = ROOT / "tests/backends/mace_tiny"


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def every_node(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from every_node(attribute.g)


@pytest.mark.parametrize("name", ["yolox_nano.onnx", "silero_vad.onnx"])
def test_real_onnx_models_read_as_the_onnx_package_reads_them(shared, name):
    ours, theirs = read_network(shared / "models" / name), onnx.load(shared / "models" / name)
    assert Counter(node.type for node in ours.nodes) == Counter(
        node.op_type for node in every_node(theirs.graph)
    )
    assert [(port.name, port.shape) for port in ours.inputs] == [
        (each.name, tuple(axis.dim_value or -1 for axis in each.type.tensor_type.shape.dim))
        for each in theirs.graph.input
    ]
    assert all(ours.weights[each.name] == tuple(each.dims) for each in theirs.graph.initializer)
    assert ours.opset == theirs.opset_import[0].version


def test_onnx_gives_attributes_and_weights_are_not_inputs():
    network = read_network(graphs.custom_onnx("m.onnx", {"x": ["batch", 3]}))
    assert network.inputs == [Port("x", (-1, 3), "float32")]
    assert network.nodes[0].attributes == {"alpha": 0.1, "pads": [1, -2]}


def test_real_tensorflow_graphs(shared):
    convolution = read_network(shared / "devices/ascend/conv2d.pb")
    assert [port.shape for port in convolution.inputs] == [(1, 56, 56, 64), (3, 3, 64, 64)]
    assert convolution.nodes[0].attributes["explicit_paddings"] == [0, 0, 1, 1, 1, 1, 0, 0]
    assert convolution.outputs == [Port("conv2d_res")]
    assert read_network(shared / "devices/ascend/tf_add.pb").inputs[1].dtype == "float16"


@pytest.mark.parametrize("shape", [(-1, 8, 8, 3), None])
def test_tensorflow_leaves_unknown_sizes_unknown(shape):
    assert read_network(graphs.tensorflow("m.pb", shape)).inputs == [Port("in", shape, "float32")]


@pytest.mark.parametrize(
    "declaration",
    [
        'input: "data"\ninput_dim: 1\ninput_dim: 3\ninput_dim: 8\ninput_dim: 8',
        "layer { type: 'Input' top: 'data' input_param: { shape: < dim: [1, 3, 8, 8] > } }",
    ],
)
def test_caffe_inputs_in_each_form_and_as_windows_saves_them(declaration):
    text = re.sub(r"input: .*\n.*", declaration, graphs.CAFFE)
    network = read_network(written("a.prototxt", "\ufeff" + text.replace("\n", "\r\n")))
    assert network == read_network(graphs.caffe("b.prototxt"))
    assert network.inputs == [Port("data", (1, 3, 8, 8), "float32")]
    assert [port.name for port in network.outputs] == ["mixed"]


def test_very_old_caffe_types_get_todays_names():
    text = "layers { type: INNER_PRODUCT } layers { type: RELU }"
    nodes = read_network(written("m.prototxt", text)).nodes
    assert [node.type for node in nodes] == ["InnerProduct", "ReLU"]


def test_mace_files_of_both_forms():
    tiny = read_network(TINY / "tiny.pb")
    assert tiny.inputs == [Port("data/in", (1, 8, 8, 3), "float32", None, "NHWC")]
    assert [(port.name, port.layout) for port in tiny.outputs] == [
        ("prob", None),
        ("feat:0", "NHWC"),
    ]
    assert (tiny.runtime, len(tiny.nodes)) == ("cpu", 5)
    old, new = (read_network(graphs.mace_sum("m.pb", old=old)) for old in (True, False))
    assert old == new


@pytest.mark.parametrize("old", [True, False])
def test_om_headers_of_both_ages_and_a_cut_one(old):
    content = header(4, "net", old) + b"body"
    found = read_om_header(written("m.om", content))
    assert (found.name, found.kind, found.operator_count) == ("net", "standard", 7)
    with pytest.raises(SpecError, match="259 bytes, where its header gives 260"):
        read_om_header(written("m.om", content[:-1]))


def nested(depth):
    graph = b""
    for _ in range(depth):
        graph = graphs.encoded({1: {4: "If", 5: {6: graph}}})
    return graphs.encoded({7: graph})


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("m.onnx", b"", "no operators"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1", "not a protocol buffer"),
        ("m.onnx", b"\x3a" + b"\xff" * 8 + b"\x7f", "cut short"),
        ("m.onnx", b"\x08\x00" * 300_000, "over 200,000"),
        ("m.onnx", nested(50), "nested too deeply"),
        ("m.onnx", graphs.encoded({7: {5: {1: bytes(3_000_000)}}}), "too large"),
        ("m.prototxt", " " * (2 << 20), "over 1 MB"),
        ("m.pb", graphs.encoded({1: 1, 2: {1: "meta"}}), "SavedModel"),
        ("m.prototxt", "\n\nlayer { type: 'A'", "line 3, it ends before a closing }"),
        ("m.prototxt", 'layer {\ntype: "A\n}', "line 2, a value is missing"),
        ("m.prototxt", "a {" * 5000, "nested too deeply"),
        ("m.prototxt", "input_dim: wide", "not a whole number"),
        ("m.prototxt", b"\xff\xfe", "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_model_is_explained(name, content, expected):
    with pytest.raises(SpecError, match=expected):
        read_network(written(name, content))


@pytest.mark.parametrize("costly", [{1: [b""] * 40}, {2: [-1] * 40}], ids=["messages", "numbers"])
def test_what_is_slower_to_read_reaches_the_limit_sooner(costly, monkeypatch):
    monkeypatch.setattr("streamer.models.protobuf.MOST_VALUES", 120)
    node = graphs.encoded({1: {4: "Relu"}})
    assert read_network(written("m.onnx", graphs.encoded({7: node + b"\x10\x01" * 80}))).nodes
    with pytest.raises(SpecError, match="too large"):
        read_network(written("m.onnx", graphs.encoded({7: node + graphs.encoded(costly)})))


def test_caffe_weights_cannot_multiply_the_work_of_each_layer():
    weights = written("w.caffemodel", graphs.encoded({100: {1: "conv", 7: [b""] * 33}}))
    with pytest.raises(SpecError, match=r"w\.caffemodel .* over 32 arrays"):
        read_network(graphs.caffe("m.prototxt"), weights)


def test_caffe_numbers_and_words_keep_their_kinds():
    text = "layer { type: 'A' a_param { v: [-3, +2, .5, 1., 1e-3, NAN, 3d, true] } }"
    values = read_network(written("m.prototxt", text)).nodes[0].attributes["v"]
    assert repr(values) == "[-3, 2, 0.5, 1.0, 0.001, 'NAN', '3d', True]"


@pytest.mark.parametrize("name", ["a.onnx", "b.pb", "c.prototxt", "d.pb"])
def test_any_damage_gives_a_result_or_a_clear_error(name):
    make = {"a": graphs.custom_onnx, "b": graphs.tensorflow, "c": graphs.caffe}.get(name[0])
    clean = (make(name) if make else TINY / "tiny.pb").read_bytes()

    @settings(max_examples=150)
    @given(st.integers(0, len(clean)), st.integers(0, 4), st.binary(max_size=4))
    def damaged(at, cut, put):
        with suppress(SpecError):
            assert read_network(written(name, clean[:at] + put + clean[at + cut :])).nodes

    damaged()
