"""Small stand-ins for the files that the manual's snippets take to be the reader's own."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streamer.backends.litert import LiteRT
from streamer.config.shipped import shipped_pipelines
from streamer.core.backend import ModelFile
from streamer.models.builtin import builtin_path
from tests.backends.kneron import nefs
from tests.support import data, graphs
from tests.support.pictures import scene, write_picture, write_video
from tests.support.running import audio, one_flow


def _keyword_pipeline(name):
    shutil.copy(shipped_pipelines()["keywords"], name)


def _keyword_model(name):
    shutil.copy(builtin_path("builtin:keywords"), name)


def _boards_outputs(name):
    """What the manual asks of a board: run each saved row, and save each output alike."""
    board, saved = LiteRT().load(ModelFile(builtin_path("builtin:keywords"))), np.load("inputs.npz")
    rows = [board.run(dict(zip(saved, row, strict=True))) for row in zip(*saved.values())]  # noqa: B905
    np.savez(name, **{output: [row[output] for row in rows] for output in rows[0]})


MAKERS = {
    **dict.fromkeys(["p.toml", "listen.toml", "tflite.toml", "onnx.toml"], _keyword_pipeline),
    **dict.fromkeys(["model.tflite", "int8.tflite"], _keyword_model),
    "board.npz": _boards_outputs,
    "net.prototxt": graphs.caffe,
    "model.nef": lambda name: nefs.write_nef(name, nefs.echo()),
    "faces.nef": lambda name: nefs.write_nef(name, nefs.echo(1)),
    "landmarks.nef": lambda name: nefs.write_nef(name, nefs.echo(2)),
}


def provide(words):
    """Makes the models and pipelines among them. False if one needs hardware, and has no maker."""
    wanted = [word for word in words if _is_a_model_or_pipeline(word)]
    if not MAKERS.keys() >= set(wanted):
        return False
    for name in wanted:
        MAKERS[name](name)
    return True


def _is_a_model_or_pipeline(text):
    suffixes = "toml|tflite|onnx|nef|om|pb|prototxt|ya?ml|np[yz]"
    return bool(re.search(rf"\.({suffixes})$", text)) and not (data.ROOT / text).exists()


def input_like(word):
    """Makes a small file of the kind that the reader would give, and returns its name."""
    source, equals, text = word.rpartition("=")
    if re.match(r"(mic|camera)(:|$)|builtin:|-$", text) or "://" in word:
        return word
    path = Path("given").with_suffix(Path(text).suffix)
    speech, _ = soundfile.read(builtin_path("builtin:keywords_sample"), 3 * data.RATE)
    match path.suffix:
        case "":  # each source reads only its own kind, and a class is a folder
            data.write_sound(path / "yes/1.wav", speech)
            write_picture(path / "goldfish/1.png", scene())
        case ".wav" | ".flac" | ".ogg":
            data.write_sound(path, speech)
        case ".jpg" | ".png":
            write_picture(path, scene())
        case ".mp4":
            write_video(path, [scene()] * 2)
        case ".txt" | ".csv":
            path.write_text("2.0,2.5,yes\n2.6,2.9,stop\n")
        case ".json":
            box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "area": 81}
            picture = {"id": 1, "file_name": "1.png", "width": 160, "height": 120}
            coco = {"images": [picture], "categories": [{"id": 1, "name": "person"}]}
            path.write_text(json.dumps(coco | {"annotations": [box]}))
        case ".msgpack":
            tape = {"type": "msgpack", "path": path, "inputs": ["in"], "fields": ["data"]}
            source_table = audio(data.write_sound("taped.wav", speech))
            one_flow(source_table, sinks={"tape": tape}).run()
        case _:
            pytest.fail(f"there is no stand-in for {word}")
    return f"{source}{equals}{path}"
