"""Writes synthetic KL720 NEFs. They hold filler for commands and weights, so only simulate them."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from streamer.backends.kneron.chips import KL720, PACKINGS
from streamer.backends.kneron.combine import checksummed, lay_out
from streamer.backends.kneron.tensor import Tensor
from streamer.models.flatbuffer import build


def tensor(name, shape, layout="16W1C8B", radix=0, scale=1.0, changes=None):
    """`changes` replaces slots of the table."""
    npu_shape = [*shape, 1, 1, 1][:4]
    pairs = [{0: float(s), 1: int(r)} for s, r in np.broadcast(scale, radix)]
    table = {
        0: name,
        1: KL720.number_of(PACKINGS[layout]),
        2: npu_shape,
        3: [*shape],
        4: {0: pairs},
    }
    size = Tensor.in_groups(KL720, name, PACKINGS[layout], tuple(npu_shape), (0,), (1.0,)).size
    return SimpleNamespace(table=table | (changes or {}), size=size)


def calibrated(name, samples, bits):
    """An output whose range just holds the samples, as Kneron's toolchain would choose."""
    mantissa, exponent = np.frexp((2 ** (bits - 1) - 1) / np.abs(samples).max())
    layout = {8: "16W1C8B", 16: "8W1C16B"}[bits]
    return tensor(name, samples[0].shape, layout, exponent - 1, 2 * mantissa)


def model(id, inputs, outputs, **changes):
    setup = build({1: {1: 2}, 2: [t.table for t in inputs], 3: [t.table for t in outputs]})
    parts = {"commands": bytes([id % 256]) * 100, "weights": bytes(1000), "setup": setup}
    sizes = {
        "input_bytes": sum(t.size for t in inputs),
        "output_bytes": sum(t.size for t in outputs),
        "scratch_bytes": 4096,
    }
    return SimpleNamespace(id=id, version=1, **parts | sizes | changes)


def echo(id=7, name="y", shape=(1, 3, 8, 10)):
    """A model whose output can be its input."""
    return model(id, [tensor("x", shape, "4W4C8B")], [tensor(name, shape)])


def write_nef(path, *models, header=None):
    fw_info, all_models = lay_out(models or [echo()])
    root = {1: {1: 1, 7: {0: 1}} | (header or {}), 3: {0: fw_info, 1: all_models}}
    Path(path).write_bytes(checksummed(build(root)))
    return Path(path)


def write_firmware(folder="firmware", scpu=None, ncpu=None):
    Path(folder).mkdir()
    Path(folder, "fw_scpu.bin").write_bytes(scpu or bytes(128 << 10))
    Path(folder, "fw_ncpu.bin").write_bytes(ncpu or bytes(2 << 20))
    Path(folder, "kp_firmware.tar").write_bytes(bytes(10240))
    return Path(folder)


X = [tensor("x", (1, 3, 8, 10), "4W4C8B")]
#: As an old toolchain writes it, and the file that has its names.
NAMELESS = model(
    7, [tensor("", (1, 3, 8, 10))], [tensor("", (1, 4, 9, 1)), tensor("", (1, 2, 3, 5))]
)
IOINFO = {
    "input": [{"name": "image", "shape": [1, 3, 8, 10]}],
    "output": [
        {"name": "boxes", "shape": [1, 4, 9, 1], "onnx_shape": [1, 4, 9]},
        {"name": "scores", "shape": [1, 2, 3, 5]},
    ],
}
