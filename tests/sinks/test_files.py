"""The jsonl, csv and msgpack sinks."""

import csv
import json
import os
from pathlib import Path

import msgpack
import numpy as np
import pytest

from streamer import RunError
from tests.support import data, tflite
from tests.support.parts import INFER, Connections
from tests.support.running import audio, one_flow, problems, records, text_of

CLASSIFY = {"type": "classify", "top_k": 2}
TRIGGER = {"type": "trigger", "threshold": 0.7}


def pipeline(kind, path, *stages, labels=("cat", "dog"), source=None, **options):
    np.save("in.npy", [[0.25, 0.75], [0.5, 0.5]])
    return one_flow(
        {"type": "tensor_file", "path": "in.npy", "rate_hz": 20} | (source or {}),
        INFER,
        *(stages or [CLASSIFY]),
        models={"m": {"path": tflite.identity("m.tflite", (1, 2)), "labels": list(labels)}},
        sinks={"s": {"type": kind, "path": path, "inputs": ["out"], **options}},
    )


def rows(path):
    return list(csv.reader(text_of(path).splitlines(keepends=True)))


def unpacked(path):
    with Path(path).open("rb") as file:
        return list(msgpack.Unpacker(file))


COUNT = {
    "jsonl": lambda path: len(records(text_of(path))),
    "csv": lambda path: (len(rows(path)) - 1) / 2,
    "msgpack": lambda path: len(unpacked(path)) - 1,
}


def test_a_record_has_the_documented_members_in_order():
    pipeline("jsonl", "out", {"type": "classify"}, TRIGGER).run()
    assert text_of("out") == (
        '{"flow": "out", "stream": "in", "file": "in.npy", "t": 0.0, '
        '"classes": [{"class_id": 1, "label": "dog", "score": 0.75}], '
        '"event": {"id": 1, "kind": "start", "label": "dog", "score": 0.75}}\n'
    )


def test_a_live_record_has_its_epoch_and_utc_time():
    pipeline("jsonl", "out", source={"realtime": True}).run()
    record = records(text_of("out"))[0]
    assert list(record)[:6] == ["flow", "stream", "file", "epoch", "t", "time"]
    assert len(record["time"]) == len("2026-01-05T10:00:03.400Z") and record["time"].endswith("Z")


def test_records_all_shows_what_a_trigger_did_not_mark():
    pipeline("jsonl", "out", TRIGGER, records="all").run()
    assert ["event" in record for record in records(text_of("out"))] == [True, False]


def test_fields_choose_and_order_members():
    pipeline("jsonl", "out", fields=["classes.label", "t", "tensors.y", "features"]).run()
    assert list(records(text_of("out"))[0].items()) == [
        ("classes", [{"label": "dog"}, {"label": "cat"}]),
        ("t", 0),
        ("tensors", {"y": [0.25, 0.75]}),
        ("features", {"data": [0.25, 0.75]}),
    ]


def test_json_stays_strict_when_a_value_is_not_a_number():
    pipeline("jsonl", "out", lambda packet: packet.replace(values={"x": np.nan})).run()
    assert json.loads(text_of("out").splitlines()[0], parse_constant=pytest.fail)["values"] == {
        "x": None
    }


def test_csv_has_a_row_for_each_class_and_labels_stay_text():
    pipeline("csv", "out", labels=["=1+1", 'a,"b"\nc'], fields=["t", "classes"]).run()
    assert rows("out")[:3] == [
        ["t", "classes.class_id", "classes.label", "classes.score"],
        ["0.0", "1", 'a,"b"\nc', "0.75"],
        ["0.0", "0", "'=1+1", "0.25"],
    ]


def test_msgpack_begins_with_its_version_and_can_hold_the_data():
    pipeline("msgpack", "out", fields=["t", "data"]).run()
    header, first, _, end = unpacked("out")
    assert end == {"end": True}
    track = {"flow": "out", "stream": "in", "kind": "arrays", "rate_hz": 20}
    assert header == {"format": "streamer", "version": 1, "tracks": [track]}
    assert first == {
        "t": 0,
        "data": {"dtype": "float64", "shape": [2], "bytes": np.array([0.25, 0.75]).tobytes()},
        "replay": {"track": 0, "t": 0, "file": "in.npy", "start": 0, "many": False},
    }


@pytest.mark.parametrize("kind", COUNT)
def test_if_exists(kind):
    for options, count in [
        ({}, 2),
        ({}, 2),
        ({"if_exists": "append"}, 4),
        ({"source": {"realtime": True}}, 6),
    ]:
        if kind == "csv":
            options["fields"] = ["t", "classes.label"]
        pipeline(kind, "out", **options).run()
        assert COUNT[kind]("out") == count
    assert "out exists" in problems(kind, "out", if_exists="error", make=pipeline)


