"""Reads the graphs of ONNX, TensorFlow, Caffe and MACE files, without those frameworks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.core.errors import SpecError
from streamer.models.budget import Malformed
from streamer.models.graphs import caffe, mace, onnx, tensorflow
from streamer.models.graphs.network import Network
from streamer.models.protobuf import Message

SUFFIXES = (".onnx", ".pb", ".prototxt")
LARGEST_MB = 2048  # the format's own limit
LARGEST_TEXT_MB = 1


def read_network(path: Path, weights: Path | None = None) -> Network:
    """`weights` is a Caffe model's .caffemodel."""
    suffix, blobs = path.suffix.lower(), {}
    if weights:
        with _reading(weights, LARGEST_MB) as content:
            blobs = caffe.blob_shapes(Message(content))
    with _reading(path, LARGEST_TEXT_MB if suffix == ".prototxt" else LARGEST_MB) as content:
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
def _reading(path: Path, largest_mb: int) -> Iterator[bytes]:
    if not path.is_file():
        raise SpecError(f"there is no file {path}. Check the path.")
    if path.stat().st_size > largest_mb << 20:
        raise SpecError(f"{path} is over {largest_mb} MB, which no such file is. Check the path.")
    try:
        yield path.read_bytes()
    except Malformed as error:
        raise SpecError(
            f"{path} cannot be read: {error}. Check that it is the model, and if it is damaged, "
            "download or export it again."
        ) from None
