"""Stands in for atc and omg. It enforces their flags, and converts nothing."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from tests.rigs.vendors import record
from tests.rigs.vendors.om import header

SIZE = r"(?:-1|[1-9]\d*(?:~\d+)?)"
SHAPE = rf"[^;]+:(?:{SIZE}(?:,{SIZE})*)?"
BOTH = {
    "model": ".+",
    "weight": ".+",
    "output": r"(?:.*/)?[\w.-]+(?<!\.om)",
    "input_shape": rf"{SHAPE}(?:;{SHAPE})*",
    "check_report": ".+",
    "insert_op_conf": ".+",
}
OMG = BOTH | {"framework": "[03]", "plugin_path": ".+", "net_format": r"\w+", "ddk_version": ".+"}
ATC = BOTH | {
    "framework": "[0135]",
    "soc_version": r"Ascend\w+",
    "input_format": r"\w+",
    "dynamic_batch_size": r"\d+(?:,\d+){1,99}",
    "output_type": r"FP32|FP16|U?INT\d+",
    "out_nodes": r"[^;]+(?:;[^;]+)*",
    "input_fp16_nodes": ".+",
    "precision_mode_v2": "fp16|origin|mixed_float16",
    "precision_mode": "force_fp(?:16|32)|allow_mix_precision|must_keep_origin_dtype",
    "host_env_os": "linux",
    "host_env_cpu": "x86_64|aarch64",
}
SUFFIXES = {"0": ".prototxt", "1": ".air", "3": ".pb", "5": ".onnx"}
FORMATS = {"0": "NCHW ND", "5": "NCHW ND NCDHW", "3": "NCHW ND NCDHW NHWC NDHWC"}


def objections(arguments, omg):
    table, flags = OMG if omg else ATC, {}
    for argument in arguments:
        name, value = re.fullmatch(r"(?:--(\w+)=)?(.*)", argument, re.DOTALL).groups()
        if name in flags or name not in table or not re.fullmatch(table[name], value):
            yield f"bad argument {argument}"
        flags[name] = value
    required = {"model", "framework", "output", "ddk_version" if omg else "soc_version"}
    if missing := required - flags.keys():
        yield f"missing {missing}"
    framework = flags["framework"]
    if Path(flags["model"]).suffix != SUFFIXES[framework] or ("weight" in flags) != (
        framework == "0"
    ):
        yield "the files do not suit the framework"
    for name in flags.keys() & {"model", "weight", "insert_op_conf", "plugin_path"}:
        if not Path(flags[name]).exists():
            yield f"no such {name}"
    if flags.get("input_format", "ND") not in FORMATS[framework].split():
        yield "bad input_format"
    if {"precision_mode", "precision_mode_v2"} <= flags.keys():
        yield "two precision modes"
    if framework == "3" and not re.fullmatch(r"(?:.+?:\d+(?:;|$))*", flags.get("out_nodes", "")):
        yield "a TensorFlow output needs its index"
    toolchain = Path(sys.argv[0]).resolve().parent
    if omg and str(toolchain.parents[1] / "lib" / toolchain.name) not in os.environ.get(
        "LD_LIBRARY_PATH", ""
    ):
        yield "libomg.so: cannot open shared object file"


def main(arguments, calls, omg=False, ending="success", report=None, console=""):
    """`ending` is success, failure, hang, or one of three false successes: none, cut and denied."""
    plugins = os.environ.get("ASCEND_CUSTOM_OPP_PATH")
    record(calls, arguments=arguments, plugins=plugins)
    print("ATC start working now, please wait for a moment.", flush=True)
    for objection in objections(arguments, omg):
        print(f"...ATC run failed\nE10001: {objection}")
        return 255
    flags = dict(argument[2:].split("=", 1) for argument in arguments)
    Path("kernel_meta").mkdir()
    host = f"_linux_{flags['host_env_cpu']}" if "host_env_cpu" in flags else ""
    whole = header(4, Path(flags["output"]).name) + b"body"
    if ending != "none":
        content = whole if ending in ("success", "denied") else whole[:-1]
        Path(f"{flags['output']}{host}.om").write_bytes(content)
    if ending == "hang":
        compiler = subprocess.Popen(["sleep", "120"])
        record(calls, pids=[os.getpid(), compiler.pid])
        time.sleep(120)
    if report:
        text = report if isinstance(report, str) else json.dumps(report)
        Path(flags.get("check_report", "check_result.json")).write_text(text)
    print(f"...ATC run {'failed' if ending in ('failure', 'denied') else 'success'}\n{console}")
    return 255 if ending == "failure" else 0