def test_appending_after_a_kill_loses_only_the_cut_record():
    for kind in COUNT:
        pipeline(kind, kind).run()
        Path(kind).write_bytes(Path(kind).read_bytes()[:-15])
        pipeline(kind, kind, if_exists="append").run()
    assert [record["t"] for record in unpacked("msgpack")[1:]] == [0, 0, 0.05]
    assert [record["t"] for record in records(text_of("jsonl"))] == [0, 0, 0.05]
    assert [row[3] for row in rows("csv")[1:]] == ["0.0", "0.0", "0.05"] + ["0.0"] * 2 + [
        "0.05"
    ] * 2


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_appending_keeps_a_last_line_that_an_editor_left_without_its_end(kind):
    pipeline(kind, "out").run()
    Path("out").write_bytes(Path("out").read_bytes().rstrip())
    pipeline(kind, "out", if_exists="append").run()
    assert COUNT[kind]("out") == 4


@pytest.mark.parametrize("kind", ["csv", "msgpack"])
def test_appending_to_another_kind_of_file_is_refused_and_leaves_it_alone(kind):
    Path("out").write_text("name,age\n")
    with pytest.raises(RunError, match="Move it"):
        pipeline(kind, "out", if_exists="append").run()
    assert text_of("out") == "name,age\n"


def test_a_run_that_fails_before_any_result_keeps_the_earlier_output():
    Path("out").write_text("earlier")
    sinks = {"s": {"type": "jsonl", "path": "out", "inputs": ["out"], "if_exists": "replace"}}
    with pytest.raises(RunError):
        one_flow({"type": Connections([[KeyError()]])}, sinks=sinks).run()
    assert text_of("out") == "earlier"
    pipeline("jsonl", "out", {"type": "trigger", "threshold": 2}).run()
    assert text_of("out") == ""


def test_a_label_in_a_path_cannot_leave_the_folder():
    pipeline("jsonl", "out/{label}/{event.id}.jsonl", TRIGGER, labels=["cat", "../../up"]).run()
    (file,) = Path().rglob("*.jsonl")
    assert file.parts[0] == "out" and len(file.parts) == 3


def test_more_files_than_stay_open_lose_nothing():
    np.save("many.npy", np.tile(np.arange(100), 3))
    sinks = {"s": {"type": "csv", "path": "out/{values.n}.csv", "inputs": ["out"]}}
    source = {"type": "tensor_file", "path": "many.npy"}
    one_flow(source, lambda packet: packet.replace(values={"n": packet.tensor}), sinks=sinks).run()
    assert [len(rows(file)) for file in Path("out").iterdir()] == [4] * 100


def test_no_name_of_an_input_can_be_written():
    pipeline("jsonl", "out")
    Path("link").symlink_to("in.npy")
    os.link("in.npy", "twin")
    for path in ("in.npy", "link", "twin", "out/../m.tflite"):
        Path("out").mkdir(exist_ok=True)
        assert "would overwrite an input" in problems("jsonl", path, make=pipeline)
    with pytest.raises(RunError, match="would overwrite an input"):
        pipeline("jsonl", "{stream}.npy").run()
    assert np.load("in.npy").shape == (2, 2)


def test_two_sinks_cannot_share_a_file():
    sinks = {name: {"type": "jsonl", "path": "out", "inputs": ["out"]} for name in "ab"}
    assert "sinks.a already writes out" in problems({"type": "push"}, make=one_flow, sinks=sinks)


@pytest.mark.parametrize("kind", COUNT)
def test_an_error_is_written_whatever_the_records_and_fields(kind):
    Path("bad.wav").write_text("not sound")
    data.write_sound("good.wav", data.silence())
    stages = [lambda packet: packet.replace(values={"x": 0}), {"type": "trigger", "value": "x"}]
    sinks = {"s": {"type": kind, "path": "out", "inputs": ["out"], "fields": ["t", "label"]}}
    one_flow(audio("."), *stages, sinks=sinks).run()
    assert b"bad.wav cannot be read" in Path("out").read_bytes()


@pytest.mark.parametrize(
    ("path", "expected"), [("/dev/full", "No space left"), ("in.npy/out", "cannot be written")]
)
def test_a_file_that_cannot_be_written_fails_the_run(path, expected):
    with pytest.raises(RunError, match=f"sinks.s: .*{expected}"):
        pipeline("jsonl", path).run()
