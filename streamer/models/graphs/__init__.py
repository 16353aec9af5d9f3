"""Reads the graphs of ONNX, TensorFlow, Caffe and MACE files, without those frameworks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.core.errors import SpecError
from streamer.models.graphs import caffe, mace, onnx, tensorflow
from streamer.models.graphs.network import Network
from streamer.models.protobuf import Malformed, Message

SUFFIXES = (".onnx", ".pb", ".prototxt")
LARGEST_BYTES = 2 << 30  # the format's own limit


def read_network(path: Path, weights: Path | None = None) -> Network:
    """`weights` is a Caffe model's .caffemodel."""
    suffix, blobs = path.suffix.lower(), {}
    if weights:
        with _reading(weights) as content:
            blobs = caffe.blob_shapes(Message(content))
    with _reading(path) as content:
        if suffix == ".prototxt":
            network = caffe.read(content, blobs)
        elif suffix == ".onnx":
            network = onnx.read(Message(content))
        else:
            network = _read_pb(Message(content))
        if not network.nodes:
            raise Malformed("it holds no operators")
        if not all(node.type for node in network.nodes):
            raise Malformed("an operator has no type")
    return network


def _read_pb(root: Message) -> Network:
    """Several formats share the suffix."""
    if mace.INPUTS in root:
        return mace.read(root)
    if onnx.GRAPH in root:
        return onnx.read(root)
    if root.number(1):
        raise Malformed("it looks like a TensorFlow SavedModel, whose graph must first be frozen")
    return tensorflow.read(root)


@contextmanager
def _reading(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        raise SpecError(f"there is no file {path}. Check the path.")
    if path.stat().st_size > LARGEST_BYTES:
        raise SpecError(f"{path} is over 2 GB, which its format cannot be. Check the path.")
    try:
        yield path.read_bytes()
    except Malformed as error:
        raise SpecError(
            f"{path} cannot be read: {error}. Check that it is the model, and if it is damaged, "
            "download or export it again."
        ) from None
