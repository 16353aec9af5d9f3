"""Stands in for mace_run: its flags by release, its file names, and its ways of failing.

It computes a few of MACE's operators from the .pb and .data, with a reader of its own.
"""

import os
import re
import resource
import signal
import sys
import time
from collections import defaultdict
from itertools import product
from math import prod
from pathlib import Path

from tests.rigs.vendors import record

os.environ["OPENBLAS_NUM_THREADS"] = "1"

EVERY_RELEASE = """model_name model_file model_data_file input_node output_node input_shape
output_shape input_data_format output_data_format input_file output_file input_dir output_dir round
restart_round benchmark cpu_affinity_policy gpu_perf_hint gpu_priority_hint opencl_parameter_file"""
RELEASES = {
    "0.13": "device omp_num_threads",
    "1.0.0": "device num_threads",
    "1.0.4": "device num_threads input_data_type output_data_type",
    "1.1.1": "num_threads input_data_type output_data_type opencl_cache_full_path",
}


def fields(data):
    def varint():
        value = shift = 0
        for byte in rest:
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value
        return None

    rest, found = iter(data), defaultdict(list)
    while key := varint():
        size = 4 if key & 7 == 5 else varint()
        found[key >> 3].append(bytes(next(rest) for _ in range(size)) if key & 7 else size)
    return found


def convolve(x, kernel, bias, margin):
    _, height, width, channels = x.shape
    padded = np.zeros((1, height + 2 * margin, width + 2 * margin, channels), "f4")
    padded[:, margin : margin + height, margin : margin + width] = x
    offsets = product(*map(range, kernel.shape[2:]))
    parts = (padded[:, i : i + height, j : j + width] @ kernel[:, :, i, j].T for i, j in offsets)
    return sum(parts, bias)


class Engine:
    def __init__(self, graph, weights):
        self.operators, self.constants = [], {}
        for operator in map(fields, graph[1]):
            arguments = {each[1][0]: each for each in map(fields, operator[6])}
            taken, made = ([name.decode() for name in operator[i]] for i in (1, 2))
            self.operators.append((operator[4][0], taken, made[0], arguments))
        for tensor in map(fields, graph[3]):
            values = np.frombuffer(weights, "<f4", tensor[7][0], tensor[6][0])
            self.constants[tensor[5][0].decode()] = values.reshape(tensor[1])

    def run(self, inputs):
        values = self.constants | inputs
        for kind, taken, made, arguments in self.operators:
            x, *others = (values[name] for name in taken)
            if kind == b"Conv2D":
                x = convolve(x, *others, margin=arguments[b"padding_values"][6][0] // 2)
                x = np.maximum(x, 0) if b"activation" in arguments else x
            elif kind == b"Reduce":
                x = x.mean(tuple(arguments[b"axis"][6]))
            elif kind == b"Softmax":
                x = np.exp(x) / np.exp(x).sum()
            else:
                assert kind == b"AddN"
                x = sum(others, x)
            values[made] = x
        return values


def log(level, text):
    print(f"{level} mace/tools/mace_run.cc:1] {text}")


def crash(text=None, number=signal.SIGABRT):
    """What is still in the buffer of standard output is lost."""
    if text:
        log("F", text)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), number)


def safe(name):
    return re.sub(rb"[^0-9A-Za-z]", b"_", name.encode()).decode()


def opened(path, mode, complaint):
    try:
        return open(path, mode)  # noqa: PTH123
    except OSError:
        return crash(complaint)


def tensors_of(flags, side, typed):
    names, shapes = flags[f"{side}_node"], flags[f"{side}_shape"]
    names, shapes = names.split(",") if names else [], shapes.split(":")
    if len(names) != len(shapes):
        log("I", "inputs' names do not match inputs' shapes or outputs' names do not match")
        sys.exit(0)
    types = flags.get(f"{side}_data_type", "float32").split(",") * (1 if typed else len(names))
    formats = flags.get(f"{side}_data_format", "NHWC").split(",")
    if min(len(types), len(formats)) < len(names):
        crash(number=signal.SIGSEGV)
    shapes = [tuple(map(int, shape.split(","))) for shape in shapes]
    return list(zip(names, shapes, types, formats, strict=True))


