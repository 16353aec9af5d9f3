"""A pipeline whose model gives back its input, so that a test chooses every score."""

import json

import numpy as np

from tests.support import tflite
from tests.support.running import write_pipeline

INT8 = {"dtype": "int8", "scale": 1 / 128}


def echo(frames, *stages, labels=None, name="p.toml", **model):
    """`stages` are in TOML, and follow `infer`. There are ten frames a second."""
    np.save("in.npy", np.asarray(frames, "f4"))
    tflite.identity("m.tflite", (1, *np.shape(frames)[1:]), **model)
    text = f"""\
[sources.in]
type = "tensor_file"
path = "in.npy"
rate_hz = 10

[models.m]
path = "m.tflite"
{f"labels = {json.dumps(labels)}" if labels else ""}

[flows.out]
inputs = ["in"]
stages = [{", ".join(['{ type = "infer", model = "m" }', *stages])}]
"""
    return write_pipeline(text, name=name)


RED = """\
[sources.in]
type = "image_file"
path = "pictures"

[models.m]
path = "m.tflite"

[flows.out]
inputs = ["in"]
stages = [
  { type = "resize" },
  { type = "infer", model = "m" },
  { type = "tests.support.pictures:find_red" },
]
"""


def red_finder():
    """The same, for pictures, with a stage that boxes what is red."""
    tflite.identity("m.tflite", (1, 120, 160, 3), "uint8")
    return write_pipeline(RED)