def read(path, shape, kind, order):
    if kind == "uint8":
        crash("Input data type 2 is not supported.")
    with opened(path, "rb", "Open input file failed") as file:
        content = file.read()[: 4 * prod(shape)].ljust(4 * prod(shape), b"?")
    values = np.frombuffer(content, "<i4" if kind == "int32" else "<f4").reshape(shape)
    return values.transpose(0, 2, 3, 1) if order == "NCHW" else values


def write(path, values, shape, kind, order):
    values = values.transpose(0, 3, 1, 2) if order == "NCHW" else values
    if values.size > prod(shape):
        crash("Output size exceeds buffer size")
    content = values.astype("<i4" if kind == "int32" else "<f4").tobytes()
    with opened(path, "wb", "Open output file failed") as file:
        file.write(content.ljust(4 * prod(shape), b"?"))
    log("I", f"Write output file {path} with size {prod(shape)} done.")


def main(arguments, calls, release="1.1.1", fault=None, runtime="CPU"):
    """`fault` is a file that holds a fault and a frame's number. Its first use removes it."""
    line_buffered = os.environ.get("_STDBUF_O") == "L"
    sys.stdout.reconfigure(line_buffering=line_buffered, write_through=False)
    known = f"{EVERY_RELEASE} {RELEASES[release]}".split()
    if "--help" in arguments:
        print("mace_run: MACE run model tool", *(f"    -{flag} (...)" for flag in known), sep="\n")
        return 1
    environment = {k: v for k, v in os.environ.items() if k.startswith(("MACE_", "LD_LIB"))}
    record(calls, arguments=arguments, environment=environment, pid=os.getpid())
    flags = defaultdict(str, (argument[2:].partition("=")[::2] for argument in arguments))
    for flag in flags.keys() - known:
        sys.exit(f"ERROR: unknown command line flag '{flag}'")
    inputs, outputs = (
        tensors_of(flags, s, "input_data_type" in known) for s in ("input", "output")
    )

    global np  # slow to import, and --help has no use for it
    import numpy as np

    log("E", "Fail to get cpu max frequencies")
    files = (
        opened(flags[f], "rb", "Failed to read file") for f in ("model_file", "model_data_file")
    )
    root, weights = fields(next(files).read()), next(files).read()
    graph = fields(root[3][0]) if root[3] and not root[1] else root
    if lacking := {name for name, *_ in outputs} - {fields(o)[1][0].decode() for o in graph[101]}:
        crash(
            f"Check failed: out_nodes.size() == 0 can not find output in model: [{lacking.pop()}]"
        )
    needed = sum(4 * fields(tensor)[7][0] for tensor in graph[3])
    while len(weights) < needed or ("device" in known and flags.get("device", "GPU") != runtime):
        log("E", "Create engine runtime error, retry ... errcode: Invalid arguments")
        time.sleep(0.001)
    engine = Engine(graph, weights)
    if "device" not in known:
        log("I", f"runtimes: [{runtime}]")
    values = {name: read(f"{flags['input_file']}_{safe(name)}", *rest) for name, *rest in inputs}
    if not flags["input_dir"]:
        values = engine.run(values)
        for name, *rest in outputs:
            write(f"{flags['output_file']}_{safe(name)}", values[name], *rest)
        return 0
    prefix, folders = safe(inputs[0][0]), (flags["input_dir"], flags["output_dir"])
    entries = (entry.name for entry in os.scandir(folders[0]))
    for frame, suffix in enumerate(e[len(prefix) :] for e in entries if e.startswith(prefix)):
        values = {name: read(f"{folders[0]}/{safe(name)}{suffix}", *rest) for name, *rest in inputs}
        values = engine.run(values)
        if fault and Path(fault).exists():
            misbehave(Path(fault), frame, f"{folders[1]}/{safe(outputs[0][0])}{suffix}")
        for name, *rest in outputs:
            write(f"{folders[1]}/{safe(name)}{suffix}", values[name], *rest)
    return 0


def misbehave(fault, frame, output):
    kind, due = fault.read_text().split()
    if frame < int(due):
        return
    fault.unlink()
    if kind == "abort":
        crash("Check failed: a planted fault")
    if kind == "hang":
        time.sleep(120)
    if kind == "short":
        Path(output).write_bytes(b"1234")
    sys.exit(0)
